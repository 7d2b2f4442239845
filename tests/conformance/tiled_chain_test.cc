// Attention and its gradients on a GPU's tensor cores, which round the weights to the type of the values.
#include <algorithm>
#include <cmath>
#include <limits>

#include "tests/conformance/fixture.h"

namespace axle::conformance {
namespace {

using enum DType;
using Size = std::int64_t;

constexpr double hidden = -std::numeric_limits<double>::infinity();
// A few roundings to bf16 of numbers near 1.
constexpr Real rounded = 0.02;

class TiledChains : public OnTarget {
 protected:
  // These kernels are slow to compile, so each test has one kind of extents.
  void expect_near_reference(const std::vector<Array>& inputs, bool dynamic, const Formula& formula,
                             Real tolerance = rounded) {
    Target target = GetParam();
    target.precision = precision;
    auto reference = build(targets().front(), inputs, formula, /*dynamic=*/false);
    auto executable = build(target, inputs, formula, dynamic);
    AXLE_ASSERT_OK(reference);
    AXLE_ASSERT_OK(executable);
    const auto expected = reference->call_plainly(inputs);
    const auto outputs = executable->call(inputs);
    AXLE_ASSERT_OK(expected);
    AXLE_ASSERT_OK(outputs);
    for (std::size_t i = 0; i < expected->size(); ++i) {
      const auto allowed = [&](Size j) { return tolerance * std::max<Real>(1, std::abs((*expected)[i][j])); };
      EXPECT_TRUE(matches((*outputs)[i], (*expected)[i], allowed)) << "output " << i;
    }
  }

  DType precision = f32;
};

// Query i minus key j.
Value distances(Builder b, Value scores) {
  const Dim keys = *scores.type().find("key");
  return broadcast(b.iota(*scores.type().find("token")), {keys}) - b.iota(keys);
}

Value scores_of(const Values& x) { return dot<float>(x[0], x[1], "depth") * 0.25; }

Value attend(Value scores, Value values) {
  return dot<float>(cast(nn::softmax(scores, "key"), values.type().dtype), values, "key");
}

std::vector<Array> operands(DType dtype, Size tokens, Size keys, Size depth, Size values) {
  const Dim head{"head", 2};
  return {noise({head, {"token", tokens}, {"depth", depth}}, dtype, 1),
          noise({{"key", keys}, head, {"depth", depth}}, dtype, 2),
          noise({head, {"key", keys}, {"value", values}}, dtype, 3)};
}

TEST_P(TiledChains, SkipWhatAMaskHides) {
  expect_near_reference(operands(bf16, 272, 272, 16, 16), /*dynamic=*/true, [](Builder b, const Values& x) {
    const Value scores = scores_of(x);
    return Values{attend(where(distances(b, scores) >= 0, scores, hidden), x[2])};
  });
}

TEST_P(TiledChains, TakeAWindowACapAndABias) {
  std::vector<Array> inputs = operands(f16, 50, 403, 72, 72);
  inputs.push_back(noise({{"key", 403}}));
  expect_near_reference(
      inputs, /*dynamic=*/false,
      [](Builder b, const Values& x) {
        const Value scores = 3 * tanh(scores_of(x)) + x[3];
        const Value distance = distances(b, scores);
        return Values{attend(where(distance < 30, where(distance >= -300, scores, hidden), hidden), x[2])};
      },
      rounded / 8);
}

TEST_P(TiledChains, TakeOperandsInOtherOrders) {
  const Dim depth{"depth", 24};
  const Dim keys{"key", 75};
  expect_near_reference(
      {noise({depth, {"token", 45}}, bf16), noise({depth, keys}, bf16), noise({{"value", 19}, keys}, bf16)},
      /*dynamic=*/false, [](Builder, const Values& x) { return Values{attend(scores_of(x), x[2])}; });
}

TEST_P(TiledChains, IgnoreHiddenValuesThatAreNoNumbers) {
  std::vector<Array> inputs = operands(bf16, 40, 48, 16, 16);
  const Array values = inputs[2];
  inputs[2] = Array::tabulate(bf16, values.type.dims, [&](Size i) {
    return i / 16 % 48 == 44 ? std::numeric_limits<Real>::quiet_NaN() : values[i];
  });
  expect_near_reference(inputs, /*dynamic=*/false, [](Builder b, const Values& x) {
    return Values{nn::attention(x[0], x[1], x[2], "depth", "key", distances(b, scores_of(x)) >= 0)};
  });
}

// The scores are large enough to be computed again instead of stored.
TEST_P(TiledChains, GiveTheGradientsOfAttention) {
  precision = bf16;
  std::vector<Array> inputs = operands(bf16, 368, 368, 16, 16);
  inputs.push_back(noise({{"head", 2}, {"token", 368}, {"value", 16}}, bf16, 4));
  expect_near_reference(inputs, /*dynamic=*/false, [](Builder b, const Values& x) {
    const Value scores = scores_of(x);
    const Value loss = sum(attend(where(distances(b, scores) >= 0, scores, hidden), x[2]) * cast<float>(x[3]));
    return Values{grad(loss, x[0]), grad(loss, x[1]), grad(loss, x[2])};
  });
}

INSTANTIATE_TEST_SUITE_P(, TiledChains, testing::ValuesIn(gpu_targets()), testing::PrintToStringParamName());

}  // namespace
}  // namespace axle::conformance
