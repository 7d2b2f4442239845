// The accuracy of the elementary functions, in units of the last place, against the C library's long double ones.
#include <algorithm>
#include <cmath>
#include <numbers>

#include <absl/strings/str_format.h>

#include "tests/conformance/bounded.h"
#include "tests/conformance/fixture.h"
#include "tests/conformance/random.h"

namespace axle::conformance {
namespace {

struct Function {
  ScalarOp op;
  Real (*exact)(Real x, Real y);
  // For f32 and f64.
  double ulps;
};

const std::vector<Function>& functions() {
  static const std::vector<Function> all = {{ScalarOp::exp, [](Real x, Real) { return std::exp(x); }, 2},
                                            {ScalarOp::log, [](Real x, Real) { return std::log(x); }, 1},
                                            {ScalarOp::log1p, [](Real x, Real) { return std::log1p(x); }, 1},
                                            {ScalarOp::tanh, [](Real x, Real) { return std::tanh(x); }, 2.75},
                                            {ScalarOp::erf, [](Real x, Real) { return std::erf(x); }, 1.5},
                                            {ScalarOp::sin, [](Real x, Real) { return std::sin(x); }, 1.75},
                                            {ScalarOp::cos, [](Real x, Real) { return std::cos(x); }, 1.75},
                                            {ScalarOp::pow, [](Real x, Real y) { return std::pow(x, y); }, 1.5},
                                            {ScalarOp::rsqrt, [](Real x, Real) { return 1 / std::sqrt(x); }, 1.5},
                                            {ScalarOp::sqrt, [](Real x, Real) { return std::sqrt(x); }, 0.5},
                                            {ScalarOp::divide, [](Real x, Real y) { return x / y; }, 0.5},
                                            {ScalarOp::remainder, [](Real x, Real y) { return std::fmod(x, y); }, 0},
                                            {ScalarOp::floor, [](Real x, Real) { return std::floor(x); }, 0},
                                            {ScalarOp::round, [](Real x, Real) { return std::nearbyint(x); }, 0}};
  return all;
}

// A GPU's own exp2 is allowed 2 ulp, and exp and erf build on it.
double allowed_ulps(const Function& function, DType dtype, const Target& target) {
  if (is_narrow_float(dtype)) return std::min(function.ulps, 0.501);
  const bool uses_hardware = function.op == ScalarOp::exp || function.op == ScalarOp::erf;
  return target.target == AXLE_CUDA && dtype == DType::f32 && uses_hardware ? function.ulps + 2.5 : function.ulps;
}

std::vector<Real> edges_of(DType dtype) {
  const FloatFormat format = format_of(dtype);
  const Real overflow = std::log(format.greatest());
  std::vector<Real> edges = {0, 0.5, 1, 1.5, 2, 2.5, 3, 1e-20, 1e4, 1e10, 1e30, infinity, nan, format.least_positive(),
                             format.least_normal(), format.greatest(), 1 + format.epsilon(), 1 - format.epsilon() / 2,
                             2 / format.epsilon() - 1, overflow, overflow - format.ulp(overflow),
                             std::log(format.least_positive()), std::numbers::pi,
                             // The f32 and the f64 that come nearest to a multiple of pi / 2.
                             0x1.f37c8ap95, 0x1.6ac5b262ca1ffp849};
  for (std::size_t i = edges.size(); i-- > 0;) edges.push_back(-edges[i]);
  return edges;
}

struct Samples {
  void add(Real first, Real second) {
    x.push_back(first);
    y.push_back(second);
  }

  std::vector<Real> x;
  std::vector<Real> y;
};

// All pairs of edges, then all magnitudes, the ranges where the functions change, and exponents that keep pow finite.
Samples samples_of(DType dtype) {
  const FloatFormat format = format_of(dtype);
  Samples samples;
  for (const Real y : edges_of(dtype)) {
    for (const Real x : edges_of(dtype)) samples.add(x, y);
  }
  Random random(0);
  const auto any_magnitude = [&] {
    const i64 exponent =
        random.below(2 * format.max_exponent + format.precision) - format.max_exponent - format.precision;
    return std::ldexp(static_cast<Real>(random.between(-2, 2)), static_cast<int>(exponent + 1));
  };
  const auto add_power = [&](Real x) { samples.add(x, random.between(-1, 1) * format.max_exponent / std::log2(x)); };
  for (int i = 0; i < 2000; ++i) {
    const Real x = any_magnitude();
    samples.add(x, any_magnitude());
    add_power(std::abs(x));
    add_power(random.between(0.6, 1.5));
    samples.add(random.below(1'000'000) * std::numbers::pi_v<Real> / 2, std::numbers::pi);
    for (const double reach : {0.5, 2.0, 7.0, 0.85 * format.max_exponent}) {
      const Real y = random.between(-9, 9);
      samples.add(random.between(-reach, reach), i % 2 == 0 ? y : std::round(y));
    }
  }
  return samples;
}

// Infinite if a NaN, an infinity or the sign of a zero is wrong.
Real error_in_ulps(DType dtype, Real found, Real exact) {
  if (std::isnan(exact) || std::isnan(found)) return std::isnan(exact) && std::isnan(found) ? 0 : infinity;
  if (std::signbit(found) != std::signbit(exact)) return infinity;
  if (std::isinf(found) || exact == 0) return found == rounded(dtype, exact) ? 0 : infinity;
  return std::isinf(exact) ? infinity : std::abs(found - exact) / format_of(dtype).ulp(exact);
}

class Math : public OnTarget {
 protected:
  // One call on all samples, and then each edge alone in the tail of a vector.
  void measure(DType dtype) {
    const Samples samples = samples_of(dtype);
    std::vector<std::vector<Array>> calls = {{list(dtype, samples.x), list(dtype, samples.y)}};
    for (const Real edge : edges_of(dtype)) calls.push_back({list(dtype, {edge}), list(dtype, {-3})});
    const auto all_functions = [](Builder, const Values& x) {
      Values y;
      for (const Function& function : functions()) y.push_back(spell(function.op, x));
      return y;
    };
    auto executable = build(GetParam(), calls.front(), all_functions, true);
    AXLE_ASSERT_OK(executable);

    std::vector<Real> worst(functions().size());
    std::vector<std::string> where(functions().size());
    for (const std::vector<Array>& inputs : calls) {
      const auto outputs = executable->call(inputs);
      AXLE_ASSERT_OK(outputs);
      for (std::size_t f = 0; f < functions().size(); ++f) {
        for (i64 i = 0, count = inputs[0].size(); i < count; ++i) {
          const Real found = (*outputs)[f][i];
          const Real error = error_in_ulps(dtype, found, functions()[f].exact(inputs[0][i], inputs[1][i]));
          if (error <= worst[f]) continue;
          worst[f] = error;
          where[f] = absl::StrFormat("x = %a, y = %a gave %a", static_cast<double>(inputs[0][i]),
                                     static_cast<double>(inputs[1][i]), static_cast<double>(found));
        }
      }
    }
    for (std::size_t f = 0; f < functions().size(); ++f) {
      const std::string name(name_of(functions()[f].op));
      EXPECT_LE(worst[f], allowed_ulps(functions()[f], dtype, GetParam())) << name << ": " << where[f];
      RecordProperty(name + "_ulps", absl::StrFormat("%.2f", worst[f]));
    }
  }
};

TEST_P(Math, IsAccurateInF64) { measure(DType::f64); }
TEST_P(Math, IsAccurateInF32) { measure(DType::f32); }
TEST_P(Math, IsAccurateInF16) { measure(DType::f16); }
TEST_P(Math, IsAccurateInBF16) { measure(DType::bf16); }

TEST_P(Math, ExactCasesAreExact) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    expect_in_body_and_tail({list(dtype, {0, -0.0L, -infinity, -1e30, -2000, 2000, 1e30})},
                            [](Builder, const Values& x) { return Values{exp(x[0])}; },
                            {list(dtype, {1, 1, 0, 0, 0, infinity, infinity})});
  }
  expect_in_body_and_tail({list(DType::f32, {-3, 0.5, 10, -infinity, nan})},
                          [](Builder, const Values& x) { return Values{pow(x[0], 2), pow(x[0], 3), pow(x[0], 0)}; },
                          {list(DType::f32, {9, 0.25, 100, infinity, nan}),
                           list(DType::f32, {-27, 0.125, 1000, -infinity, nan}), list(DType::f32, {1, 1, 1, 1, 1})});
}

// Fusion may compute one value in several kernels, at different vector widths.
TEST_P(Math, BitsDoNotDependOnTheWidthOfAVector) {
  const auto ramp = [](i64 size) {
    return Array::tabulate(DType::f32, {{"i" + std::to_string(size), size}}, [](i64 i) { return 0.3719 * (i - 9); });
  };
  const std::vector<Array> inputs = {ramp(256), ramp(8), ramp(3), scalar(DType::f32, 0.3719 * -9)};
  const auto each = [](Builder, const Values& x) { return Values{exp(x[0]), exp(x[1]), exp(x[2]), exp(x[3])}; };
  auto executable = build(GetParam(), inputs, each, false);
  AXLE_ASSERT_OK(executable);
  const auto outputs = executable->call(inputs);
  AXLE_ASSERT_OK(outputs);
  for (const Array& output : *outputs) {
    for (i64 i = 0; i < output.size(); ++i) EXPECT_EQ(output[i], outputs->front()[i]) << output.type.to_string();
  }
}

AXLE_ON_EVERY_TARGET(Math);

}  // namespace
}  // namespace axle::conformance
