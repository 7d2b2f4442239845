// The scalar semantics, in terms of C++ and its math library.
#include "lower/reference/number.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

#include <axle/narrow_float.h>
#include <axle/philox.h>
#include <llvm/Support/ErrorHandling.h>

namespace axle::lower::reference {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64, "an i64 must fit in a long double");

template <class T>
T read(const void* data, i64 index) {
  T value;
  std::memcpy(&value, static_cast<const char*>(data) + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void write(void* data, i64 index, T value) {
  std::memcpy(static_cast<char*>(data) + index * sizeof(T), &value, sizeof(T));
}

Number real(double x) { return {.real = x}; }
Number integer(i64 x) { return {.integer = x}; }
Number boolean(bool x) { return integer(x ? 1 : 0); }

long double value_of(DType dtype, Number x) {
  return is_float(dtype) ? static_cast<long double>(x.real) : static_cast<long double>(x.integer);
}

// The least and the greatest value of a type.
std::pair<Number, Number> range_of(DType dtype) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (is_float(dtype)) return {real(-infinity), real(infinity)};
  if (dtype == DType::boolean) return {integer(0), integer(1)};
  if (dtype == DType::u8) return {integer(0), integer(255)};
  const i64 greatest = std::numeric_limits<i64>::max() >> (64 - 8 * size_of(dtype));
  return {integer(-greatest - 1), integer(greatest)};
}

Number wrapped(DType dtype, std::uint64_t x) {
  if (dtype == DType::i32) return integer(static_cast<i32>(x));
  if (dtype == DType::i8) return integer(static_cast<i8>(x));
  if (dtype == DType::u8) return integer(static_cast<u8>(x));
  return integer(static_cast<i64>(x));
}

// Rounding an inexact x to a double could land on a tie of the narrow type. An odd neighbour is never one.
template <NarrowFloat T>
double rounded_narrow(long double x) {
  auto nearest = static_cast<double>(x);
  if (nearest != x && std::bit_cast<i64>(nearest) % 2 == 0) {
    nearest = std::nextafter(nearest, x < nearest ? -HUGE_VAL : HUGE_VAL);
  }
  return widen(narrow<T>(nearest));
}

Number rounded(DType dtype, long double x) {
  if (dtype == DType::f32) return real(static_cast<float>(x));
  if (dtype == DType::f16) return real(rounded_narrow<f16>(x));
  if (dtype == DType::bf16) return real(rounded_narrow<bf16>(x));
  return real(static_cast<double>(x));
}

// What an op of this type gives when the exact answer is x.
Number float_result(DType dtype, double x) {
  if (dtype == DType::f64 || (dtype == DType::f32 && !std::isinf(static_cast<float>(x)))) return real(x);
  return rounded(dtype, x);
}

double float_op(ScalarOp op, double a, double b) {
  switch (op) {
    case ScalarOp::add:
      return a + b;
    case ScalarOp::subtract:
      return a - b;
    case ScalarOp::multiply:
      return a * b;
    case ScalarOp::divide:
      return a / b;
    case ScalarOp::remainder:
      return std::fmod(a, b);
    case ScalarOp::maximum:
      return std::isnan(a) || a > b ? a : b;
    case ScalarOp::minimum:
      return std::isnan(a) || a < b ? a : b;
    case ScalarOp::pow:
      return std::pow(a, b);
    case ScalarOp::negate:
      return -a;
    case ScalarOp::abs:
      return std::abs(a);
    case ScalarOp::exp:
      return std::exp(a);
    case ScalarOp::log:
      return std::log(a);
    case ScalarOp::log1p:
      return std::log1p(a);
    case ScalarOp::sqrt:
      return std::sqrt(a);
    case ScalarOp::rsqrt:
      return 1 / std::sqrt(a);
    case ScalarOp::tanh:
      return std::tanh(a);
    case ScalarOp::erf:
      return std::erf(a);
    // The double versions in glibc lose bits on huge arguments that are close to a multiple of pi / 2.
    case ScalarOp::sin:
      return static_cast<double>(std::sin(static_cast<long double>(a)));
    case ScalarOp::cos:
      return static_cast<double>(std::cos(static_cast<long double>(a)));
    case ScalarOp::floor:
      return std::floor(a);
    case ScalarOp::round:
      return std::nearbyint(a);
    default:
      llvm::report_fatal_error("the verifier let floats into an op that takes none");
  }
}

// Unsigned arithmetic wraps, where signed overflow would be undefined.
std::uint64_t integer_op(ScalarOp op, i64 a, i64 b) {
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  switch (op) {
    case ScalarOp::add:
      return x + y;
    case ScalarOp::subtract:
      return x - y;
    case ScalarOp::multiply:
      return x * y;
    case ScalarOp::divide:
      return b == -1 ? -x : static_cast<std::uint64_t>(a / b);
    case ScalarOp::remainder:
      return b == -1 ? 0 : a % b;
    case ScalarOp::maximum:
    case ScalarOp::logical_or:
      return std::max(a, b);
    case ScalarOp::minimum:
    case ScalarOp::logical_and:
      return std::min(a, b);
    case ScalarOp::shift_right:
      return x >> y % 64;
    case ScalarOp::logical_not:
      return 1 - x;
    case ScalarOp::negate:
      return -x;
    case ScalarOp::abs:
      return a < 0 ? -x : x;
    default:
      llvm::report_fatal_error("the verifier let integers into an op that takes none");
  }
}

template <class T>
std::optional<bool> comparison(ScalarOp op, T a, T b) {
  switch (op) {
    case ScalarOp::equal:
      return a == b;
    case ScalarOp::not_equal:
      return a != b;
    case ScalarOp::less:
      return a < b;
    case ScalarOp::less_equal:
      return a <= b;
    case ScalarOp::greater:
      return a > b;
    case ScalarOp::greater_equal:
      return a >= b;
    default:
      return std::nullopt;
  }
}

// Neumaier's compensation, so that the length of a row does not show in its sum.
Number float_sum(DType dtype, std::span<const Number> row) {
  long double sum = 0;
  long double lost = 0;
  for (const Number x : row) {
    const long double next = sum + x.real;
    lost += std::abs(sum) >= std::abs(x.real) ? (sum - next) + x.real : (x.real - next) + sum;
    sum = next;
  }
  return float_result(dtype, static_cast<double>(std::isfinite(sum) ? sum + lost : sum));
}

// The first NaN, or else the first of the greatest or the least.
i64 position_of_extreme(bool greatest, DType dtype, std::span<const Number> row) {
  i64 best = 0;
  for (i64 i = 0; i < std::ssize(row); ++i) {
    const long double x = value_of(dtype, row[i]);
    if (std::isnan(x)) return i;
    if (greatest ? x > value_of(dtype, row[best]) : x < value_of(dtype, row[best])) best = i;
  }
  return best;
}

}  // namespace

Number load(DType dtype, const void* data, i64 index) {
  switch (dtype) {
    case DType::f64:
      return real(read<f64>(data, index));
    case DType::f32:
      return real(read<f32>(data, index));
    case DType::f16:
      return real(widen(read<f16>(data, index)));
    case DType::bf16:
      return real(widen(read<bf16>(data, index)));
    case DType::i64:
      return integer(read<i64>(data, index));
    case DType::i32:
      return integer(read<i32>(data, index));
    case DType::i8:
      return integer(read<i8>(data, index));
    case DType::u8:
      return integer(read<u8>(data, index));
    case DType::boolean:
      return boolean(read<u8>(data, index) != 0);
  }
  llvm_unreachable("an unknown element type");
}

void store(DType dtype, void* data, i64 index, Number x) {
  switch (dtype) {
    case DType::f64:
      return write(data, index, x.real);
    case DType::f32:
      return write(data, index, static_cast<f32>(x.real));
    case DType::f16:
      return write(data, index, narrow<f16>(x.real));
    case DType::bf16:
      return write(data, index, narrow<bf16>(x.real));
    case DType::i64:
      return write(data, index, x.integer);
    case DType::i32:
      return write(data, index, static_cast<i32>(x.integer));
    case DType::i8:
    case DType::u8:
    case DType::boolean:
      return write(data, index, static_cast<u8>(x.integer));
  }
}

Number cast(DType from, DType to, Number x) {
  const long double value = value_of(from, x);
  if (to == DType::boolean) return boolean(value != 0);
  if (is_float(to)) return rounded(to, value);
  if (!is_float(from)) return wrapped(to, x.integer);
  if (std::isnan(value)) return integer(0);
  const auto [least, greatest] = range_of(to);
  return integer(static_cast<i64>(std::clamp(value, value_of(to, least), value_of(to, greatest))));
}

Number apply(ScalarOp op, DType dtype, std::span<const Number> operands) {
  const Number a = operands.front();
  const Number b = operands.back();
  if (op == ScalarOp::where) return a.integer != 0 ? operands[1] : operands[2];
  if (op == ScalarOp::philox) {
    const auto words = philox::block(a.integer, operands[1].integer, b.integer);
    return wrapped(dtype, words[0] | std::uint64_t{words[1]} << 32);
  }
  if (op == ScalarOp::is_nan) return boolean(std::isnan(a.real));
  if (is_float(dtype)) {
    if (const auto holds = comparison(op, a.real, b.real)) return boolean(*holds);
    return float_result(dtype, float_op(op, a.real, b.real));
  }
  if (const auto holds = comparison(op, a.integer, b.integer)) return boolean(*holds);
  return wrapped(dtype, integer_op(op, a.integer, b.integer));
}

Number reduce(Reduction reduction, DType dtype, std::span<const Number> row) {
  if (reduction == Reduction::sum) {
    if (is_float(dtype)) return float_sum(dtype, row);
    std::uint64_t sum = 0;
    for (const Number x : row) sum += x.integer;
    return wrapped(dtype, sum);
  }
  const bool greatest = reduction == Reduction::max || reduction == Reduction::argmax;
  if (row.empty()) return greatest ? range_of(dtype).first : range_of(dtype).second;
  const i64 position = position_of_extreme(greatest, dtype, row);
  return gives_position(reduction) ? integer(position) : row[position];
}

}  // namespace axle::lower::reference
