// Gradients at the edges, and of the large formulas that run in strips.
#include <limits>

#include "tests/conformance/fixture.h"

namespace axle::conformance {
namespace {

using enum DType;
using Gradients = OnTarget;

Array rows(const std::vector<Real>& values) { return {f32, {{"i", std::ssize(values) / 3}, {"class", 3}}, values}; }

Formula loss_and_gradient(const nn::CrossEntropyOptions& options) {
  return [=](Builder, const Values& x) {
    const Value loss = nn::sparse_cross_entropy_mean(x[0], x[1], "class", options);
    return Values{loss, grad(loss, x[0])};
  };
}

TEST_P(Gradients, OfCrossEntropy) {
  expect_outputs({rows({1, 2, 3, 1, 2, 3}), list(i32, {2, -100})}, loss_and_gradient({.ignore = -100}),
                 {scalar(f32, 0.407606), rows({0.090031, 0.244728, -0.334759, 0, 0, 0})}, six_decimals);
  expect_outputs({rows({1, 2, 3, 1, 2, 3}), list(i64, {-100, -100})}, loss_and_gradient({.ignore = -100}),
                 {scalar(f32, 0), rows({0, 0, 0, 0, 0, 0})});
  expect_outputs({rows({-infinity, 0, 0}), list(i32, {1})}, loss_and_gradient({}),
                 {scalar(f32, 0.693147), rows({0, -0.5, 0.5})}, six_decimals);
  expect_outputs({rows({1, 2, 3}), list(i32, {2})}, loss_and_gradient({.smoothing = 0.3}),
                 {scalar(f32, 0.707606), rows({-0.009969, 0.144728, -0.134759})}, six_decimals);
}

TEST_P(Gradients, TiesShare) {
  expect_outputs({list(f32, {3, 3, 1}), list(f32, {3, 0, 2})},
                 [](Builder, const Values& x) {
                   const auto [by_first, by_second] = grad(sum(maximum(x[0], x[1])), x[0], x[1]);
                   return Values{grad(max(x[0]), x[0]), by_first, by_second, grad(sum(nn::relu(x[1])), x[1]),
                                 grad(sum(abs(x[1]) + pow(x[1], 2)), x[1])};
                 },
                 {list(f32, {0.5, 0.5, 0}), list(f32, {0.5, 1, 0}), list(f32, {0.5, 0, 1}), list(f32, {1, 0, 1}),
                  list(f32, {7, 0, 5})});
}

TEST_P(Gradients, AreByOneValueAndNotByItsEquals) {
  expect_outputs({list(f32, {1, 2})},
                 [](Builder, const Values& x) {
                   const Value y = x[0] * 3;
                   const Value loss = sum(y * (x[0] * 3) + stop_gradient(y) + floor(x[0]));
                   return Values{grad(loss, y), grad(loss, x[0])};
                 },
                 {list(f32, {3, 6}), list(f32, {18, 36})});
}

TEST_P(Gradients, AMaximumThatDoesNotCancelKeepsItsOwn) {
  expect_outputs(
      {list(f32, {0, 1})}, [](Builder, const Values& x) { return Values{grad(sum(exp(x[0] - max(x[0]))), x[0])}; },
      {list(f32, {0.367879, -0.367879})}, six_decimals);
}

TEST_P(Gradients, HaveTheTypeOfNarrowOperands) {
  expect_outputs({list(bf16, {1, 2}), list(bf16, {3, 5})},
                 [](Builder, const Values& x) { return grad(dot<float>(x[0], x[1], "i"), x); },
                 {list(bf16, {3, 5}), list(bf16, {1, 2})});
}

TEST_P(Gradients, OfAQueryThatSeesNoKeyAreZero) {
  const Dim token{"token", 2};
  const Dim key{"key", 2};
  const Dim depth{"depth", 1};
  expect_outputs({{f32, {token, depth}, {0}},
                  {f32, {key, depth}, {1, 2}},
                  {f32, {key, depth}, {2, 4}},
                  {boolean, {token, key}, {1, 1, 0, 0}}},
                 [](Builder, const Values& x) {
                   return grad(sum(nn::attention(x[0], x[1], x[2], "depth", "key", x[3])), {x[0], x[1], x[2]});
                 },
                 {{f32, {token, depth}, {0.5, 0}}, {f32, {key, depth}, {0}}, {f32, {key, depth}, {0.5}}});
}

TEST_P(Gradients, OfATiedTableAddBothUses) {
  expect_outputs(
      {{f32, {{"vocab", 3}}, {1, 2, 3}}, list(i32, {1, 1, 0})},
      [](Builder, const Values& x) { return Values{grad(sum(gather(x[0], x[1], "vocab")) + sum(x[0] * x[0]), x[0])}; },
      {{f32, {{"vocab", 3}}, {3, 6, 6}}});
}

// These two have rows enough for a loop over strips, with a short last one.
TEST_P(Gradients, OfALinearLayerAndItsLoss) {
  const Dim batch{"batch", 3};
  const Dim token{"token", 47};
  const Dim vocab{"vocab", 1901};
  const Dim channel{"channel", 5};
  const Array targets = Array::tabulate(i32, {token, batch}, [](std::int64_t i) { return i % 9 == 0 ? -1 : i * 13; });
  expect_as_reference({noise({batch, token, channel}), noise({vocab, channel}), noise({vocab}), targets},
                      [](Builder, const Values& x) {
                        const Value loss = nn::sparse_cross_entropy_mean(dot(x[0], x[1], "channel") + x[2], x[3],
                                                                         "vocab", {.ignore = -1, .smoothing = 0.1});
                        Values results = grad(loss * 100, {x[0], x[1], x[2]});
                        results.push_back(loss);
                        return results;
                      });
}

TEST_P(Gradients, OfCausalAttentionWithAndWithoutDropout) {
  const Dim head{"head", 2};
  const Dim depth{"depth", 3};
  const std::vector<Dim> keys = {head, {"key", 390}, depth};
  for (const double p : {0.0, 0.25}) {
    expect_as_reference(
        {noise({{"token", 341}, head, depth}), noise(keys), noise(keys, f32, 1)}, [=](Builder b, const Values& x) {
          const Value sees = broadcast(b.iota(x[0].dim("token")), {x[1].dim("key")}) >= b.iota(x[1].dim("key"));
          const Value scores = where(sees, dot(x[0], x[1], "depth"), -std::numeric_limits<double>::infinity());
          const Value y = dot(nn::dropout(b, nn::softmax(scores, "key"), p), x[2], "key");
          Values results = grad(sum(y * y), x);
          results.push_back(y);
          return results;
        });
  }
}

TEST_P(Gradients, OfNoRowsAreZeroAfterACallWithSome) {
  const auto module = trace_module([](Builder b) {
    const Value x = b.input("x", f32, {{"token", up_to(512)}, {"channel", 2}});
    const Value w = b.param("w", f32, init::normal(), {{"vocab", 600}, {"channel", 2}});
    b.output("largest", max(abs(grad(sum(logsumexp(dot(x, w, "channel"), "vocab")), w))));
  });
  AXLE_ASSERT_OK(module);
  auto executable = Executable::build(*module, GetParam());
  AXLE_ASSERT_OK(executable);
  for (const int tokens : {70, 0}) {
    const auto largest = executable->call({noise({{"token", tokens}, {"channel", 2}})});
    AXLE_ASSERT_OK(largest);
    EXPECT_EQ(largest->front()[0] > 0, tokens > 0);
  }
}

AXLE_ON_EVERY_TARGET(Gradients);

}  // namespace
}  // namespace axle::conformance
