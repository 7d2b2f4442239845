// Converts and compares the elements of host tensors.
#include "tests/conformance/array.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include <absl/strings/str_format.h>
#include <axle/narrow_float.h>

namespace axle::conformance {
namespace {

// Calls `action` with a value of the type that stores the elements.
auto with_storage(DType dtype, auto action) {
  switch (dtype) {
    case DType::f64:
      return action(f64{});
    case DType::f32:
      return action(f32{});
    case DType::f16:
      return action(f16{});
    case DType::bf16:
      return action(bf16{});
    case DType::i64:
      return action(i64{});
    case DType::i32:
      return action(i32{});
    case DType::i8:
      return action(i8{});
    default:
      return action(u8{});
  }
}

template <class T>
T encode(Real x) {
  if constexpr (NarrowFloat<T>) {
    return narrow<T>(static_cast<double>(x));
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<i64>(x));
  } else {
    return static_cast<T>(x);
  }
}

template <class T>
Real decode(T x) {
  if constexpr (NarrowFloat<T>) {
    return widen(x);
  } else {
    return x;
  }
}

}  // namespace

Real FloatFormat::epsilon() const { return std::ldexp(1.0L, 1 - precision); }
Real FloatFormat::least_normal() const { return std::ldexp(1.0L, 1 - max_exponent); }
Real FloatFormat::least_positive() const { return least_normal() * epsilon(); }
Real FloatFormat::greatest() const { return std::ldexp(2 - epsilon(), max_exponent); }
Real FloatFormat::ulp(Real x) const { return std::ldexp(epsilon(), std::max(std::ilogb(x), 1 - max_exponent)); }

FloatFormat format_of(DType dtype) {
  if (dtype == DType::f64) return {53, 1023};
  if (dtype == DType::f32) return {24, 127};
  return dtype == DType::f16 ? FloatFormat{11, 15} : FloatFormat{8, 127};
}

Real rounded(DType dtype, Real x) {
  return with_storage(dtype, [&]<class T>(T) { return decode(encode<T>(x)); });
}

Array::Array(TensorType array_type)
    : type(std::move(array_type)), bytes(type.element_count().constant() * size_of(type.dtype)) {}

Array::Array(DType dtype, std::vector<Dim> dims, const std::vector<Real>& values)
    : Array(TensorType{dtype, std::move(dims)}) {
  const i64 count = std::min<i64>(size(), std::ssize(values));
  for (i64 i = 0; i < count; ++i) set(i, values[i]);
  for (std::size_t done = count * size_of(dtype); done < bytes.size(); done *= 2) {
    std::memcpy(bytes.data() + done, bytes.data(), std::min(done, bytes.size() - done));
  }
}

Array Array::tabulate(DType dtype, std::vector<Dim> dims, const std::function<Real(i64)>& element) {
  Array array(TensorType{dtype, std::move(dims)});
  for (i64 i = 0, count = array.size(); i < count; ++i) array.set(i, element(i));
  return array;
}

Real Array::operator[](i64 index) const {
  return with_storage(type.dtype, [&](auto element) {
    std::memcpy(&element, bytes.data() + index * sizeof(element), sizeof(element));
    return decode(element);
  });
}

void Array::set(i64 index, Real value) {
  with_storage(type.dtype, [&]<class T>(T) {
    const T element = encode<T>(value);
    std::memcpy(bytes.data() + index * sizeof(T), &element, sizeof(T));
  });
}

testing::AssertionResult matches(const Array& found, const Array& expected, const std::function<Real(i64)>& tolerance) {
  if (found.type != expected.type) {
    return testing::AssertionFailure() << "found " << found.type.to_string() << ", expected "
                                       << expected.type.to_string();
  }
  constexpr i64 most_shown = 6;
  std::string shown;
  i64 wrong = 0;
  for (i64 i = 0, count = found.size(); i < count; ++i) {
    const Real x = found[i];
    const Real y = expected[i];
    if (x == y || (std::isnan(x) && std::isnan(y))) continue;
    const Real allowed = tolerance(i);
    if (allowed == infinity || std::abs(x - y) <= allowed) continue;
    if (wrong++ < most_shown)
      absl::StrAppendFormat(&shown, "\n  [%d] is %.19g, expected %.19g +- %.3g", i, x, y, allowed);
  }
  if (wrong == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << wrong << " wrong in " << found.type.to_string() << shown;
}

}  // namespace axle::conformance
