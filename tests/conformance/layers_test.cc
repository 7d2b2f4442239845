// The layers against values worked out from their formulas.
#include <cmath>
#include <numbers>

#include "tests/conformance/fixture.h"

namespace axle::conformance {
namespace {

using enum DType;
using Layers = OnTarget;

Array logits(const std::vector<Real>& values) { return {f32, {{"i", std::ssize(values) / 3}, {"class", 3}}, values}; }

Formula both_losses(const nn::CrossEntropyOptions& options) {
  return [=](Builder, const Values& x) {
    return Values{nn::sparse_cross_entropy(x[0], x[1], "class", options),
                  nn::sparse_cross_entropy_mean(x[0], x[1], "class", options)};
  };
}

TEST_P(Layers, EmbeddingPutsTheIdsAxesFirst) {
  const auto id = [](int i) { return i * 7 % 32; };
  expect_outputs({Array::tabulate(f32, {{"vocab", 32}, {"channel", 8}}, [](int i) { return i; }),
                  Array::tabulate(i32, {{"batch", 2}, {"token", 5}}, id)},
                 [](Builder, const Values& x) { return Values{nn::embedding(x[0], x[1], "vocab")}; },
                 {Array::tabulate(f32, {{"batch", 2}, {"token", 5}, {"channel", 8}},
                                  [&](int i) { return id(i / 8) * 8 + i % 8; })});
}

TEST_P(Layers, CrossEntropyOfOneRowIsAScalar) {
  expect_outputs({Array(f32, {{"class", 3}}, {1, 2, 3}), scalar(u8, 2)}, both_losses({}),
                 {scalar(f32, 0.407606), scalar(f32, 0.407606)}, six_decimals);
}

TEST_P(Layers, IgnoredTargetsDoNotCount) {
  expect_outputs({logits({1, 2, 3, 1, 2, 3, nan, infinity, 0}), list(i32, {2, -100, -100})},
                 both_losses({.ignore = -100}), {list(f32, {0.407606, 0, 0}), scalar(f32, 0.407606)}, six_decimals);
}

TEST_P(Layers, TheMeanOfNoTargetsIsZero) {
  expect_outputs({logits({1, 2, 3, 1, 2, 3}), list(i64, {-100, -100})}, both_losses({.ignore = -100}),
                 {list(f32, {0, 0}), scalar(f32, 0)});
  expect_outputs({logits({}), list(i32, {})}, both_losses({}), {list(f32, {}), scalar(f32, 0)});
}

TEST_P(Layers, SmoothingSkipsIgnoredRows) {
  expect_outputs({logits({1, 2, 3, 9, 0, 0}), list(i32, {2, -100})}, both_losses({.ignore = -100, .smoothing = 0.1}),
                 {list(f32, {0.507606, 0}), scalar(f32, 0.507606)}, six_decimals);
}

TEST_P(Layers, AnInfiniteLogitCostsOnlyAsTheTarget) {
  expect_outputs({logits({-infinity, 0, 0, -infinity, 0, 0}), list(i32, {1, 0})}, both_losses({}),
                 {list(f32, {0.693147, infinity}), scalar(f32, infinity)}, six_decimals);
}

TEST_P(Layers, NarrowLogitsAccumulateInF32) {
  expect_outputs({Array(bf16, {{"class", 50'257}}, {0}), scalar(i32, 50'256)}, both_losses({}),
                 {scalar(f32, 10.824905), scalar(f32, 10.824905)}, 2e-7);
}

TEST_P(Layers, TheBigramLossIsTheSameByHand) {
  constexpr int classes = 301;
  const auto score = [](int i) { return static_cast<float>(std::sin(i) * 8); };
  const auto id = [](int batch, int token) { return (batch * 31 + token * 7) % 50; };
  const auto target = [](int batch, int token) { return (batch * 101 + token * 53) % classes; };
  Real total = 0;
  for (int i = 0; i < 3 * 37; ++i) {
    const int row = id(i / 37, i % 37) * classes;
    Real sum = 0;
    for (int j = 0; j < classes; ++j) sum += std::exp(static_cast<Real>(score(row + j)));
    total += std::log(sum) - score(row + target(i / 37, i % 37));
  }
  expect_outputs(
      {Array::tabulate(f32, {{"vocab", 50}, {"next", classes}}, score),
       Array::tabulate(i32, {{"batch", 3}, {"token", 37}}, [&](int i) { return id(i / 37, i % 37); }),
       Array::tabulate(i32, {{"token", 37}, {"batch", 3}}, [&](int i) { return target(i % 3, i / 3); })},
      [](Builder, const Values& x) {
        const Value rows = nn::embedding(x[0], x[1], "vocab");
        const Value peak = max(rows, "next");
        return Values{nn::sparse_cross_entropy_mean(rows, x[2], "next"),
                      mean(log(sum(exp(rows - peak), "next")) + peak - gather(rows, x[2], "next"))};
      },
      std::vector(2, scalar(f32, total / (3 * 37))), six_decimals);
}

TEST_P(Layers, SoftmaxSurvivesLargeAndInfiniteScores) {
  const Real minus = -infinity;
  expect_outputs(
      {logits({1001, 1002, 1003, minus, 0, 0, minus, minus, minus, infinity, 0, 0, 0, nan, 0, -3e38, -3e38, minus})},
      [](Builder, const Values& x) { return Values{nn::softmax(x[0], "class"), logsumexp(x[0], "class")}; },
      {logits({0.090031, 0.244728, 0.665241, 0, 0.5, 0.5, nan, nan, nan, nan, nan, nan, nan, nan, nan, 0.5, 0.5, 0}),
       list(f32, {1003.407606, 0.693147, minus, infinity, nan, -3e38})},
      six_decimals);
}

// Whole vectors, steps and splits of the reduction see nothing but -inf before or after the one finite score.
TEST_P(Layers, LogsumexpMergesFullyMaskedParts) {
  constexpr int size = 100'003;
  expect_outputs({Array::tabulate(f32, {{"i", 3}, {"class", size}},
                                  [](int i) { return i == 0 || i == 2 * size - 1 ? -7 : -infinity; })},
                 [](Builder, const Values& x) {
                   const Value peak = max(x[0], "class");
                   return Values{logsumexp(x[0], "class"), peak, sum(exp(x[0] - peak), "class")};
                 },
                 {list(f32, {-7, -7, -infinity}), list(f32, {-7, -7, -infinity}), list(f32, {1, 1, nan})});
}

TEST_P(Layers, Norms) {
  expect_outputs(
      {list(f32, {1, 2, 3, 6}), list(f32, {1, 1, 1, 1}), list(f32, {0, 0, 0, 0})},
      [](Builder, const Values& x) {
        return Values{nn::rms_norm(x[0], x[1], "i"), nn::layer_norm(x[0], x[1], x[2], "i"),
                      nn::layer_norm(x[0], x[1], x[2], "i", {.remove_mean = false}),
                      nn::layer_norm(x[0], x[1], x[2], "i", {.unbiased = true}),
                      nn::layer_norm(x[0], x[2], x[1], "i", {.unbiased = true})};
      },
      {list(f32, {0.282843, 0.565685, 0.848528, 1.697056}), list(f32, {-1.069043, -0.534522, 0, 1.603565}),
       list(f32, {0.534522, 1.069043, 1.603565, 3.207130}), list(f32, {-0.925819, -0.462909, 0, 1.388728}),
       Array(f32, {{"i", 4}}, {0.866025})},
      six_decimals);
}

TEST_P(Layers, ALargeMeanDoesNotCancel) {
  expect_outputs(
      {list(f32, {10000, 10001, 10002, 10003}), scalar(f32, 1), scalar(f32, 0)},
      [](Builder, const Values& x) { return Values{nn::layer_norm(x[0], x[1], x[2], "i"), variance(x[0])}; },
      {list(f32, {-1.341635, -0.447212, 0.447212, 1.341635}), scalar(f32, 1.25)}, six_decimals);
}

// The squares are past the range of f16.
TEST_P(Layers, NarrowNormsComputeInF32) {
  expect_outputs({list(f16, {1000, 2000, 3000, 6000}), scalar(f16, 1)},
                 [](Builder, const Values& x) { return Values{nn::rms_norm(x[0], x[1], "i")}; },
                 {list(f16, {0.282843, 0.565685, 0.848528, 1.697056})});
}

TEST_P(Layers, Activations) {
  const Array input = list(f32, {-1000, -90, -3, -0.5, 0, 0.25, 1, 4, 90, 1000, nan});
  const auto of = [&](auto function) {
    return Array::tabulate(f32, input.type.dims, [&](int i) { return function(input[i]); });
  };
  const auto sigmoid = [](Real x) { return 1 / (1 + std::exp(-x)); };
  const Real slope = std::sqrt(2 / std::numbers::pi);
  expect_in_body_and_tail(
      {input},
      [](Builder, const Values& x) {
        return Values{nn::relu(x[0]),         nn::gelu(x[0]),  nn::gelu_tanh(x[0]),
                      nn::gelu_sigmoid(x[0]), nn::swish(x[0]), nn::sigmoid(x[0])};
      },
      {of([](Real x) { return x < 0 ? 0 : x; }), of([](Real x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }),
       of([&](Real x) { return x * (1 + std::tanh(slope * (x + 0.044715 * x * x * x))) / 2; }),
       of([&](Real x) { return x * sigmoid(1.702 * x); }), of([&](Real x) { return x * sigmoid(x); }), of(sigmoid)},
      3e-7);
}

AXLE_ON_EVERY_TARGET(Layers);

}  // namespace
}  // namespace axle::conformance
