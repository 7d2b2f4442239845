// Pins speed by what holds on any machine: how many kernels a program makes, and what it stores between them.
#include <array>
#include <limits>
#include <regex>

#include <gtest/gtest.h>

#include "lower/outline/outline.h"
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

TEST(GpuLatency, ANormAndALayerOnOneTokenTakeAKernelEach) {
  const Module module = traced([](Builder b) {
    const Value x = b.input("x", DType::f32, {{"token", 1}, {"channel", 768}});
    const Value centred = x - mean(x, "channel");
    const Value normal =
        centred * rsqrt(mean(centred * centred, "channel")) * b.param("gain", DType::f32, {x.dim("channel")});
    const Value w = b.param("w", DType::f32, {{"in", 768}, {"channel", 768}});
    b.output("y", dot(rename(normal, "channel", "in"), w, "in") + normal);
  });
  Options options;
  options.target = AXLE_CUDA_EMULATED;
  options.precision = DType::bf16;
  EXPECT_EQ(count(checked(module.dump(Stage::tiles, options)), "tile.launch"), 2);
}

TEST(CpuLanes, ADepthwiseFilterIsTransposedOnce) {
  const Module module = traced([](Builder b) {
    const Value x = b.input("x", DType::f32, {{"token", 1000}, {"channel", 96}});
    const Value filter = b.param("filter", DType::f32, {{"channel", 96}, {"tap", 3}});
    b.output("y", dot(window(x, "token", {"tap", 3}), filter, "tap"));
  });
  const std::string tiles = dump(module, Stage::tiles);
  EXPECT_EQ(count(tiles, "tile.launch"), 2);
  EXPECT_EQ(count(tiles.substr(tiles.rfind("tile.kernel")), "along \"tap"), 0);
}

TEST(CpuLanes, ALargeOperandIsNotTransposedForEachRow) {
  const Module module = traced([](Builder b) {
    const Value points = b.input("points", DType::f32, {{"point", 20'000}, {"depth", 128}});
    const Value queries = b.input("queries", DType::f32, {{"query", 256}, {"depth", 128}});
    b.output("y", sum(abs(broadcast(queries, points.dim("point")) - points), "depth"));
  });
  const std::string tiles = dump(module, Stage::tiles);
  EXPECT_FALSE(std::regex_search(tiles, std::regex(R"(point\.r = \d+ lanes)")));
}

TEST(CpuLanes, AThinDotIsScheduledForFewRows) {
  const Module module = traced([](Builder b) {
    const Value x = b.input("x", DType::f32, {{"batch", Extent::dynamic("batch", 256)}, {"depth", 256}});
    b.output("y", dot(x, b.input("w", DType::f32, {{"out", 1024}, {"depth", 256}}), "depth"));
  });
  EXPECT_TRUE(std::regex_search(dump(module, Stage::tiles), std::regex(R"(multiply_add.*depth\.r = \d+ lanes)")));
}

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

TEST_P(Structures, AnMlpIsTwoKernelsThatStoreOnlyTheHiddenLayer) {
  const Structure structure = structure_of([](Builder b) {
    const Value x = matrix(b, "x");
    const Value up = b.param("up", DType::f32, {{"hidden", 2048}, {"column", 1000}});
    const Value down = b.param("down", DType::f32, {{"column", 1000}, {"hidden", 2048}});
    const Value hidden = nn::gelu(dot(x, up, "column") + b.param("bias", DType::f32, {{"hidden", 2048}}));
    b.output("y", x + dot(hidden, down, "hidden") + weight(b, "shift"));
  });
  EXPECT_EQ(structure.launches, 2);
  EXPECT_EQ(structure.workspace_bytes, 4096 * 2048 * 4);
}

// Twelve heads in three groups, 2,048 tokens.
Body attention(const std::function<Value(Value q, Value k, Value v, Value mask)>& formula) {
  return [=](Builder b) {
    const Dim token{"token", 2048};
    const Dim key{"key", 2048};
    const Value q = b.input("q", DType::f32, {token, {"head", 4}, {"group", 3}, {"depth", 64}});
    const Value k = b.input("k", DType::f32, {{"head", 4}, key, {"depth", 64}});
    const Value v = b.input("v", DType::f32, {{"head", 4}, key, {"depth", 64}});
    b.output("y", formula(q, k, v, broadcast(b.iota(token), key) >= b.iota(key)));
  };
}

TEST_P(Structures, AttentionNeverStoresItsScoresHoweverItIsSpelled) {
  static constexpr double hidden = -std::numeric_limits<double>::infinity();
  const std::array<std::function<Value(Value, Value, Value, Value)>, 3> spellings = {
      [](Value q, Value k, Value v, Value mask) { return nn::attention(q, k, v, "depth", "key", mask); },
      [](Value q, Value k, Value v, Value mask) {
        return dot(nn::softmax(where(mask, 50 * tanh(dot(q, k, "depth") / 50), hidden), "key"), v, "key");
      },
      [](Value q, Value k, Value v, Value mask) {
        const Value scores = dot(k, q, "depth") + where(mask, 0.0, hidden);
        const Value terms = exp(scores - max(scores, "key"));
        return dot(v, terms, "key") / sum(terms, "key");
      },
  };
  for (const auto& spelling : spellings) {
    SCOPED_TRACE(&spelling - spellings.data());
    const Body body = attention(spelling);
    EXPECT_EQ(count(dump(traced(body), Stage::fused), "tile.nest"), 1);
    // A CPU packs the queries.
    EXPECT_LE(structure_of(body).workspace_bytes, 2048 * 12 * 64 * 4);
    // The loop over keys ends at the greatest index that a query of the tile sees.
    EXPECT_TRUE(
        std::regex_search(dump(traced(body), Stage::tiles, GetParam()), std::regex("tile.reduce maximum .* -> i64")));
  }
}

TEST(Structure, AttentionCountsTwoProductsAndOneExponentialForEachScore) {
  const Module module = traced([](Builder b) {
    const auto input = [&](const char* name, const char* rows) {
      return b.input(name, DType::f32, {{rows, 512}, {"depth", 64}});
    };
    b.output("y", nn::attention(input("q", "query"), input("k", "key"), input("v", "key"), "depth", "key"));
  });
  const outline::Outline outline = checked(module.outline({Stage::tiles}, {}));
  i64 operations = 0;
  for (const outline::Step& step : outline.functions.at(0).steps) operations += step.operations.bound();
  EXPECT_GT(operations, 512 * 512 * 4 * 64);
  EXPECT_LT(operations, 512 * 512 * 5 * 64);
}

TEST(Structure, AConvolutionHasTheLineOfItsDotAndCountsItsInputOnce) {
  const unsigned line = __LINE__ + 3;
  const Module module = traced([](Builder b) {
    const Value taps = window(b.input("x", DType::f32, {{"time", 100'000}}), "time", Dim{"tap", 9});
    const Value y = dot(taps, b.input("filter", DType::f32, {{"tap", 9}}), "tap");
    b.output("y", tanh(y));
  });
  const outline::Step step = checked(module.outline({Stage::tiles}, {})).functions.at(0).steps.at(0);
  EXPECT_EQ(step.place.line, line);
  EXPECT_EQ(step.bytes.bound(), 4 * (100'000 + 9 + 99'992));
}

TEST_P(Structures, ALinearLayersLogitsAreNeverStoredWhole) {
  for (const double smoothing : {0.0, 0.1}) {
    const Structure structure = structure_of([=](Builder b) {
      const Value x = matrix(b, "x");
      const Value logits = dot(x, b.param("w", DType::f32, {{"vocab", 50257}, {"column", 1000}}), "column");
      const Value targets = b.input("targets", DType::i32, {x.dim("row")});
      b.output("loss", nn::sparse_cross_entropy_mean(logits, targets, "vocab", {.smoothing = smoothing}));
    });
    // Room for x, packed, and a few numbers for each row. A GPU's chains are not so deep, and it stores a strip.
    EXPECT_LT(structure.workspace_bytes, GetParam() == AXLE_CPU ? 4096 * 1100 * 4 : 4096 / 3 * 50257 * 4) << smoothing;
  }
}

TEST_P(Structures, AttentionsGradientsNeedWorkspaceLinearInTokens) {
  const Body body = [](Builder b) {
    const std::vector<Dim> dims = {{"head", 12}, {"token", up_to(8192)}, {"depth", 64}};
    const std::vector<Value> x = {b.input("q", DType::f32, dims), b.input("k", DType::f32, dims),
                                  b.input("v", DType::f32, dims)};
    const Dim keys = {"key", x[0].dim("token").extent};
    const Value y = nn::attention(x[0], rename(x[1], "token", "key"), rename(x[2], "token", "key"), "depth", "key",
                                  broadcast(b.iota(dims[1]), {keys}) >= b.iota(keys));
    int number = 0;
    for (const Value gradient : grad(sum(y * y), x)) b.output("d" + std::to_string(number++), gradient);
  };
  EXPECT_LE(structure_of(body, 8192).workspace_bytes, 4 * structure_of(body, 2048).workspace_bytes);
}

TEST_P(Structures, ALinearLayersLossAndGradientsTakeThreeDotsAndAStripOfLogits) {
  const Body body = [](Builder b) {
    const Value x = b.input("x", DType::f32, {{"batch", 16}, {"token", 64}, {"channel", 256}});
    const Value w = b.param("w", DType::f32, {{"vocab", 50304}, {"channel", 256}});
    const Value logits = dot(x, w, "channel");
    const Value targets = b.input("targets", DType::i32, {{"batch", 16}, {"token", 64}});
    const Value loss = mean(log(sum(exp(logits - max(logits, "vocab")), "vocab")) + max(logits, "vocab") -
                            gather(logits, targets, "vocab"));
    b.output("loss", loss);
    b.output("dx", grad(loss, x));
    b.output("dw", grad(loss, w));
  };
  // The fourth gives only the targets' logits.
  EXPECT_EQ(count(dump(traced(body), Stage::fused), "tile.fold \"dot\""), 4);
  EXPECT_LT(structure_of(body).workspace_bytes, 1024 * 50304 * 4 / 4);
}

TEST_P(Structures, AdamUpdatesAParamAndItsMomentsInPlaceInOneKernel) {
  const Body body = [](Builder b) {
    const Value w = b.param("w", DType::f32, {{"row", 4096}, {"column", 1000}});
    optim::apply(b, {w}, {matrix(b, "gradient")}, optim::AdamW{});
  };
  EXPECT_LT(structure_of(body).workspace_bytes, 1 << 16);
  EXPECT_EQ(count(dump(traced(body), Stage::fused), "<4096000>"), 1);
}

TEST_P(Structures, ViewsCostNothing) {
  expect_one_kernel([](Builder b) {
    const Value x = rename(order(matrix(b, "x"), "column", "row"), "row", "key");
    b.output("y", broadcast(x, {{"copy", 2}}) + 1);
  });
}

TEST_P(Structures, ConvolutionsAndTheirGradientsStoreNoPatches) {
  constexpr i64 image_bytes = i64{40} * 40 * 24 * sizeof(f32);
  for (const WindowOptions& options : {WindowOptions{}, {.stride = 2, .padding = 3}}) {
    for (const bool trains : {false, true}) {
      const Structure structure = structure_of([&](Builder b) {
        const Value x = b.input("x", DType::f32, {{"in", 24}, {"h", 40}, {"w", 40}});
        const Value w = b.input("w", DType::f32, {{"out", 24}, {"in", 24}, {"r", 7}, {"c", 7}});
        const Value patches = window(window(exp(x), "h", {"r", 7}, options), "w", {"c", 7}, options);
        const Value y = dot(patches, w, "in", "r", "c");
        b.output("y", y);
        if (!trains) return;
        const auto [by_x, by_w] = grad(sum(y * y), x, w);
        b.output("by_x", by_x);
        b.output("by_w", by_w);
      });
      // The patches are 35 and 12 times the size of the image.
      EXPECT_LT(structure.workspace_bytes, (trains ? 8 : 4) * image_bytes);
    }
  }
  expect_one_kernel([](Builder b) { b.output("y", max(window(matrix(b, "x"), "row", {"tap", 3}), "tap")); });
}

TEST_P(Structures, CumsumAndScatterFuseTheirOperands) {
  expect_one_kernel([](Builder b) { b.output("y", cumsum(exp(matrix(b, "x")), "column")); });
  const Structure scattered = structure_of([](Builder b) {
    const Value x = matrix(b, "x");
    const Value zeros = b.full(0, DType::f32, {{"vocab", 5000}, {"column", 1000}});
    b.output("y", scatter_add(zeros, b.iota(x.dim("row")), x * 2, "vocab"));
  });
  EXPECT_EQ(scattered.launches, 2);
  EXPECT_EQ(scattered.workspace_bytes, 0);
}

TEST_P(Structures, TopKNeedsNoCheckAndNoMoreCodeForALargerK) {
  const auto tiles = [](i64 k) {
    const auto body = [=](Builder b) {
      b.output("y", gather(weight(b, "w"), top_k(matrix(b, "x"), "column", {"best", k}).indices, "column"));
    };
    return dump(traced(body), Stage::tiles, GetParam());
  };
  const std::string few = tiles(100);
  EXPECT_EQ(count(few, "tile.launch"), 3);
  EXPECT_LT(count(tiles(900), "\n"), count(few, "\n") * 5 / 4);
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

Body recurrence(i64 length) {
  return [=](Builder b) {
    const Value xs = b.input("xs", DType::f32, {{"time", length}, {"batch", 16}, {"in", 32}});
    const Value from_input = b.param("from_input", DType::f32, {{"out", 32}, {"in", 32}});
    const Value from_state = b.param("from_state", DType::f32, {{"out", 32}, {"in", 32}});
    const auto step = [&](Value h, Value x) {
      const Value next = rename(tanh(dot(x, from_input, "in") + dot(h, from_state, "in")), "out", "in");
      return std::pair{next, std::tuple{}};
    };
    const Value loss = sum(scan("time", at(xs, "time", 0), xs, step).carry);
    b.output("loss", loss);
    optim::minimize(b, loss, optim::SGD{});
  };
}

// What each scan of the stage `tiles` launches in a step.
std::vector<int> launches_in_scans(const std::string& tiles) {
  std::vector<int> counts;
  for (std::size_t at = tiles.find("tile.scan"); at != std::string::npos; at = tiles.find("tile.scan", at + 1))
    counts.push_back(count(tiles.substr(at, tiles.find("\n    }", at) - at), "tile.launch"));
  return counts;
}

TEST_P(Structures, AScanKeepsOnlyWhatWaitsForItsCarry) {
  const Module module = traced(recurrence(1'000'000));
  const std::string text = dump(module, Stage::axle, GetParam());
  EXPECT_EQ(dump(checked(Module::parse(text, "model.mlir")), Stage::axle, GetParam()), text);
  // A dot with its epilogue forward; the slope and a dot backward.
  EXPECT_EQ(launches_in_scans(dump(module, Stage::tiles, GetParam())), (std::vector{1, 2}));
}

TEST_P(Structures, ChecksShareTheirKernel) {
  const auto follow = [](int links) {
    return structure_of([=](Builder b) {
      const Value next = b.input("next", DType::i32, {{"i", 16}});
      Value at = next;
      for (int i = 0; i < links; ++i) at = gather(next, at, "i");
      b.output("at", at);
    });
  };
  EXPECT_EQ(follow(40).kernels, follow(10).kernels);
}

// Each layer's activations lie elsewhere in the workspace, at a place that depends on the batch.
TEST_P(Structures, TrainedLayersShareTheCodeThatLaunchesThem) {
  const auto functions = [](int layers) {
    const Module module = traced([=](Builder b) {
      Value x = b.input("x", DType::f32, {{"batch", Extent::dynamic("batch", 8)}, {"i", 64}});
      for (int i = 0; i < layers; ++i)
        x = tanh(rename(dot(x, b.param("w" + std::to_string(i), DType::f32, {{"i", 64}, {"j", 64}}), "i"), "j", "i"));
      optim::minimize(b, sum(x), optim::SGD{});
    });
    return count(dump(module, Stage::kernels, GetParam()), "func.func");
  };
  EXPECT_LT(functions(24), functions(8) + 16);
}

// The narrow layers come first, and must not take places that the wide ones then outgrow.
TEST_P(Structures, SmallTemporariesFillTheTimeBetweenLargeOnes) {
  const Structure structure = structure_of([](Builder b) {
    Value x = b.input("x", DType::f32, {{"row", 512}, {"i", 64}});
    int layer = 0;
    for (const i64 width : {64, 64, 1024, 64, 64, 1024, 64, 1024, 64}) {
      const Value w = b.param("w" + std::to_string(layer++), DType::f32, {x.dim("i"), {"j", width}});
      x = rename(tanh(dot(x, w, "i")), "j", "i");
    }
    b.output("y", x);
  });
  EXPECT_LT(structure.workspace_bytes, 512 * 1024 * 4 * 3 / 2);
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
