// Pins speed by what holds on any machine: how many kernels a program makes, and what it stores between them.
#include <array>

#include <gtest/gtest.h>

#include "tests/lower/traced.h"

namespace axle::lower {
namespace {

using Body = std::function<void(Builder)>;

struct Structure {
  int launches;
  int kernels;
  i64 workspace_bytes;
};

Value matrix(Builder b, const char* name) { return b.input(name, DType::f32, {{"row", 4096}, {"column", 1000}}); }
Value weight(Builder b, const char* name) { return b.param(name, DType::f32, {{"column", 1000}}); }

class Structures : public testing::TestWithParam<AxleTarget> {
 protected:
  static Structure structure_of(const Body& body, i64 dynamic_extent = 0) {
    const Module module = traced(body);
    const std::string tiles = dump(module, Stage::tiles, GetParam());
    Options options;
    options.target = GetParam();
    const std::shared_ptr<const AxleProgram> program = checked(module.load(options));
    return {count(tiles, "tile.launch"), count(tiles, "tile.kernel"),
            program->variants[0].entries[0].workspace_bytes(&dynamic_extent)};
  }

  static void expect_one_kernel(const Body& body) {
    const Structure structure = structure_of(body);
    EXPECT_EQ(structure.launches, 1);
    EXPECT_EQ(structure.workspace_bytes, 0);
  }
};

Body lookup_loss(const std::function<Value(Value logits, Value targets)>& loss, const Dim& tokens) {
  return [=](Builder b) {
    const Value table = b.param("table", DType::f32, {{"vocab", 8192}, {"next", 8192}});
    const Value logits = nn::embedding(table, b.input("ids", DType::i32, {tokens}), "vocab");
    b.output("loss", loss(logits, b.input("targets", DType::i32, {tokens})));
  };
}

Value library_loss(Value logits, Value targets) { return nn::sparse_cross_entropy_mean(logits, targets, "next"); }

TEST_P(Structures, GatheredLogitsAreNeverStoredHoweverTheLossIsSpelled) {
  const std::array<std::function<Value(Value, Value)>, 6> spellings = {
      library_loss,
      [](Value x, Value t) {
        return mean(log(sum(exp(x - max(x, "next")), "next")) + max(x, "next") - gather(x, t, "next"));
      },
      [](Value x, Value t) { return mean(logsumexp(x, "next") - gather(x, t, "next")); },
      [](Value x, Value t) { return -mean(gather(nn::log_softmax(x, "next"), t, "next")); },
      [](Value x, Value t) { return -mean(log(gather(nn::softmax(x, "next"), t, "next"))); },
      [](Value x, Value t) { return library_loss(30 * tanh(x / 30), t); },
  };
  for (const auto& spelling : spellings) {
    SCOPED_TRACE(&spelling - spellings.data());
    const Body body = lookup_loss(spelling, {"token", 4096});
    const std::string nests = dump(traced(body), Stage::fused);
    // Two checks, one pass over the rows, and the mean.
    EXPECT_EQ(count(nests, "tile.nest"), 4);
    EXPECT_EQ(count(nests, "tile.axis \"next\""), 1);
    EXPECT_EQ(count(nests, "\"exp_sum\""), 1);
    EXPECT_LT(structure_of(body).workspace_bytes, 100'000);
  }
}

TEST(Structure, ACpuReducesEachDistinctRowOnceWhereThatCanPay) {
  const auto has_list = [](i64 tokens) {
    return count(dump(traced(lookup_loss(library_loss, {"token", tokens})), Stage::tiles), "distinct.") > 0;
  };
  EXPECT_TRUE(has_list(4096));
  EXPECT_FALSE(has_list(16));
}

TEST_P(Structures, TheWorkspaceFollowsTheExtentsOfTheCall) {
  const Body body = lookup_loss(library_loss, {"token", up_to(1 << 20)});
  EXPECT_LT(structure_of(body, 1000).workspace_bytes, 100'000);
  EXPECT_GE(structure_of(body, 1 << 20).workspace_bytes, 8 << 20);
}

TEST_P(Structures, SoftmaxIsOneKernel) {
  expect_one_kernel([](Builder b) { b.output("y", nn::softmax(matrix(b, "x") * 0.125, "column")); });
}

TEST_P(Structures, LayerNormIsOneKernel) {
  expect_one_kernel([](Builder b) {
    b.output("y", nn::layer_norm(nn::gelu(matrix(b, "x")), weight(b, "w"), weight(b, "b"), "column"));
  });
}

TEST_P(Structures, AResidualAndItsNormAreOneKernel) {
  expect_one_kernel([](Builder b) {
    const Value x = matrix(b, "x");
    const Value total = x + matrix(b, "y");
    b.output("total", total);
    b.output("normed", nn::rms_norm(total, weight(b, "w"), "column"));
  });
}

TEST_P(Structures, StatisticsOfOneTensorAreOneKernel) {
  expect_one_kernel([](Builder b) {
    const Value x = matrix(b, "x");
    b.output("least", min(x, "column"));
    b.output("best", argmax(x, "column"));
    b.output("spread", variance(x, "column"));
  });
}

TEST_P(Structures, ViewsCostNothing) {
  expect_one_kernel([](Builder b) {
    const Value x = rename(order(matrix(b, "x"), "column", "row"), "row", "key");
    b.output("y", broadcast(x, {{"copy", 2}}) + 1);
  });
}

TEST_P(Structures, DepthAddsNeitherCodeNorWorkspace) {
  const auto layers = [](int depth) {
    return [=](Builder b) {
      Value x = matrix(b, "x");
      for (int i = 0; i < depth; ++i) x = nn::softmax(nn::softmax(x, "row"), "column");
      b.output("y", x);
    };
  };
  const Structure shallow = structure_of(layers(6));
  const Structure deep = structure_of(layers(24));
  EXPECT_GT(deep.launches, 3 * shallow.launches);
  EXPECT_EQ(deep.kernels, shallow.kernels);
  EXPECT_EQ(deep.workspace_bytes, shallow.workspace_bytes);
}

TEST_P(Structures, ALongChainNeedsNoDeepStack) {
  const Structure structure = structure_of([](Builder b) {
    Value x = b.input("x", DType::f32, {{"i", 16}});
    for (int i = 0; i < 10'000; ++i) x = rename(rename(x * x, "i", "j"), "j", "i");
    b.output("y", x);
  });
  EXPECT_LT(structure.launches, 100);
  EXPECT_LE(structure.kernels, 3);
}

INSTANTIATE_TEST_SUITE_P(, Structures, testing::Values(AXLE_CPU, AXLE_CUDA_EMULATED),
                         [](const auto& info) { return info.param == AXLE_CPU ? "cpu" : "emulated"; });

}  // namespace
}  // namespace axle::lower
