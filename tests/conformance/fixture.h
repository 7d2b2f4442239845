// Tests that run on every target, and their ways of stating what a program must give.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include <axle/axle.h>
#include <gtest/gtest.h>

#include "tests/conformance/executable.h"

namespace axle::conformance {

using Values = std::vector<Value>;
using Formula = std::function<Values(Builder b, const Values& x)>;
// The dynamic axes of the inputs, by name.
using Bounds = std::map<std::string, std::int64_t>;

// An element may be off by this times the larger of 1 and its size. The values that tests quote have six decimals.
inline constexpr Real six_decimals = 1.5e-6;

// By how much an element may be off, given the expected one.
using Allowance = std::function<Real(Real expected)>;
// The tolerance times the larger of 1 and the element's size.
Allowance relative_allowance(Real tolerance);

// Traces `formula` on inputs of the arrays' types. With `dynamic`, each axis is bounded by more than its size.
absl::StatusOr<Executable> build(const Target& target, const std::vector<Array>& inputs, const Formula& formula,
                                 bool dynamic);

// Skips where the target cannot run. Each expectation is tried with static and with dynamic extents.
class OnTarget : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override;

  void expect_outputs(const std::vector<Array>& inputs, const Formula& formula, const std::vector<Array>& expected,
                      Real tolerance = 0);
  void expect_as_reference(const std::vector<Array>& inputs, const Formula& formula, Real tolerance = 2e-5);
  // Tried only with these bounds. `formula` must give what `reference` gives on the reference target.
  void expect_within(const Bounds& bounds, const std::vector<Array>& inputs, const Formula& formula,
                     const Formula& reference, const Allowance& allowance);
  // For elementwise formulas on the axis "i": tries the arrays as given, which fit in a vector's tail, and repeated.
  void expect_in_body_and_tail(const std::vector<Array>& inputs, const Formula& formula,
                               const std::vector<Array>& expected, Real tolerance = 0);
};

// Along the axis "i".
Array list(DType dtype, const std::vector<Real>& values);
Array scalar(DType dtype, Real value);
// Eighths from -1 to 1, whose products and sums are exact.
Array noise(const std::vector<Dim>& dims, DType dtype = DType::f32, std::uint64_t seed = 0);

}  // namespace axle::conformance

#define AXLE_ASSERT_OK(result) ASSERT_TRUE((result).ok()) << (result).status()

#define AXLE_ON_EVERY_TARGET(Suite) \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(targets()), testing::PrintToStringParamName())
