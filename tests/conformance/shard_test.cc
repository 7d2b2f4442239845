// Three ranks against one process: results, failures, the number of messages, and what cannot be sharded.
#include <cmath>

#include <absl/flags/declare.h>
#include <absl/flags/flag.h>
#include <gmock/gmock.h>

#include "tests/conformance/fixture.h"
#include "tests/conformance/random_program.h"
#include "tests/conformance/thread_job.h"

ABSL_DECLARE_FLAG(std::int64_t, first_seed);
ABSL_DECLARE_FLAG(std::int64_t, seeds);

namespace axle::conformance {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using Body = std::function<void(Builder)>;
using Parts = ThreadJob::Parts;

Dim rows(bool is_dynamic, i64 count = 7) {
  return {"batch", is_dynamic ? Extent::dynamic("batch", 100) : Extent(count)};
}
Dim columns() { return {"column", 5}; }

std::string message_of(const absl::Status& status) { return std::string(status.message()); }

// Embeddings, dropout, attention and a tied loss with ignored targets, trained by AdamW. `peek` gives the params.
void language_model(Builder b) {
  const Dim token = {"token", Extent::dynamic("token", 8)};
  const Dim channel = {"channel", 16};
  const Value ids = b.input("ids", DType::i32, {rows(true), token});
  const Value targets = b.input("targets", DType::i32, {token, rows(true)});
  const Value table = b.param("table", DType::f32, init::normal(), {{"vocab", 37}, channel});
  const Value mix = b.param("mix", DType::f32, init::normal(0, 0.3), {channel, {"depth", 16}});
  const Value x = nn::dropout(b, nn::embedding(table, ids, "vocab"), 0.25);
  const Value keys = rename(x, "token", "key");
  const Value h = x + nn::attention(rename(dot(x, mix, "channel"), "depth", "channel"), keys, keys, "channel", "key");
  const Value loss = nn::sparse_cross_entropy_mean(dot(h, table, "channel"), targets, "vocab", {.ignore = -100});
  b.output("loss", loss);
  b.output("norm", optim::minimize(b, loss, optim::AdamW{.rate = 0.01, .eps = 1e-3}, {.clip = 1}).gradient_norm);
  const Builder peek = b.function("peek");
  peek.output("table", table);
  peek.output("mix", mix);
}

// The first row's targets are all ignored, and some of the others'.
std::vector<Array> text(i64 count) {
  return {Array::tabulate(DType::i32, {{"batch", count}, {"token", 6}}, [](i64 i) { return i * 7 % 37; }),
          Array::tabulate(DType::i32, {{"token", 6}, {"batch", count}},
                          [&](i64 i) { return i % count == 0 || i % 5 == 0 ? -100 : i * 11 % 37; })};
}

class Shards : public OnTarget {
 protected:
  void load(const Body& body, DType precision = DType::f32) {
    const auto module = trace_module(body);
    AXLE_ASSERT_OK(module);
    Target target = GetParam();
    Target reference = targets().front();
    target.precision = reference.precision = precision;
    alone_ = Executable::build(*module, reference);
    AXLE_ASSERT_OK(alone_);
    auto job = ThreadJob::build(*module, target, "batch");
    AXLE_ASSERT_OK(job);
    job_ = *std::move(job);
  }

  void expect_as_alone(const std::vector<Array>& inputs, std::optional<Parts> parts = std::nullopt, i64 function = 0) {
    ASSERT_NE(job_, nullptr);
    const auto expected = alone_->call(inputs, function);
    const auto found = job_->call(inputs, parts, function);
    ASSERT_EQ(found.status(), expected.status());
    for (std::size_t i = 0; found.ok() && i < found->size(); ++i) {
      const Array& wanted = (*expected)[i];
      const auto allowed = [&](i64 j) { return std::isfinite(wanted[j]) ? tolerance_ * (1 + std::abs(wanted[j])) : 0; };
      EXPECT_TRUE(matches((*found)[i], wanted, allowed)) << "output " << i;
    }
  }

  // `x` has 7 rows, which are shared out evenly, unevenly, and all to one rank.
  void expect_formula(const Array& x, const std::function<Values(Builder, Value)>& formula) {
    for (const bool is_dynamic : {false, true}) {
      SCOPED_TRACE(is_dynamic ? "dynamic extent" : "static extent");
      load([&](Builder b) {
        int position = 0;
        for (const Value& y : formula(b, b.input("x", x.type.dtype, {rows(is_dynamic), columns()})))
          b.output("y" + std::to_string(position++), y);
      });
      for (const Parts parts : {Parts{3, 2, 2}, Parts{1, 0, 6}, Parts{0, 7, 0}}) expect_as_alone({x}, parts);
    }
  }

  absl::StatusOr<Executable> alone_;
  std::unique_ptr<ThreadJob> job_;
  Real tolerance_ = 2e-5;
};

TEST_P(Shards, TrainingFollowsOneProcessInThreeMessagesAStep) {
  load(language_model);
  for (const Parts parts : {Parts{3, 2, 2}, Parts{1, 0, 9}, Parts{0, 2, 0}, Parts{0, 0, 0}, Parts{1, 1, 1}}) {
    expect_as_alone(text(parts[0] + parts[1] + parts[2]), parts);
    // The bounds of the ids, the count of the targets, and the loss with all gradients, each sent once.
    ASSERT_THAT(job_->messages, testing::SizeIs(3));
    EXPECT_THAT(job_->messages.back(), AllOf(testing::Gt(37 * 16 + 16 * 16), testing::Lt(2 * 37 * 16)));
    expect_as_alone({}, std::nullopt, 1);
  }
}

TEST_P(Shards, TrainingInMixedPrecision) {
  load(language_model, DType::bf16);
  tolerance_ = 5e-3;
  expect_as_alone(text(7));
  expect_as_alone({}, std::nullopt, 1);
}

TEST_P(Shards, AFailedCheckOnOneRankFailsAllAndUpdatesNothing) {
  load(language_model);
  const auto before = job_->call({}, std::nullopt, 1);
  AXLE_ASSERT_OK(before);
  for (const int input : {0, 1}) {
    std::vector<Array> bad = text(7);
    bad[input].set(bad[input].size() - 1, 37);
    EXPECT_THAT(message_of(job_->call(bad).status()), AllOf(HasSubstr("IndexOutOfRange"), HasSubstr(" 37")));
  }
  const auto after = job_->call({}, std::nullopt, 1);
  AXLE_ASSERT_OK(after);
  for (const int i : {0, 1}) EXPECT_TRUE((*after)[i].bytes == (*before)[i].bytes);
  // The random stream and the moments have not moved either.
  expect_as_alone(text(7));
  expect_as_alone({}, std::nullopt, 1);
}

TEST_P(Shards, ReductionsAcrossTheAxis) {
  expect_formula(noise({rows(false), columns()}), [](Builder b, Value x) -> Values {
    const Value normalised = (x - mean(x, "batch")) * rsqrt(variance(x, "batch") + 0.1);
    return {mean(x),
            normalised,
            grad(sum(sin(normalised)), x),
            nn::softmax(x, "batch"),
            logsumexp(x, "batch"),
            argmax(x, "batch"),
            argmin(merge(x, "both", "column", "batch"), "both"),
            max(x > 0.9, "batch"),
            sum(cast(x * 100, DType::i8), "batch"),
            cast(sum(cast(x, DType::bf16)), DType::f32),
            scatter_add(b.full(1, DType::f32, {{"bin", 3}, columns()}), b.iota(x.dim("batch")) % 3, x, "bin")};
  });
}

TEST_P(Shards, ExtremesKeepNaNsAndTheSignOfZero) {
  Array x(DType::f32, {rows(false), columns()}, {-0.0L, 0, 1, -infinity, 0});
  x.set(4 * 5 + 2, nan);
  x.set(3 * 5 + 4, -0.0L);
  expect_formula(x, [](Builder, Value y) -> Values {
    // The last column has both zeros, of which the ranks need only pick the same.
    const auto signs = [](Value extreme) { return 1 / slice(extreme, {"column", 4}, 0); };
    return {max(y, "batch"), signs(max(y, "batch")), signs(min(y, "batch")), argmax(y, "batch"), argmin(y, "batch")};
  });
}

TEST_P(Shards, RowsKnowTheirPlaceInTheWhole) {
  expect_formula(noise({rows(false), columns()}), [](Builder b, Value x) -> Values {
    const Dim batch = x.dim("batch");
    const Value flat = merge(x, "flat", "column", "batch");
    return {x * cast<f32>(b.iota(batch) + b.extent(batch)), x + b.normal(DType::f32, {columns(), batch}),
            merge(nn::dropout(b, x, 0.5), "flat", "batch", "column"),
            split(nn::dropout(b, flat, 0.5), "flat", {columns(), batch}), mean(b.uniform(DType::f32, {batch}))};
  });
}

TEST_P(Shards, EachRowMayMeetEveryOther) {
  expect_formula(noise({rows(false), columns()}), [](Builder b, Value x) -> Values {
    const Value scores = dot(x, rename(sin(x), "batch", "other"), "column");
    const Value loss = nn::sparse_cross_entropy_mean(scores, b.iota(x.dim("batch")), "other");
    return {loss, grad(loss, x)};
  });
}

TEST_P(Shards, AScanSendsNothingUntilItsLastStep) {
  expect_formula(noise({rows(false), columns()}), [](Builder b, Value x) -> Values {
    const Dim hidden = {"hidden", 3};
    const Value w = b.param("w", DType::f32, init::normal(), {hidden, {"from", 3}});
    const Value bias = b.param("bias", DType::f32, init::normal(), {hidden});
    const Values first = {b.full(0, DType::f32, {x.dim("batch"), hidden}), b.full<f32>(2)};
    const auto [last, ys] = scan("column", first, Values{x}, [&](const Values& carry, const Values& step) {
      const Value h = nn::dropout(b, tanh(dot(rename(carry[0], "hidden", "from"), w, "from") + bias + step[0]), 0.2);
      return std::pair(Values{h, carry[1] + sum(h * h)}, Values{h, sum(h)});
    });
    const Values gradients = grad(last[1] + mean(sin(ys[0])), {w, bias, x});
    return {last[0], last[1], ys[0], ys[1], gradients[0], gradients[1], gradients[2]};
  });
  EXPECT_THAT(job_->messages, testing::SizeIs(1));
}

TEST_P(Shards, AScansStepsMayCrossTheAxis) {
  expect_formula(noise({rows(false), columns()}), [](Builder b, Value x) -> Values {
    const Value table = b.param("table", DType::f32, init::normal(), {{"entry", 3}});
    const Values first = {b.full(1, DType::f32, {x.dim("batch")}), b.full<f32>(0), b.full<f32>(0)};
    const auto [last, ys] = scan("column", first, Values{x}, [&](const Values& carry, const Values& step) {
      const Value h = sin(carry[0] * step[0] - carry[1]) + carry[2] * gather(table, cast<i32>(carry[0] > 0.2), "entry");
      return std::pair(Values{h - mean(h), max(h), sum(h * 0.1)}, Values{carry[1] * h});
    });
    return {last[0], last[1], last[2], ys[0], grad(sum(ys[0]), x)};
  });
}

TEST_P(Shards, ConvolutionAndPooling) {
  expect_formula(noise({rows(false), columns()}), [](Builder b, Value x) -> Values {
    const Value w = b.param("w", DType::f32, init::normal(), {{"tap", 3}, {"out", 4}});
    const Value y = tanh(dot(window(x, "column", {"tap", 3}, {.padding = 1}), w, "tap"));
    const Value pooled = max(window(y - mean(y, "batch", "column"), "column", {"pool", 2}, {.stride = 2}), "pool");
    const Values gradients = grad(mean(sin(pooled)), {w, x});
    return {pooled, gradients[0], gradients[1]};
  });
}

TEST_P(Shards, ALargeLossRunsInStripsOnEachRank) {
  const Body body = [](Builder b) {
    const Value x = b.input("x", DType::f32, {{"batch", Extent::dynamic("batch", 512)}, columns()});
    const Value w = b.param("w", DType::f32, init::normal(), {{"vocab", 600}, columns()});
    const Value loss = nn::sparse_cross_entropy_mean(dot(x, w, "column"), b.iota(x.dim("batch")), "vocab");
    b.output("loss", loss);
    b.output("by_w", grad(loss, w));
    b.output("by_x", grad(loss, x));
  };
  load(body);
  expect_as_alone({noise({{"batch", 150}, columns()})}, Parts{140, 0, 10});
  lower::Options options;
  options.shard = "batch";
  EXPECT_THAT(trace_module(body)->dump(lower::Stage::fused, options).value_or(""), HasSubstr("tile.strips"));
}

TEST_P(Shards, StateAlongTheAxisStaysWhole) {
  load([](Builder b) {
    const Value total = b.state("total", DType::f32, {columns(), rows(false)});
    b.update(total, total * 0.5 + b.input("x", DType::f32, {rows(false), columns()}));
    b.output("total", total);
    b.function("peek").output("total", total);
  });
  for (const Parts parts : {Parts{3, 2, 2}, Parts{0, 1, 6}}) expect_as_alone({noise({rows(false), columns()})}, parts);
  expect_as_alone({}, std::nullopt, 1);
}

// A rank with few rows splits a long sum that one with many does not.
TEST_P(Shards, WhatAllRanksComputeHasTheSameBitsOnEach) {
  const Dim depth = {"depth", 40'000};
  load([&](Builder b) {
    const Value x = b.input("x", DType::f32, {{"batch", Extent::dynamic("batch", 200'000)}});
    const Value scale = sum(exp(b.param("w", DType::f32, init::normal(), {depth})));
    b.output("y", x / (scale + 1));
    b.output("z", sum(x * x) + scale);
    b.output("scale", scale);
  });
  expect_as_alone({noise({{"batch", 200'000}})}, Parts{199'999, 0, 1});
}

TEST_P(Shards, RanksThatDisagreeAreToldSoAndGoOn) {
  load([](Builder b) {
    const Dim column = {"column", Extent::dynamic("column", 9)};
    const Value x = b.input("x", DType::f32, {rows(false), column});
    b.output("y", sum(x) * b.input("rate", DType::f32, {}) * b.param("w", DType::f32, init::constant(2), {}));
    b.function("other").output("y", b.full<f32>(1));
  });
  // The last rank calls with the arguments, and the others with good ones.
  const auto error_of = [&](i64 length, i64 width, Real rate, i64 function = 0) {
    return message_of(job_->on_all([&](int rank) {
      const bool is_odd = rank == 2;
      if (is_odd && function == 1) return job_->executable(rank).call({}, 1).status();
      const Array x = noise({{"batch", is_odd ? length : 3}, {"column", is_odd ? width : 4}});
      return job_->executable(rank).call({x, scalar(DType::f32, is_odd ? rate : 1)}).status();
    }));
  };
  EXPECT_THAT(error_of(2, 4, 1), HasSubstr("parts of axis 'batch' add up to 8, but its extent is 7"));
  EXPECT_THAT(error_of(1, 5, 1), HasSubstr("axis 'column' of input 'x' has extent 4 on rank 0 and 5 on rank 2"));
  EXPECT_THAT(error_of(1, 4, 2), HasSubstr("input 'rate' differs between ranks 0 and 2"));
  EXPECT_THAT(error_of(1, 4, 1, 1), HasSubstr("rank 0 calls 'forward', but rank 2 calls 'other'"));
  const auto without_arguments = [&](int rank) {
    const Array x = noise({{"batch", 3}, {"column", 4}});
    if (rank != 1) return job_->executable(rank).call_plainly({x, scalar(DType::f32, 1)}).status();
    return absl::UnknownError(job_->executable(rank).session().call_host(0, {}).message());
  };
  EXPECT_THAT(message_of(job_->on_all(without_arguments)), HasSubstr("(on rank 1)"));
  EXPECT_EQ(error_of(1, 4, 1), "");

  const auto with_own_weight = [&](int rank) {
    return Executable::open(job_->program(), {{"w", scalar(DType::f32, rank / 2 == 0 ? 1 : 2)}}, &job_->ranks(rank))
        .status();
  };
  EXPECT_THAT(message_of(job_->on_all(with_own_weight)), HasSubstr("weight 'w' differs between ranks 0 and 2"));
  EXPECT_THAT(message_of(Executable::open(job_->program(), {}).status()), HasSubstr("so a session needs 'ranks'"));
}

// Each program is sharded along the first axis of its inputs.
TEST_P(Shards, RandomProgramsAgreeWithTheReference) {
  const i64 first = absl::GetFlag(FLAGS_first_seed);
  const i64 count = absl::GetFlag(FLAGS_seeds) > 0  ? absl::GetFlag(FLAGS_seeds)
                    : GetParam().target == AXLE_CPU ? 60
                                                    : 20;
  i64 sharded = 0;
  for (i64 seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE("--first_seed=" + std::to_string(seed) + " --seeds=1");
    const auto program = random_program(seed);
    AXLE_ASSERT_OK(program);
    const std::vector<Array>& some_inputs = program->calls.front();
    const auto shaped = std::ranges::find_if(some_inputs, [](const Array& input) { return !input.type.dims.empty(); });
    if (shaped == some_inputs.end()) continue;
    const auto module = lower::Module::from_graph(program->graph);
    const auto bounded = lower::Module::from_graph(program->with_bounds);
    ASSERT_TRUE(module.ok() && bounded.ok());
    const auto job = ThreadJob::build(*module, GetParam(), shaped->type.dims.front().name, program->weights);
    if (message_of(job.status()).contains("CannotShard")) continue;
    AXLE_ASSERT_OK(job);
    ++sharded;
    auto reference = Executable::build(*bounded, targets().front(), program->weights);
    AXLE_ASSERT_OK(reference);
    for (const std::vector<Array>& inputs : program->calls) {
      const auto expected = reference->call_plainly(inputs);
      const auto found = (*job)->call(inputs);
      AXLE_ASSERT_OK(expected);
      AXLE_ASSERT_OK(found);
      for (std::size_t i = 0; i < found->size(); ++i) {
        const std::optional<std::size_t> bound = program->bounds[i];
        EXPECT_TRUE(matches((*found)[i], (*expected)[i], [&](i64 j) { return bound ? (*expected)[*bound][j] : 0; }))
            << "y" << i;
      }
    }
  }
  EXPECT_GE(sharded, count / 3);
}

INSTANTIATE_TEST_SUITE_P(, Shards,
                         testing::Values(Target{"cpu", AXLE_CPU, {}}, Target{"emulated", AXLE_CUDA_EMULATED, {}}),
                         testing::PrintToStringParamName());

TEST(Sharding, AnOpThatCannotBeShardedIsNamedWithItsLine) {
  using Op = std::function<Value(Builder, Value)>;
  const std::vector<std::pair<std::string, Op>> ops = {
      {"cumsum", [](Builder, Value x) { return cumsum(x, "batch"); }},
      {"cumsum", [](Builder, Value x) { return cumsum(merge(x, "flat", "batch", "column"), "flat"); }},
      {"scan",
       [](Builder b, Value x) {
         const auto add = [](const Values& total, const Values& row) {
           return std::pair(Values{total[0] + row[0]}, total);
         };
         const auto [last, ys] = scan("batch", Values{b.full(0, DType::f32, {columns()})}, Values{x}, add);
         return last[0];
       }},
      {"window", [](Builder, Value x) { return window(x, "batch", {"tap", 3}); }},
      {"top_k", [](Builder, Value x) { return top_k(x, "batch", {"best", 2}).values; }},
      {"slice", [](Builder, Value x) { return slice(x, {"batch", 2}, 1); }},
      {"gather (or at)", [](Builder, Value x) { return at(x, "batch", 1); }},
      {"concat", [](Builder, Value x) { return concat("batch", x, x); }},
      {"split", [](Builder, Value x) { return split(x, "batch", {{"outer", 2}, {"inner", 4}}); }},
      {"scatter", [](Builder b, Value x) {
         return scatter(b.full(0, DType::f32, {{"bin", 3}, columns()}), b.iota(x.dim("batch")) % 3, x, "bin");
       }}};
  lower::Options options;
  const auto error_of = [&](const Op& op) {
    const auto module =
        trace_module([&](Builder b) { b.output("y", op(b, b.input("x", DType::f32, {rows(false, 8), columns()}))); });
    return message_of(module.ok() ? module->signature(options).status() : module.status());
  };
  options.shard = "batch";
  for (const auto& [name, op] : ops)
    EXPECT_THAT(error_of(op),
                AllOf(HasSubstr("shard_test.cc:"), HasSubstr("CannotShard in " + name + ":"), HasSubstr("'batch'")));
  options.shard = "bach";
  EXPECT_THAT(error_of(ops[0].second), HasSubstr("no input has the axis 'bach'; the inputs have [batch, column]"));
}

}  // namespace
}  // namespace axle::conformance
