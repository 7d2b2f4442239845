// What the layer objects declare, the C++ types that they give, and their errors.
#include <functional>
#include <string>
#include <vector>

#include <axle/axle.h>
#include <axle/tracing.h>
#include <gmock/gmock.h>

namespace axle {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

constexpr Axis<"token"> token;
constexpr Axis<"key"> key;
constexpr Axis<"vocab"> vocab;
constexpr Axis<"channel"> channel;
constexpr Axis<"head"> head;

using Names = std::vector<std::string>;

// Each param and its type, or else the error.
Names declared(const std::function<void(Builder)>& body, const Settings& settings = {}) {
  Names params;
  const auto whole = [&](Builder b) {
    body(b);
    for (const auto& [name, value] : b.params()) params.push_back(name + " " + value.type().to_string());
    b.output("y", b.full<f32>(0));
  };
  const auto graph = trace("m", whole, settings);
  return graph.ok() ? params : Names{std::string(graph.status().message())};
}

template <class Expected, class Found>
void expect_type(const Found& x, const std::string& text) {
  static_assert(std::is_same_v<Found, Expected>);
  EXPECT_EQ(x.type().to_string(), text);
}

TEST(Layers, KeepAxisNamesInTheirTypes) {
  const auto body = [](Builder b) {
    const auto x = nn::Embeddings(b.scope("e"), vocab = 9, channel = 4)(b.input<i32>("ids", token = 2));
    using States = Tensor<f32, "token", "channel">;
    expect_type<States>(nn::LayerNorm(b.scope("n"), channel = 4)(x), "f32[token = 2, channel = 4]");
    expect_type<States>(nn::sinusoidal_positions(b, token = 7, channel = 64, 3), "f32[token = 7, channel = 64]");
    expect_type<States>(nn::Dense(b.scope("d"), channel = 4, channel = 6)(x), "f32[token = 2, channel = 6]");
    expect_type<Tensor<f32, "channel", "vocab">>(nn::Dense(b.scope("t"), token = 2, vocab = 3, {.bias = false})(x),
                                                 "f32[channel = 4, vocab = 3]");
    expect_type<Value>(nn::rotary(b, x, b.iota(token = 2), "channel"), "f32[token = 2, channel = 4]");
    expect_type<Tensor<f32, "head", "key", "channel">>(
        nn::write_cache(b, "cache", split(x, channel, head = 2, channel = 2), token, key = 5, 1),
        "f32[head = 2, key = 5, channel = 2]");
  };
  EXPECT_THAT(declared(body), ElementsAre("e.weight f32[vocab = 9, channel = 4]", "n.weight f32[channel = 4]",
                                          "n.bias f32[channel = 4]", "d.weight f32[channel = 6, channel_in = 4]",
                                          "d.bias f32[channel = 6]", "t.weight f32[vocab = 3, token = 2]"));
}

TEST(Layers, ReportTheirOutputs) {
  const auto body = [](Builder b) {
    const nn::Embeddings words(b.scope("w"), vocab = 9, channel = 4, {.int8 = true});
    EXPECT_EQ(words.output_type(), DType::f32);
    EXPECT_EQ(nn::ParallelEmbeddings({words, words}, nn::Combine::concat).output_size(), 8);
    EXPECT_EQ(nn::ParallelEmbeddings({words, words}, nn::Combine::add).output_size(), 4);
    EXPECT_EQ(nn::Dense(b, channel = 4, vocab = 9).output_size(), 9);
  };
  EXPECT_THAT(declared(body), testing::SizeIs(4));
}

TEST(Layers, FollowTheNamesOfTheWeights) {
  const auto body = [](Builder root) {
    const Builder b = nn::optional_scope(nn::optional_scope(root, "absent"), "m");
    const auto norm = [](Builder scope) { return nn::RmsNorm(scope, channel = 1); };
    const nn::LayerNorm renamed(b.scope("norm"), channel = 1);
    const nn::Embeddings quantised(b.scope("table"), vocab = 2, channel = 1);
    EXPECT_FALSE(nn::optional_layer(b, "last_1", norm));
    EXPECT_TRUE(nn::optional_layer(b, "last_10", norm));
    EXPECT_EQ(nn::layer_list(b, "h.", norm).size(), 2U);
  };
  const Names weights = {"m.norm.gamma", "m.norm.beta", "m.table.weight_scale", "m.last_10.weight",
                         "m.h.0.weight", "m.h.1.gamma", "m.h.final.weight"};
  EXPECT_THAT(declared(body, {.weights = weights}),
              ElementsAre("m.norm.gamma f32[channel = 1]", "m.norm.beta f32[channel = 1]",
                          "m.table.weight i8[vocab = 2, channel = 1]", "m.table.weight_scale f32[vocab = 2]",
                          "m.last_10.weight f32[channel = 1]", "m.h.0.weight f32[channel = 1]",
                          "m.h.1.gamma f32[channel = 1]"));
}

// Each statement must stay on one line, which is the line that its error names.
// clang-format off
#define MISTAKE(...) { const int line = __LINE__; const Names error = declared([&](Builder b) { __VA_ARGS__; }, settings);
#define GIVES(text) EXPECT_THAT(error, ElementsAre(StartsWith(__FILE__ ":" + std::to_string(line) + ": " text))); }

TEST(Layers, NameTheUsersLineInErrors) {
  const Settings settings = {.config = R"({"kind": "b", "scaled": false})", .weights = Names{"layer_0.w", "layer_10.w"}};
  const auto x = [](Builder b) -> Value { return b.input<f32>("x", token = 2, channel = 3); };
  const auto ids = [](Builder b) -> Value { return b.iota(token = 2); };
  const auto make = [](Builder) { return 0; };

  MISTAKE(nn::Dense(b, channel = 4, vocab = 9)(x(b)))
  GIVES("ShapeMismatch in nn::Dense: axis 'channel' has the extents 3 and 4")
  MISTAKE(nn::Dense(b, key = 3, vocab = 9)(x(b))) GIVES("AxisNotFound in nn::Dense: there is no axis 'key'")
  MISTAKE(nn::Dense(b, channel = 3, token = 2)(x(b))) GIVES("DuplicateAxis in nn::Dense: axis 'token' would appear twice")
  MISTAKE(nn::Dense(b, channel = 3, vocab = 9).select_weights(b, ids(b), key = 2))
  GIVES("AxisNotFound in select_weights: there is no axis 'key'")
  MISTAKE(nn::Dense(b, channel = 3, vocab = 9).select_weights(b, ids(b), token = 5))
  GIVES("ShapeMismatch in select_weights: axis 'token' has the extents 5 and 2")
  MISTAKE(nn::Embeddings(b, vocab = 9, key = 3)(x(b))) GIVES("DTypeMismatch in nn::Embeddings: expected i32 or i64 ids")
  MISTAKE(nn::ParallelEmbeddings({nn::Embeddings(b, vocab = 9, key = 3)}, nn::Combine::add)({ids(b), ids(b)}))
  GIVES("InvalidArgument in nn::ParallelEmbeddings: there are 1 tables and 2 tensors of ids")
  MISTAKE(nn::LayerNorm(b, channel = 3, {.eps = 0})(x(b))) GIVES("InvalidArgument in nn::layer_norm: eps is 0")
  MISTAKE(nn::PositionEmbedding(b, key = 4, channel = 3)(token = 2, 3))
  GIVES("IndexOutOfRange in nn::PositionEmbedding: a slice of 2 from 3 is outside axis 'token'")
  MISTAKE(nn::sinusoidal_positions(b, token = 2, channel = 2))
  GIVES("InvalidExtent in nn::sinusoidal_positions: channel = 2 does not make pairs; give it a static, even extent of at least 4")
  MISTAKE(nn::rotary(b, x(b), ids(b), channel)) GIVES("InvalidExtent in nn::rotary: channel = 3 does not make pairs")
  MISTAKE(nn::rotary(b, x(b), ids(b), channel, {.base = 0})) GIVES("InvalidArgument in nn::rotary: base is 0")
  MISTAKE(nn::write_cache(b, "c", x(b), token, key = 1, 0)) GIVES("IndexOutOfRange in nn::write_cache")
  MISTAKE(nn::activation_named(b.option("kind", "")))
  GIVES("InvalidArgument in nn::activation_named: there is no activation \"b\"; name one of none, relu, gelu,")
  MISTAKE(nn::layer_list(b, "h.", make)) GIVES("InvalidOption in nn::layer_list: the weights have no scope \"h.0\";")
  MISTAKE(nn::layer_list(b, "layer_", make))
  GIVES("InvalidOption in nn::layer_list: the weights have no scope \"layer_1\", though they have \"layer_10.w\"")
  MISTAKE(b.require_option("absent", "a"); b.require_option("kind", "b"); b.require_option("scaled", "true"))
  GIVES("InvalidOption in require_option: 'scaled' is false in the config; give true, which is all that this model")
}
// clang-format on

}  // namespace
}  // namespace axle
