// exp, and the functions built on it: tanh and erf.
#include <array>
#include <cmath>
#include <numbers>

#include <llvm/ADT/Sequence.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include "lower/math/functions.h"
#include "lower/math/polynomials.h"

namespace axle::lower::lanes {
namespace {

using std::numbers::log2e;

// Beyond these, exp of an f32 is zero and infinity.
constexpr double f32_underflow = -104;
constexpr double f32_overflow = 0x1.62e43p6;
constexpr int zmm_lanes = 16;

Lanes minus_multiple_of_ln2(Lanes x, Lanes n) {
  const Wide ln2 = ln2_like(x);
  return multiply_add(n, -ln2.low, multiply_add(n, -ln2.high, x));
}

// x = n ln(2) + rest. The low bits of `exponent` hold n + offset.
struct Reduced {
  Lanes exponent;
  Lanes rest;
};

Reduced reduce(Lanes x, int offset) {
  const double shift = rounding_shift(x) + offset;
  const Lanes shifted = multiply_add(x, log2e, shift);
  return {to_bits(shifted), minus_multiple_of_ln2(x, shifted - shift)};
}

Lanes exp_polynomial(Lanes r) { return polynomial(r, polynomials::exp_f32, polynomials::exp_f64); }

// Scales in two steps, since 2^n alone may be out of range when the result is not. At the lower clamp both factors are
// zero, which spares -inf and masked scores the slow path that x86 takes on underflow.
Lanes exp_portable(Lanes x, const Lanes* correction) {
  const int offset = 2 * x.bias();
  auto [exponent, r] = reduce(clamp(x, -offset * std::numbers::ln2, x.bias() + 2), offset);
  if (correction != nullptr) r = r + *correction;
  const Lanes unscaled = multiply_add(multiply_add(exp_polynomial(r), r, 1), r, 1);
  const Lanes half = exponent >> 1;
  const Lanes partly_scaled = unscaled * from_bits(half << x.fraction_bits());
  return partly_scaled * from_bits((exponent - half) << x.fraction_bits());
}

Lanes call(Lanes like, llvm::StringRef intrinsic, mlir::ValueRange arguments) {
  auto op = mlir::LLVM::CallIntrinsicOp::create(like.builder(), like.value().getType(),
                                                like.builder().getStringAttr(intrinsic), arguments);
  return like.with(op.getResult(0));
}

using Table = std::array<float, zmm_lanes>;

mlir::Value vector_of(Lanes like, const Table& table) {
  const auto type = mlir::cast<mlir::VectorType>(like.value().getType());
  return mlir::arith::ConstantOp::create(like.builder(), mlir::DenseElementsAttr::get(type, llvm::ArrayRef(table)));
}

mlir::Value powers_of_two(Lanes like, int first_32nd) {
  Table powers{};
  for (int i = 0; i < zmm_lanes; ++i) powers[i] = static_cast<float>(std::exp2((first_32nd + i) / 32.0));
  return vector_of(like, powers);
}

// Eleven instructions. n is a multiple of 1/32: its fraction picks from a table in two registers, vscalefps applies its
// floor, and a quadratic covers the rest. Nothing is clamped: vscalefps turns even a NaN into infinity when n is
// infinite, and its mask zeroes the lanes that underflow without computing them.
Lanes exp_zmm(Lanes x) {
  mlir::ImplicitLocOpBuilder& b = x.builder();
  const double shift = rounding_shift(x) / 32;
  const Lanes shifted = multiply_add(x, log2e, shift);
  const Lanes n = shifted - shift;
  const Lanes r = minus_multiple_of_ln2(x, n);
  const Lanes power = call(x, "llvm.x86.avx512.vpermi2var.ps.512",
                           {powers_of_two(x, 0), to_bits(shifted).value(), powers_of_two(x, zmm_lanes)});
  // Chebyshev economisation folds the cubic term into the linear one.
  constexpr double radius = std::numbers::ln2 / 64;
  const Lanes slope = multiply_add(r, 0.5, 1 + radius * radius / 8);
  const Lanes unscaled = multiply_add(power * r, slope, power);
  const mlir::Value mask = mlir::LLVM::BitcastOp::create(b, b.getI16Type(), (!(x < f32_underflow)).value());
  const mlir::Value current_rounding = mlir::arith::ConstantIntOp::create(b, 4, 32);
  return call(x, "llvm.x86.avx512.mask.scalef.ps.512",
              {unscaled.value(), n.value(), x.constant(0).value(), mask, current_rounding});
}

// erf(n / 4 + r) = high + (low + r + r Q(r)) for |r| <= 1/8, where Q interpolates at Chebyshev's nodes.
struct ErfTables {
  static constexpr int terms = 5;

  ErfTables() {
    for (int n = 0; n < zmm_lanes; ++n) {
      const long double middle = std::erf(n / 4.0L);
      high[n] = static_cast<float>(middle);
      low[n] = static_cast<float>(middle - high[n]);
      std::array<long double, terms> r{};
      std::array<long double, terms> c{};
      for (int i = 0; i < terms; ++i) {
        r[i] = std::cos(std::numbers::pi * (i + 0.5) / terms) / 8 + 1e-5;
        c[i] = (std::erf(n / 4.0L + r[i]) - middle) / r[i] - 1;
      }
      // Divided differences, and then from Newton's form to powers.
      for (int k = 1; k < terms; ++k) {
        for (int i = terms - 1; i >= k; --i) c[i] = (c[i] - c[i - 1]) / (r[i] - r[i - k]);
      }
      for (int k = terms - 2; k >= 0; --k) {
        for (int i = k; i < terms - 1; ++i) c[i] -= r[k] * c[i + 1];
      }
      for (int i = 0; i < terms; ++i) q[i][n] = static_cast<float>(c[i]);
    }
  }

  Table high{};
  Table low{};
  std::array<Table, terms> q{};
};

// Each lane picks its coefficients from registers, which takes none of the multipliers' time.
Lanes erf_zmm(Lanes x) {
  static const ErfTables tables;
  const double shift = rounding_shift(x) / 4;
  const Lanes a = abs(x);
  const Lanes shifted = a + shift;
  const Lanes r = a - (shifted - shift);
  const auto pick = [&](const Table& table) {
    return call(x, "llvm.x86.avx512.permvar.sf.512", {vector_of(x, table), to_bits(shifted).value()});
  };
  Lanes q = pick(tables.q.back());
  for (int i = ErfTables::terms - 2; i >= 0; --i) q = multiply_add(q, r, pick(tables.q[i]));
  return copysign(select(a >= 3.875, 1, pick(tables.high) + multiply_add(q, r, r + pick(tables.low))), x);
}

Lanes shuffle(Lanes a, Lanes b, std::int64_t begin, std::int64_t end) {
  return a.emit<mlir::vector::ShuffleOp>(a.value(), b.value(), llvm::to_vector(llvm::seq(begin, end)));
}

// Fewer lanes are padded rather than given the portable formula: a value that two kernels recompute at different widths
// must have the same bits in both.
Lanes in_zmm(Lanes (*function)(Lanes), Lanes x) {
  if (!x.is_vector()) {
    const Lanes all = x.emit<mlir::vector::BroadcastOp>(mlir::VectorType::get({zmm_lanes}, x.element()), x.value());
    return x.emit<mlir::vector::ExtractOp>(function(all).value(), 0);
  }
  const std::int64_t count = x.count();
  if (count == zmm_lanes) return function(x);
  if (count < zmm_lanes) {
    const Lanes doubled = in_zmm(function, shuffle(x, x, 0, 2 * count));
    return shuffle(doubled, doubled, 0, count);
  }
  const Lanes low = in_zmm(function, shuffle(x, x, 0, count / 2));
  return shuffle(low, in_zmm(function, shuffle(x, x, count / 2, count)), 0, count);
}

Lanes in_each_lane(llvm::StringRef intrinsic, Lanes x) {
  if (!x.is_vector()) return call(x, intrinsic, x.value());
  Lanes result = x;
  for (std::int64_t lane = 0; lane < x.count(); ++lane) {
    const Lanes power = in_each_lane(intrinsic, x.emit<mlir::vector::ExtractOp>(x.value(), lane));
    result = x.emit<mlir::vector::InsertOp>(power.value(), result.value(), lane);
  }
  return result;
}

// Corrects for the rounding of x log2(e), which alone would cost up to 64 ulp. The correction is positive at the upper
// clamp, so infinity survives it.
Lanes exp_nvptx(Lanes x) {
  const Lanes clamped = clamp(x, f32_underflow - 1, f32_overflow);
  const Lanes n = clamped * log2e;
  const Lanes power = in_each_lane("llvm.nvvm.ex2.approx.f32", n);
  return multiply_add(power, minus_multiple_of_ln2(clamped, n), power);
}

}  // namespace

Lanes exp(Lanes x) {
  if (x.is_f32() && x.features().nvptx) return exp_nvptx(x);
  if (x.is_f32() && x.features().avx512) return in_zmm(exp_zmm, x);
  return exp_portable(x, nullptr);
}

Lanes rough_exp(Lanes x) {
  return x.is_f32() && x.features().nvptx ? in_each_lane("llvm.nvvm.ex2.approx.ftz.f32", x * log2e) : exp(x);
}

Lanes rough_tanh(Lanes x) {
  if (!x.is_f32() || !x.features().nvptx) return tanh(x);
  const Lanes power = in_each_lane("llvm.nvvm.ex2.approx.ftz.f32", x * (2 * log2e));
  return multiply_add(in_each_lane("llvm.nvvm.rcp.approx.ftz.f", power + 1), -2, 1);
}

Lanes exp(const Wide& x) {
  const Lanes correction = select(abs(x.high) < x.high.bias(), x.low, 0);
  return exp_portable(x.high, &correction);
}

// expm1(2 |x|) / (expm1(2 |x|) + 2), which has no cancellation.
Lanes tanh(Lanes x) {
  constexpr double saturated = 20;
  const auto [exponent, r] = reduce(at_most(abs(x), saturated) * 2, x.bias());
  const Lanes scale = from_bits(exponent << x.fraction_bits());
  const Lanes small = multiply_add(exp_polynomial(r) * r, r, r);
  const Lanes expm1 = multiply_add(small, scale, scale - 1);
  return copysign(expm1 / (expm1 + 2), x);
}

Lanes erf(Lanes x) {
  if (x.is_f32() && x.features().avx512) return in_zmm(erf_zmm, x);
  constexpr double saturated = 6;
  const Lanes a = at_most(abs(x), saturated);
  const Lanes near = multiply_add(polynomial(a * a, polynomials::erf_near_f32, polynomials::erf_near_f64), a, a);
  const Lanes far = 1 - exp(polynomial(a - 1, polynomials::erf_far_f32, polynomials::erf_far_f64));
  return copysign(select(a < 1, near, far), x);
}

}  // namespace axle::lower::lanes
