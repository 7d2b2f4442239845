// log, and the functions built on it: log1p and pow.
#include <cmath>
#include <limits>
#include <numbers>

#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/Matchers.h>

#include "lower/math/functions.h"
#include "lower/math/polynomials.h"

namespace axle::lower::lanes {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// A positive finite x is 2^exponent (1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
struct Decomposed {
  Lanes exponent;
  Lanes f;
};

Decomposed decompose(Lanes x) {
  const int shift = x.fraction_bits();
  const Lanes subnormal = x < std::ldexp(1, 1 - x.bias());
  const Lanes bits = to_bits(x * select(subnormal, x.constant(std::ldexp(1, shift)), 1));
  const Lanes exponent = (bits - to_bits(x.constant(std::numbers::sqrt2 / 2))) >> shift;
  const Lanes f = from_bits(bits - (exponent << shift)) - 1;
  // Before AVX-512, x86 converts vectors of i32 only.
  const Lanes scaled_exponent = to_float(to_integer(exponent, 32), x.width());
  return {scaled_exponent - select(subnormal, x.constant(shift), 0), f};
}

Lanes log_polynomial(Lanes z) { return polynomial(z, polynomials::log_f32, polynomials::log_f64); }

Lanes with_edges_of_log(Lanes x, Lanes usual) {
  const Lanes otherwise = select(x == 0, x.constant(-infinity), not_a_number);
  return select(x > 0, select(x < infinity, usual, x), otherwise);
}

// log(x) + a small correction. With s = f / (2 + f), log(1 + f) = 2 s + s tail(s^2), and 2 s = f - s f. That leaves the
// exact f as the leading term and the rounding of s in the smaller one.
Lanes log_plus(Lanes x, const Lanes* correction) {
  const auto [exponent, f] = decompose(x);
  const Lanes s = f / (f + 2);
  const Lanes z = s * s;
  const Lanes tail_minus_f = multiply_add(multiply_add(log_polynomial(z), z, 2.0 / 3), z, -f);
  const Wide ln2 = ln2_like(x);
  const Lanes small = correction != nullptr ? multiply_add(exponent, ln2.low, *correction) : exponent * ln2.low;
  return with_edges_of_log(x, multiply_add(exponent, ln2.high, multiply_add(s, tail_minus_f, small) + f));
}

// About 64 good bits, since exp magnifies the error by up to 745. The low part is meaningless at the edges.
Wide wide_log(Lanes x) {
  const auto [exponent, f] = decompose(x);
  const Wide divisor = exact_sum(x.constant(2), f);
  const Lanes quotient = f / divisor.high;
  const Wide back = exact_product(quotient, divisor.high);
  const Wide s = {quotient, multiply_add(-quotient, divisor.low, (f - back.high) - back.low) / divisor.high};

  const Wide z = wide_product(s, s);
  Wide series = exact_sum(x.constant(2.0 / 3), log_polynomial(z.high) * z.high);
  constexpr double rounding_of_two_thirds = 0x1.5555555555555p-55;
  series.low = multiply_add(z.low, polynomials::log_f64.front(), series.low + rounding_of_two_thirds);
  const Wide tail = wide_product(wide_product(z, s), series);

  const Wide ln2 = ln2_like(x);
  const Wide leading = exact_sum(exponent * ln2.high, s.high * 2);
  const Wide sum = exact_sum(leading.high, tail.high);
  const Lanes low = multiply_add(exponent, ln2.low, multiply_add(s.low, 2, tail.low)) + leading.low + sum.low;
  const Wide total = exact_sum(sum.high, low);
  return {with_edges_of_log(x, total.high), total.low};
}

Lanes pow_of_magnitude(Lanes a, Lanes y) {
  // Any larger exponent gives 0, 1 or infinity too, and this one keeps 0 * y a number.
  const Lanes exponent = to_float(clamp(y, -0x1p70, 0x1p70), 64);
  if (a.is_f32()) return to_float(exp(log(to_float(a, 64)) * exponent), 32);
  const Wide logarithm = wide_log(a);
  const Wide product = exact_product(logarithm.high, exponent);
  return exp(Wide{product.high, multiply_add(logarithm.low, exponent, product.low)});
}

bool is_constant(Lanes x, double number) {
  mlir::Value value = x.value();
  if (auto broadcast = value.getDefiningOp<mlir::vector::BroadcastOp>()) value = broadcast.getSource();
  llvm::APFloat constant(0.0);
  return mlir::matchPattern(value, mlir::m_ConstantFloat(&constant)) && constant.isExactlyValue(number);
}

}  // namespace

Lanes log(Lanes x) { return log_plus(x, nullptr); }

Lanes log1p(Lanes x) {
  const Lanes sum = x + 1;
  const Lanes lost = (x - (sum - 1)) / sum;
  return select(x == 0, x, log_plus(sum, &lost));
}

Lanes pow(Lanes x, Lanes y) {
  // Variances and the tanh GELU are often written with these.
  if (is_constant(y, 2)) return x * x;
  if (is_constant(y, 3)) return x * x * x;

  const Lanes magnitude = pow_of_magnitude(abs(x), y);
  const Lanes is_integer = floor(y) == y;
  const Lanes is_odd = is_integer & (floor(y * 0.5) * 2 < y);
  const Lanes is_complex = (!is_integer) & (x < 0) & is_finite(x);
  const Lanes usual = select(is_complex, not_a_number, select(is_odd, copysign(magnitude, x), magnitude));
  return select((y == 0) | (x == 1), 1, usual);
}

}  // namespace axle::lower::lanes
