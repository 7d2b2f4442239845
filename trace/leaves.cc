// Fits numbers to element types and gives dynamic extents their origins.
#include "leaves.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <tuple>

#include <absl/strings/str_format.h>
#include <axle/narrow_float.h>
#include <axle/rules.h>

#include "recorder.h"

namespace axle {

Extent up_to(std::int64_t bound) { return Extent::dynamic("", bound); }

namespace detail {
namespace {

// Calls `visitor` with a zero of the C++ type that stands for `dtype`.
template <class Visitor>
void visit_element(DType dtype, Visitor visitor) {
  std::apply([&](auto... zeros) { ((dtype_of<decltype(zeros)> == dtype ? visitor(zeros) : void()), ...); },
             ElementTypes{});
}

template <class T>
T to_element(long double value) {
  if constexpr (NarrowFloat<T>) {
    return narrow<T>(static_cast<double>(value));
  } else {
    return static_cast<T>(value);
  }
}

}  // namespace

Number::Number(f16 number) : Number(widen(number)) {}
Number::Number(bf16 number) : Number(widen(number)) {}

std::optional<graph::Full> fit(const Number& number, DType dtype) {
  std::optional<graph::Full> full;
  if (rules::require::adoptable(number.dtype, dtype)) return full;
  visit_element(dtype, [&]<class T>(T /*zero*/) {
    if constexpr (is_float(dtype_of<T>)) {
      const auto rounded = static_cast<double>(Number(to_element<T>(number.value)).value);
      if (std::isfinite(rounded) || !std::isfinite(number.value)) full = {rounded};
    } else if (number.value >= std::numeric_limits<T>::min() && number.value <= std::numeric_limits<T>::max()) {
      full = {static_cast<i64>(number.value)};
    }
  });
  return full;
}

std::optional<graph::Full> fit_or_fail(const Call& call, const Number& number, DType dtype) {
  const std::optional<graph::Full> full = fit(number, dtype);
  if (!full) {
    const std::string text = is_float(number.dtype) ? absl::StrFormat("floating number %Lg", number.value)
                                                    : absl::StrFormat("number %.0Lf", number.value);
    current_recorder().fail(call,
                            {ErrorKind::DTypeMismatch, "the " + text + " does not fit " + std::string(name_of(dtype)) +
                                                           "; change the number, or use a type that holds it"});
  }
  return full;
}

void record::append_element(const Call& call, std::string& bytes, DType dtype, const Number& number) {
  const long double value = fit_or_fail(call, number, dtype) ? number.value : 0;
  visit_element(dtype, [&]<class T>(T /*zero*/) {
    const T element = to_element<T>(value);
    bytes.append(reinterpret_cast<const char*>(&element), sizeof(T));
  });
}

Dim with_origin(Dim dim) {
  if (!dim.extent.is_static() && dim.extent == up_to(dim.size())) dim.extent = Extent::dynamic(dim.name, dim.size());
  return dim;
}

std::vector<Dim> settle(const Call& call, const DimList& dims) {
  std::vector<Dim> settled;
  for (const Dim& given : dims.items) {
    const Dim& dim = settled.emplace_back(with_origin(given));
    const auto has_origin = [](const Extent& factor) { return is_identifier(factor.origin()); };
    if (std::ranges::all_of(dim.extent.variables(), has_origin) || !is_identifier(dim.name)) continue;
    current_recorder().fail(call,
                            {ErrorKind::InvalidExtent, to_string(dim) + " is not the extent of an input's axis; "
                                                                        "use a number, up_to(bound) or x.dim(axis)"});
  }
  return settled;
}

}  // namespace detail
}  // namespace axle
