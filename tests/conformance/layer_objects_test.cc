// The layers that own params, and the positions and caches of sequences, against values worked out by hand.
#include <cmath>

#include <gmock/gmock.h>

#include "tests/conformance/fixture.h"

namespace axle::conformance {
namespace {

using enum DType;
using testing::HasSubstr;

class LayerObjects : public OnTarget {
 protected:
  void load(const std::function<void(Builder)>& body, const Weights& weights) {
    const auto module = trace_module(body);
    AXLE_ASSERT_OK(module);
    executable_ = Executable::build(*module, GetParam(), weights);
    AXLE_ASSERT_OK(executable_);
  }

  void expect_call(const std::vector<Array>& inputs, const std::vector<Array>& expected, axle::i64 function = 0) {
    const auto found = executable_->call(inputs, function);
    AXLE_ASSERT_OK(found);
    ASSERT_EQ(found->size(), expected.size());
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const auto tolerance = [&](axle::i64 j) { return six_decimals * std::max<Real>(1, std::abs(expected[i][j])); };
      EXPECT_TRUE(matches((*found)[i], expected[i], tolerance)) << "output " << i;
    }
  }

  std::string error_of(const std::vector<Array>& inputs, axle::i64 function = 0) {
    return std::string(executable_->call(inputs, function).status().message());
  }

 private:
  absl::StatusOr<Executable> executable_;
};

Array row(const char* axis, const std::vector<Real>& values, DType dtype = f32) {
  return {dtype, {{axis, std::ssize(values)}}, values};
}

Array grid(const char* outer, const char* inner, int width, const std::vector<Real>& values, DType dtype = f32) {
  return {dtype, {{outer, std::ssize(values) / width}, {inner, width}}, values};
}

TEST_P(LayerObjects, DenseReadsEitherLayoutAndMayKeepItsAxis) {
  const auto body = [](Builder b) {
    const Dim i = {"i", 2};
    const Value x = b.input("x", f32, {i});
    b.output("plain", nn::Dense(b.scope("a"), i, Dim{"j", 2})(x));
    b.output("transposed", nn::Dense(b.scope("b"), i, i, {.bias = false, .transposed = true})(x));
  };
  const Array square = grid("r", "c", 2, {1, 2, 3, 4});
  ASSERT_NO_FATAL_FAILURE(load(body, {{"a.weight", square}, {"a.bias", row("j", {0.5, -1})}, {"b.weight", square}}));
  expect_call({row("i", {1, 10})}, {row("j", {21.5, 42}), row("i", {31, 42})});
}

TEST_P(LayerObjects, DenseHasEveryActivation) {
  const std::map<std::string, std::vector<Real>> values = {
      {"none", {-1, 2}},
      {"relu", {0, 2}},
      {"gelu", {-0.158655, 1.954500}},
      {"gelu_new", {-0.158808, 1.954598}},
      {"quick_gelu", {-0.154204, 1.935659}},
      {"silu", {-0.268941, 1.761594}},
      {"tanh", {-0.761594, 0.964028}},
      {"sigmoid", {0.268941, 0.880797}},
  };
  const auto body = [&](Builder b) {
    const Value x = b.input("x", f32, {{"i", 1}});
    for (const auto& [name, unused] : values) {
      b.output(name, nn::Dense(b, x.dim("i"), Dim{"j", 2}, {.activation = nn::activation_named(name)})(x));
    }
  };
  ASSERT_NO_FATAL_FAILURE(load(body, {{"weight", grid("j", "i", 1, {-1, 0.5})}, {"bias", row("j", {1, 1})}}));
  std::vector<Array> expected;
  expected.reserve(values.size());
  for (const auto& [name, results] : values) expected.push_back(row("j", results));
  expect_call({row("i", {2})}, expected);
}

TEST_P(LayerObjects, AShortlistLastsUntilTheNextAndReadsPackedWeights) {
  constexpr int outputs = 130;
  const auto body = [](Builder b) {
    const nn::Dense dense(b, Dim{"i", 2}, Dim{"j", outputs});
    b.output("y", dense(b.input("x", f32, {{"i", 2}})));
    const Builder select = b.function("select");
    const Value index = select.input("index", i32, {{"k", up_to(5)}});
    const auto few = dense.select_weights(select, index, index.dim("k"), select.input("extra", f32, {index.dim("k")}));
    const Builder use = b.function("use");
    use.output("y", few(use.input("x", f32, {{"i", 2}})));
  };
  // With x = [1, 1], output j is 4j + 1 + 1000.
  ASSERT_NO_FATAL_FAILURE(load(body, {{"weight", Array::tabulate(f32, {{"j", outputs}, {"i", 2}}, std::identity())},
                                      {"bias", Array(f32, {{"j", outputs}}, {1000})}}));
  const Array ones = row("i", {1, 1});
  expect_call({ones}, {Array::tabulate(f32, {{"j", outputs}}, [](int j) { return 4 * j + 1001; })});
  expect_call({row("k", {129, 0, 64, 0}, i32), row("k", {0.5, 0, 0, -1})}, {}, 1);
  expect_call({ones}, {row("k", {1517.5, 1001, 1257, 1000})}, 2);
  EXPECT_THAT(error_of({row("k", {outputs}, i32), row("k", {0})}, 1), HasSubstr("IndexOutOfRange: 'index' holds 130"));
  expect_call({ones}, {row("k", {1517.5, 1001, 1257, 1000})}, 2);
  expect_call({row("k", {2}, i32), row("k", {0})}, {}, 1);
  expect_call({ones}, {row("k", {1009})}, 2);
}

TEST_P(LayerObjects, NormsTakeTheirOptions) {
  const auto body = [](Builder b) {
    const Value x = b.input("x", f32, {{"i", 4}});
    b.output("rms", nn::RmsNorm(b, x.dim("i"))(x));
    b.output("layer", nn::LayerNorm(b, x.dim("i"))(x));
    b.output("uncentred", nn::LayerNorm(b, x.dim("i"), {.remove_mean = false})(x));
    b.output("unbiased", nn::LayerNorm(b, x.dim("i"), {.unbiased = true})(x));
  };
  ASSERT_NO_FATAL_FAILURE(load(body, {{"weight", row("i", {1, 1, 1, 1})}, {"bias", row("i", {0, 0, 0, 0})}}));
  expect_call({row("i", {1, 2, 3, 6})},
              {row("i", {0.282843, 0.565685, 0.848528, 1.697056}), row("i", {-1.069043, -0.534522, 0, 1.603565}),
               row("i", {0.534522, 1.069043, 1.603565, 3.207130}), row("i", {-0.925819, -0.462909, 0, 1.388728})});
}

TEST_P(LayerObjects, EmbeddingsScaleInt8RowsAndCombine) {
  const auto body = [](Builder b) {
    const nn::Embeddings words(b.scope("words"), {"vocab", 3}, Dim{"c", 2}, {.int8 = true});
    const nn::Embeddings cases(b.scope("cases"), {"vocab", 2}, Dim{"c", 2});
    const Value word_ids = b.input("word_ids", i32, {{"t", up_to(9)}});
    const Value case_ids = b.input("case_ids", i64, {word_ids.dim("t")});
    b.output("words", words(word_ids));
    b.output("joined", nn::ParallelEmbeddings({words, cases}, nn::Combine::concat)({word_ids, case_ids}));
    b.output("added", nn::ParallelEmbeddings({words, cases}, nn::Combine::add)({word_ids, case_ids}));
  };
  ASSERT_NO_FATAL_FAILURE(load(body, {{"words.weight", grid("vocab", "c", 2, {127, -64, 0, 0, -128, 2}, i8)},
                                      {"words.weight_scale", row("vocab", {2, 1, 0.5})},
                                      {"cases.weight", grid("vocab", "c", 2, {1, 2, 3, 4})}}));
  expect_call({row("t", {2, 0}, i32), row("t", {0, 1}, i64)},
              {grid("t", "c", 2, {-256, 4, 63.5, -32}), grid("t", "c", 4, {-256, 4, 1, 2, 63.5, -32, 3, 4}),
               grid("t", "c", 2, {-255, 6, 66.5, -28})});
}

TEST_P(LayerObjects, LearnedPositionsFailPastTheirEnd) {
  const auto body = [](Builder b) {
    const Value x = b.input("x", f32, {{"t", up_to(3)}, {"c", 1}});
    b.output("y", x + nn::PositionEmbedding(b, {"position", 4}, x.dim("c"))(x.dim("t"), b.input("offset", i32, {})));
  };
  ASSERT_NO_FATAL_FAILURE(load(body, {{"weight", grid("position", "c", 1, {10, 20, 30, 40})}}));
  expect_call({grid("t", "c", 1, {1, 2}), scalar(i32, 2)}, {grid("t", "c", 1, {31, 42})});
  EXPECT_THAT(error_of({grid("t", "c", 1, {1, 2}), scalar(i32, 3)}), HasSubstr("IndexOutOfRange"));
}

TEST_P(LayerObjects, SinusoidalPositionsStartAtTheOffset) {
  const auto formula = [](Builder b, const Values& x) {
    return Values{nn::sinusoidal_positions(b, x[0].dim("t"), Dim{"c", 6}),
                  nn::sinusoidal_positions(b, x[0].dim("t"), Dim{"c", 4}, x[1])};
  };
  expect_outputs(
      {row("t", {0}), row("batch", {0, 2}, i32)}, formula,
      {grid("t", "c", 6, {0.841471, 0.00999983, 0.0001, 0.540302, 0.999950, 1}),
       Array(f32, {{"batch", 2}, {"t", 1}, {"c", 4}}, {0.841471, 0.0001, 0.540302, 1, 0.141120, 0.0003, -0.989992, 1})},
      six_decimals);
}

TEST_P(LayerObjects, RotaryTurnsHalvesOrNeighbours) {
  const auto body = [](Builder b) {
    const Value x = b.input("x", f32, {{"t", up_to(5)}, {"d", 4}});
    const Value positions = b.input("positions", i32, {x.dim("t")});
    b.output("halves", nn::rotary(b, x, positions, "d", {.base = 4}));
    b.output("neighbours", nn::rotary(b, x, positions, "d", {.base = 4, .interleaved = true}));
  };
  ASSERT_NO_FATAL_FAILURE(load(body, {}));
  // At position 2 the pairs turn by 2 and by 1.
  const Real c2 = std::cos(2), s2 = std::sin(2), c1 = std::cos(1), s1 = std::sin(1);
  expect_call({grid("t", "d", 4, {1, 2, 3, 4, 1, 2, 3, 4}), row("t", {0, 2}, i32)},
              {grid("t", "d", 4, {1, 2, 3, 4, c2 - 3 * s2, 2 * c1 - 4 * s1, 3 * c2 + s2, 4 * c1 + 2 * s1}),
               grid("t", "d", 4, {1, 2, 3, 4, c2 - 2 * s2, 2 * c2 + s2, 3 * c1 - 4 * s1, 4 * c1 + 3 * s1})});
}

TEST_P(LayerObjects, ACacheShowsWhatItsMaskAllows) {
  const auto body = [](Builder b) {
    const Value fresh = b.input("fresh", f32, {{"t", up_to(3)}});
    const Value start = b.input("start", i32, {});
    const Dim slots = {"key", 3};
    const Value cache = nn::write_cache(b, "cache", fresh, "t", slots, start);
    b.output("sums", sum(where(nn::causal_mask(b, fresh.dim("t"), slots, start), cache, 0), "key"));
  };
  ASSERT_NO_FATAL_FAILURE(load(body, {}));
  expect_call({row("t", {1, 2, 4}), scalar(i32, 0)}, {row("t", {1, 3, 7})});
  expect_call({row("t", {8}), scalar(i32, 1)}, {row("t", {9})});
  EXPECT_THAT(error_of({row("t", {5, 5}), scalar(i32, 2)}), HasSubstr("IndexOutOfRange"));
  expect_call({row("t", {16}), scalar(i32, 2)}, {row("t", {25})});
}

AXLE_ON_EVERY_TARGET(LayerObjects);

}  // namespace
}  // namespace axle::conformance
