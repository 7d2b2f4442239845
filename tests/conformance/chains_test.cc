// Dots large enough for tiles, packed weights, attention and a loss fused with its linear layer.
#include <unistd.h>

#include <filesystem>
#include <limits>

#include <axle/runtime/tensor_file.h>

#include "tests/conformance/fixture.h"
#include "tests/conformance/random.h"

namespace axle::conformance {
namespace {

using enum DType;

constexpr double hidden = -std::numeric_limits<double>::infinity();

using Chains = OnTarget;

Value positions(Builder b, Value x, const char* axis) { return b.iota(*x.type().find(axis)); }

// Query i minus key j.
Value distances(Builder b, Value q, Value k) {
  const Value queries = broadcast(positions(b, q, "token"), {*k.type().find("key")});
  return queries - positions(b, k, "key");
}

TEST_P(Chains, TiledDotsAreExactInEveryLayout) {
  const Dim m{"m", 23};
  const Dim n{"n", 83};
  const Dim k{"k", 37};
  expect_as_reference(
      {noise({m, k}), noise({k, m}), noise({k, n}), noise({n, k})},
      [](Builder, const Values& x) {
        return Values{dot(x[0], x[2], "k"), order(dot(x[1], x[3] * 2, "k") + 1, "n", "m")};
      },
      0);
}

TEST_P(Chains, DeepDotsGoByInBlocks) {
  const Dim outer{"outer", 2};
  const Dim k{"k", 601};
  const Dim batch{"batch", 2};
  expect_as_reference(
      {noise({batch, outer, {"m", 19}, k}), noise({k, batch, outer, {"n", 70}})},
      [](Builder, const Values& x) { return Values{dot(x[0], x[1], "outer", "k")}; }, 0);
}

TEST_P(Chains, APackedWeightServesThinDotsFatDotsAndGathers) {
  const Array table = noise({{"vocab", 150}, {"channel", 21}}, bf16);
  const auto module = trace_module([&](Builder b) {
    const Value weight = cast<float>(b.param("table", bf16, table.type.dims));
    const Value rows = gather(weight, b.input("ids", i32, {{"token", up_to(64)}}), "vocab");
    b.output("logits", dot(rows, weight, "channel"));
    b.output("copy", weight);
  });
  AXLE_ASSERT_OK(module);
  auto reference = Executable::build(*module, targets().front(), {{"table", table}});
  auto executable = Executable::build(*module, GetParam(), {{"table", table}});
  AXLE_ASSERT_OK(reference);
  AXLE_ASSERT_OK(executable);
  for (const std::int64_t tokens : {0, 1, 2, 5, 35}) {
    const Array ids = Array::tabulate(i32, {{"token", tokens}}, [](std::int64_t i) { return 149 - 4 * i; });
    const auto expected = reference->call({ids});
    const auto found = executable->call({ids});
    AXLE_ASSERT_OK(expected);
    AXLE_ASSERT_OK(found);
    for (const int i : {0, 1})
      EXPECT_TRUE(matches((*found)[i], (*expected)[i], [](std::int64_t) { return 0; })) << tokens;
  }
}

TEST_P(Chains, APackedWeightIsSavedAsItWasGiven) {
  const Dim n{"n", 100};
  const Dim k{"k", 3};
  const Weights weights = {{"first", noise({n, k})}, {"middle", noise({{"expert", 2}, n, k})}, {"last", noise({k, n})}};
  const auto module = trace_module([&](Builder b) {
    const Value x = b.input("x", f32, {k});
    for (const auto& [name, weight] : weights) b.output(name, dot(x, b.param(name, f32, weight.type.dims), "k"));
  });
  AXLE_ASSERT_OK(module);
  auto executable = Executable::build(*module, GetParam(), weights);
  AXLE_ASSERT_OK(executable);
  const std::string path = testing::TempDir() + "packed-" + std::to_string(getpid()) + ".safetensors";
  ASSERT_TRUE(executable->session().save(path).ok());
  const auto saved = runtime::read_safetensors(path);
  std::filesystem::remove(path);
  ASSERT_TRUE(saved.ok());
  for (const auto& [name, weight] : weights) EXPECT_EQ(saved->at(name).data, weight.bytes) << name;
}

TEST_P(Chains, AttentionTakesAnyChangeToItsScores) {
  const Dim head{"head", 2};
  const Dim key{"key", 75};
  const Dim depth{"depth", 20};
  for (const Dim& token : {Dim{"token", 1}, Dim{"token", 70}}) {
    expect_as_reference({noise({token, head, {"group", 2}, depth}), noise({head, key, depth}),
                         noise({key, head, {"width", 9}}), noise({head, key})},
                        [](Builder b, const Values& x) {
                          const Value capped = 3 * tanh(dot(x[0], x[1], "depth") / 3) + x[3];
                          const Value gap = distances(b, x[0], x[1]);
                          const Value scores = where(gap >= -5 && gap < 40, capped, hidden);
                          return Values{dot(nn::softmax(scores, "key"), x[2], "key")};
                        });
  }
}

TEST_P(Chains, AttentionMayDivideLast) {
  const Dim key{"key", 33};
  const Dim depth{"depth", 16};
  expect_as_reference({noise({{"token", 18}, depth}), noise({key, depth}), noise({depth, key})},
                      [](Builder, const Values& x) {
                        const Value scores = dot(x[0], x[1], "depth");
                        const Value terms = exp(scores - max(scores, "key"));
                        return Values{dot(terms, x[2], "key") / sum(terms, "key")};
                      });
}

TEST_P(Chains, AQueryThatSeesNoKeyGivesZero) {
  const Dim key{"key", 2};
  const Dim depth{"depth", 1};
  for (const Dim& token : {Dim{"token", 2}, Dim{"token", 20}}) {
    expect_outputs(
        {Array(f32, {token, depth}, {0}), Array(f32, {key, depth}, {0}), Array(f32, {key, depth}, {2, 4}),
         Array(boolean, {token, key}, {1, 1, 0, 0})},
        [](Builder, const Values& x) { return Values{nn::attention(x[0], x[1], x[2], "depth", "key", x[3])}; },
        {Array(f32, {token, depth}, {3, 0})}, six_decimals);
  }
}

TEST_P(Chains, AttentionOverNoKeysGivesZero) {
  const Dim depth{"depth", 4};
  const Array none(f32, {{"key", 0}, depth}, {});
  expect_outputs({noise({{"token", 20}, depth}), none},
                 [](Builder, const Values& x) { return Values{nn::attention(x[0], x[1], x[1], "depth", "key")}; },
                 {Array(f32, {{"token", 20}, depth}, {0})});
}

TEST_P(Chains, AFewQueriesSkipHiddenKeysInEveryBlock) {
  const Dim key{"key", 601};
  const Dim depth{"depth", 24};
  const auto is_hidden = [](std::int64_t i) { return i < 260 || i % 97 == 5; };
  const Array known = noise({key, depth});
  const Array cache =
      Array::tabulate(f32, {key, depth}, [&](std::int64_t i) { return is_hidden(i / 24) ? nan : known[i]; });
  const Array sees = Array::tabulate(boolean, {key}, [&](std::int64_t i) { return !is_hidden(i); });
  expect_as_reference({noise({{"token", 3}, depth}), cache, sees}, [](Builder, const Values& x) {
    return Values{nn::attention(x[0], x[1], x[1], "depth", "key", x[2])};
  });
}

TEST_P(Chains, ADeepDotWithASmallResultIsSplit) {
  const Dim k{"k", 1031};
  expect_as_reference(
      {noise({k, {"m", 13}}), noise({k, {"n", 97}})},
      [](Builder, const Values& x) { return Values{dot(x[0], x[1], "k") + 1}; }, 0);
}

TEST_P(Chains, TheStalePartOfACacheNeverReachesTheResult) {
  const Dim key{"key", 90};
  const Dim depth{"depth", 8};
  const Array cache = Array::tabulate(f32, {key, depth}, [](std::int64_t i) { return i / 8 < 13 ? 1 : nan; });
  const Array bias = Array::tabulate(f32, {key}, [](std::int64_t i) { return i < 13 ? 0 : -infinity; });
  for (const Dim& token : {Dim{"token", 1}, Dim{"token", 17}}) {
    const Array ones(f32, {token, depth}, {1});
    expect_outputs(
        {noise({token, depth}), cache, scalar(i32, 13), bias},
        [](Builder b, const Values& x) {
          return Values{nn::attention(x[0], x[1], x[1], "depth", "key", positions(b, x[1], "key") < x[2]),
                        nn::attention(x[0], x[1], x[1], "depth", "key", x[3], {.scale = 1})};
        },
        {ones, ones}, 1e-5);
  }
}

TEST_P(Chains, ADecodingStepSplitsALongCache) {
  const Dim key{"key", 5000};
  const Dim depth{"depth", 8};
  expect_as_reference({noise({depth}), noise({key, depth}), scalar(i32, 4321)}, [](Builder b, const Values& x) {
    return Values{nn::attention(x[0], x[1], -x[1], "depth", "key", positions(b, x[1], "key") <= x[2])};
  });
}

TEST_P(Chains, ALinearLayerAndItsLossAreOnePass) {
  const Dim channel{"channel", 24};
  const Dim vocab{"vocab", 301};
  for (const Dim& token : {Dim{"token", 3}, Dim{"token", 67}}) {
    const Array targets = Array::tabulate(i32, {token}, [](std::int64_t i) { return i == 1 ? -100 : 300 - 4 * i; });
    expect_as_reference({noise({token, channel}), noise({vocab, channel}), noise({vocab}), targets},
                        [](Builder, const Values& x) {
                          return Values{nn::sparse_cross_entropy(dot(x[0], x[1], "channel") + x[2], x[3], "vocab",
                                                                 {.ignore = -100, .smoothing = 0.1})};
                        });
  }
}

AXLE_ON_EVERY_TARGET(Chains);

}  // namespace
}  // namespace axle::conformance
