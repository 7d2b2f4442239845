// The functions that reduce their argument by a period: sin, cos and fmod.
#include <cmath>
#include <numbers>

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include "lower/math/functions.h"
#include "lower/math/polynomials.h"

namespace axle::lower::lanes {
namespace {

// A finite f64 that is not negative is significand * 2^(exponent - 1075).
struct Fields {
  Lanes significand;
  Lanes exponent;
};

Fields fields_of(Lanes x) {
  const Lanes bits = to_bits(x);
  const Lanes exponent = at_least(bits >> 52, 1);
  return {bits - ((exponent - 1) << 52), exponent};
}

// floor(2^1161 * 2 / pi): 190 bits below the point for the largest f64, whose significand is scaled by 2^971.
constexpr llvm::StringLiteral two_over_pi =
    "145f306dc9c882a53f84eafa3ea69bb81b6c52b3278872083fca2c757bd778ac36e48dc74849ba5c00c925dd413a32439"
    "fc3bd63962534e7dd1046bea5d768909d338e04d68befc827323ac7306a673e93908bf177bf250763ff12fffbc0b301fd"
    "e5e2316b414da3eda6cfd9e4f96136e9e8c7ecd3cbfd45aea4f758fd7cbe2f67a0e73ef14a525d4d7f6bf623f1aba10ac";

// Payne and Hanek's reduction of one f64. Only a window of the bits of 2 / pi matters: earlier ones add whole turns,
// and later ones too little. Gives the number of quarter turns and the rest.
Tuple reduce_huge_angle(Lanes x) {
  constexpr int table_bits = 1216;
  constexpr int window_bits = 192;
  constexpr int largest_exponent = 2046;
  mlir::ImplicitLocOpBuilder& b = x.builder();
  const auto [significand, exponent] = fields_of(x);
  const Lanes table = x.emit<mlir::arith::ConstantOp>(
      b.getIntegerAttr(b.getIntegerType(table_bits), llvm::APInt(table_bits, two_over_pi, 16)));
  const Lanes window = to_integer(table >> to_integer(largest_exponent - exponent, table_bits), window_bits);
  const Lanes turns = window * to_integer(significand, window_bits);

  // Read as signed, the fraction is the distance to the nearest quarter turn.
  const Lanes fraction = turns << 2;
  const auto digit = [&](int place) {
    const Lanes bits = to_integer(fraction >> (window_bits - 48 * place), 64);
    return to_float(place == 1 ? bits : bits & (0x1p48 - 1), 64) * std::ldexp(1, -48 * place);
  };
  const Lanes first = digit(1);
  const Wide leading = exact_sum(first, digit(2));
  const Wide rest = wide_product(exact_sum(leading.high, leading.low + digit(3)),
                                 {x.constant(std::numbers::pi / 2), x.constant(0x1.1a62633145c07p-54)});
  const Lanes quarters = to_integer(turns >> (window_bits - 2), 64);
  return {select(fraction < 0, quarters + 1, quarters), rest.high + rest.low};
}

// Cody and Waite's reduction, in f64 for both types. The pieces of pi / 2 have 33 bits, so their products are exact
// for fewer than 2^20 quarter turns.
Tuple reduce_angle(Lanes magnitude) {
  const Lanes x = to_float(magnitude, 64);
  const Lanes shifted = multiply_add(x, 2 / std::numbers::pi, rounding_shift(x));
  const Lanes n = shifted - rounding_shift(x);
  Lanes rest = multiply_add(n, -0x1.921fb544p0, x);
  if (magnitude.is_f32()) {
    rest = multiply_add(n, -0x1.0b4611a626331p-34, rest);
  } else {
    const Wide second = exact_sum(rest, n * -0x1.0b4611a6p-34);
    const Wide third = exact_sum(second.high, n * -0x1.3198a2ep-69);
    rest = third.high + multiply_add(n, -0x1.b839a252049c1p-104, second.low + third.low);
  }
  return patch_rare_lanes((magnitude > 0x1p20) & is_finite(magnitude), {to_bits(shifted), rest}, {x},
                          [](const Tuple& lane) { return reduce_huge_angle(lane[0]); });
}

// sin(|x| + quarter_turns * pi / 2)
Lanes shifted_sine(Lanes x, int quarter_turns) {
  const Tuple reduced = reduce_angle(abs(x));
  const Lanes quadrant = to_integer(reduced[0], x.width()) + quarter_turns;
  const Lanes r = to_float(reduced[1], x.width());
  const Lanes z = r * r;
  const Lanes sine = multiply_add(polynomial(z, polynomials::sin_f32, polynomials::sin_f64) * z, r, r);
  const Lanes cosine = multiply_add(polynomial(z, polynomials::cos_f32, polynomials::cos_f64), z, 1);
  const Lanes value = select((quadrant & 1) == 0, sine, cosine);
  return select((quadrant & 2) == 0, value, -value);
}

// Long division of the significands, for one pair with a >= b > 0. A remainder of 53 bits leaves room for 11 more.
Lanes long_remainder(Lanes a, Lanes b) {
  constexpr int step = 11;
  mlir::ImplicitLocOpBuilder& builder = a.builder();
  const Fields dividend = fields_of(to_float(a, 64));
  const Fields divisor = fields_of(to_float(b, 64));
  const Lanes distance = dividend.exponent - divisor.exponent;
  const Lanes start = dividend.significand % divisor.significand;
  const mlir::Value zero = distance.constant(0).value();
  auto loop = mlir::scf::ForOp::create(builder, zero, distance.value(), distance.constant(step).value(), start.value());
  {
    const mlir::OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(loop.getBody());
    const Lanes shift = at_most(distance - a.with(loop.getInductionVar()), step);
    mlir::scf::YieldOp::create(builder, ((a.with(loop.getRegionIterArg(0)) << shift) % divisor.significand).value());
  }
  const Lanes fraction = to_float(a.with(loop.getResult(0)), 64) * 0x1p-52;
  return to_float(fraction * from_bits(divisor.exponent << 52), a.width());
}

}  // namespace

Lanes sin(Lanes x) {
  const Lanes sign = to_bits(x) & to_bits(x.constant(-0.0));
  return from_bits(to_bits(shifted_sine(x, 0)) ^ sign);
}

Lanes cos(Lanes x) { return shifted_sine(x, 1); }

// A small quotient is right or one too large, and a fused multiply-add then gives the rest exactly.
Lanes fmod(Lanes x, Lanes y) {
  const Lanes a = abs(x);
  const Lanes b = abs(y);
  const Lanes quotient = floor(a / b);
  const Lanes rest = multiply_add(-quotient, b, a);
  const Lanes usual = select(quotient == 0, a, select(rest < 0, rest + b, rest));
  const double exact_below = x.features().fma ? std::ldexp(1, x.fraction_bits()) : 2;
  const Lanes rare = (quotient >= exact_below) & is_finite(a) & (b > 0);
  const auto divide = [](const Tuple& lane) { return Tuple{long_remainder(lane[0], lane[1])}; };
  return copysign(patch_rare_lanes(rare, {usual}, {a, b}, divide).front(), x);
}

}  // namespace axle::lower::lanes
