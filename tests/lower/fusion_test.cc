// Pins what is fused with dots, and that splits, merges and slices cost no kernel, no workspace and no gather.
#include <source_location>

#include <gtest/gtest.h>

#include "tests/lower/traced.h"

namespace axle::lower {
namespace {

// x is [token, channel = 192], and w is [channel = 192, out = 192].
void expect_plain_kernels(int kernels, int temporaries, const std::function<Value(Value x, Value w)>& formula,
                          std::source_location line = std::source_location::current()) {
  const testing::ScopedTrace trace(line.file_name(), static_cast<int>(line.line()), "the formula");
  for (const Extent& tokens : {Extent(300), up_to(300)}) {
    const Module module = traced([&](Builder b) {
      const Value x = b.input("x", DType::f32, {{"token", tokens}, {"channel", 192}});
      b.output("y", formula(x, b.param("w", DType::f32, {{"channel", 192}, {"out", 192}})));
    });
    const std::string nests = dump(module, Stage::fused);
    EXPECT_EQ(count(nests, "tile.nest"), kernels) << nests;
    EXPECT_EQ(count(nests, "tile.temporary"), temporaries) << nests;
    // A packed weight takes a panel's number and a place in it.
    EXPECT_LE(count(nests, "-> i64"), 2 * count(nests, "\"dot\"")) << "an index is computed in " << nests;
    EXPECT_EQ(count(dump(module, Stage::llvm), "@llvm.masked.gather"), 0);
  }
}

Value heads_of(const Value& x, const char* axis = "channel") { return split(x, axis, {{"head", 3}, {"depth", 64}}); }
Value channels_of(const Value& x) { return merge(x, "channel", "head", "depth"); }

TEST(Fusion, ChainsOfViewsAreOneKernel) {
  expect_plain_kernels(1, 0, [](Value x, Value) { return order(heads_of(x), "head", "token", "depth"); });
  expect_plain_kernels(1, 0, [](Value x, Value) { return merge(heads_of(x), "channel", "depth", "head"); });
  expect_plain_kernels(1, 0, [](Value x, Value) { return exp(at(heads_of(x), "head", 2)); });
  expect_plain_kernels(
      1, 0, [](Value x, Value) { return nn::swish(slice(x, {"channel", 96}, 0)) * slice(x, {"channel", 96}, 96); });
  expect_plain_kernels(1, 0, [](Value x, Value w) {
    return slice(channels_of(heads_of(x) * at(at(heads_of(w, "out"), "channel", 7), "head", 1)), {"channel", 128}, 64);
  });
  expect_plain_kernels(1, 0, [](Value x, Value) {
    const Value rows = merge(heads_of(x), "row", "token", "head");
    return split(nn::softmax(rows, "depth"), "row", {x.dim("token"), {"head", 3}});
  });
}

TEST(Fusion, ReductionsFuseThroughViews) {
  expect_plain_kernels(1, 0, [](Value x, Value) { return channels_of(nn::softmax(heads_of(x), "depth")) + x; });
  expect_plain_kernels(1, 0, [](Value x, Value) { return heads_of(nn::softmax(x, "channel")); });
  expect_plain_kernels(1, 0, [](Value x, Value w) { return tanh(heads_of(dot(x, w, "channel"), "out")); });
  expect_plain_kernels(1, 0, [](Value x, Value w) { return dot(channels_of(-heads_of(x)), w, "channel"); });
  expect_plain_kernels(2, 1, [](Value x, Value w) {
    const Value both = dot(x, w, "channel");
    return slice(both, {"out", 96}, 0) * slice(both, {"out", 96}, 96);
  });
}

TEST(Fusion, ADotTakesItsProducersAndItsEpilogueButNoOtherReduction) {
  expect_plain_kernels(1, 0, [](Value x, Value w) { return nn::gelu(dot(x * x, w * 2, "channel") + 1); });
  expect_plain_kernels(2, 1, [](Value x, Value w) { return dot(nn::gelu(dot(x, w, "channel")), w, "out") + x; });
  expect_plain_kernels(2, 1, [](Value x, Value w) { return nn::softmax(dot(x, w, "channel"), "out"); });
  expect_plain_kernels(2, 1, [](Value x, Value w) { return dot(x, w, "channel") * dot(x, -w, "channel"); });
}

TEST(Fusion, ALongChainOfShufflesNeedsNoDeepStack) {
  const Module module = traced([](Builder b) {
    Value x = b.input("x", DType::f32, {{"i", 35}});
    for (int i = 0; i < 5000; ++i) x = merge(split(x, "i", {{"a", 5}, {"b", 7}}), "i", "b", "a");
    b.output("y", x);
  });
  EXPECT_LT(count(dump(module, Stage::fused), "tile.nest"), 200);
}

}  // namespace
}  // namespace axle::lower
