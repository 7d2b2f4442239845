// Optimisers, schedules and spectral norms.
#include <cmath>

#include <gmock/gmock.h>

#include "tests/conformance/session_fixture.h"

namespace axle::conformance {
namespace {

using testing::ElementsAre;

MATCHER(IsClose, "") { return std::abs(std::get<0>(arg) - std::get<1>(arg)) < 2e-6; }
auto are_close_to(const Reals& expected) { return testing::Pointwise(IsClose(), expected); }

class Training : public InSession {
 protected:
  // The gradient of w is the input. Each call gives w before the step, the steps, and the skipped calls.
  void load_linear(const std::function<optim::Progress(Builder, Value w, Value loss)>& step) {
    load([&](Builder b) {
      const Value w = b.param("w", DType::f32, init::constant(1), {{"i", 2}});
      const optim::Progress progress = step(b, w, sum(w * b.input("x", DType::f32, {{"i", 2}})));
      b.output("w", w);
      b.output("steps", progress.steps);
      b.output("skipped", progress.skipped);
    });
  }

  void load_linear(const optim::Optimiser& optimiser, const optim::Options& options = {}) {
    load_linear([&](Builder b, Value, Value loss) { return optim::minimize(b, loss, optimiser, options); });
  }

  Reals step(Real a, Real b) { return call({list(DType::f32, {a, b})}); }

  // w after the gradients [1, -2] and [3, 0.5].
  Reals after_two_steps() {
    step(1, -2);
    step(3, 0.5);
    Reals w = step(0, 0);
    w.resize(2);
    return w;
  }
};

// The values are PyTorch's.
TEST_P(Training, OptimisersTakeTheirSteps) {
  const std::vector<std::pair<optim::Optimiser, Reals>> cases = {
      {optim::SGD{.rate = 0.1}, {0.6, 1.15}},
      {optim::SGD{.rate = 0.1, .momentum = 0.9, .weight_decay = 0.5}, {0.3725, 1.1775}},
      {optim::SGD{.rate = 0.1, .momentum = 0.9, .nesterov = true}, {0.159, 1.447}},
      {optim::Adam{.rate = 0.1}, {0.8082219, 1.146947}},
      {optim::Adam{.rate = 0.1, .beta1 = 0.5, .eps = 0.1, .weight_decay = 0.5}, {0.8048209, 1.079545}},
      {optim::AdamW{.rate = 0.1}, {0.8063229, 1.144848}},
  };
  for (const auto& [optimiser, expected] : cases) {
    load_linear(optimiser);
    EXPECT_THAT(after_two_steps(), are_close_to(expected));
  }
}

TEST_P(Training, AGradientThatIsNotFiniteIsSkippedAndCounted) {
  load_linear(optim::AdamW{.rate = 0.1});
  const Reals expected = after_two_steps();
  reset();
  step(1, -2);
  const Reals before = step(nan, 1);
  EXPECT_THAT(step(1, infinity), ElementsAre(before[0], before[1], 1, 2));
  save_and_load();
  step(3, 0.5);
  EXPECT_THAT(step(0, 0), ElementsAre(expected[0], expected[1], 3, 2));
}

TEST_P(Training, ClipsTheMeanOfAccumulatedGradients) {
  load_linear(optim::SGD{.rate = 1}, {.clip = 1, .accumulate = 2});
  EXPECT_THAT(step(2, 7), ElementsAre(1, 1, 0, 0));
  EXPECT_THAT(step(nan, 0), ElementsAre(1, 1, 0, 1));
  EXPECT_THAT(step(4, 1), ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(step(0.5, 0), are_close_to({0.4, 0.2, 1, 1}));
  step(0, 0);
  EXPECT_THAT(step(0, 0), are_close_to({0.15, 0.2, 2, 1}));
}

TEST_P(Training, GroupsHaveTheirOwnRatesAndTheRestIsFrozen) {
  load([](Builder b) {
    Values w;
    for (const char* name : {"a", "b", "c", "d"}) b.output(name, w.emplace_back(b.param<f32>(name, init::constant(1))));
    const Value loss = w[0] + w[1] + w[2] + w[3];
    optim::minimize(b, loss, {{{w[0]}, optim::SGD{.rate = 0.5}}, {{w[1]}, optim::SGD{.rate = b.full<f32>(0.25)}}});
    optim::apply(b, {w[2]}, {grad(loss, w[2]) * 2}, optim::SGD{.rate = 1});
  });
  call();
  EXPECT_THAT(call(), ElementsAre(0.5, 0.75, -1, 1));
}

TEST_P(Training, FunctionsShareCountersOnlyIfTheyShareParams) {
  load([](Builder b) {
    for (const auto& [function, param] : {std::pair("first", "a"), {"other", "b"}, {"again", "a"}}) {
      const Builder f = b.function(function);
      f.output("steps", optim::minimize(f, b.param<f32>(param, init::constant(1)), optim::Adam{}).steps);
    }
  });
  EXPECT_THAT(call({}, 0), ElementsAre(1));
  EXPECT_THAT(call({}, 1), ElementsAre(1));
  EXPECT_THAT(call({}, 2), ElementsAre(2));
}

TEST_P(Training, AScheduleNeedsItsLength) {
  const auto module = trace_module([](Builder b) { b.output("rate", optim::cosine_schedule(b, {.peak = 1})); });
  EXPECT_THAT(std::string(module.status().message()), testing::HasSubstr("set it to the length of the run"));
}

TEST_P(Training, SchedulesWarmUpAndFall) {
  load([](Builder b) {
    const optim::Schedule schedule = {.peak = 2, .warmup = 2, .steps = 5, .last = 0.5};
    b.output("cosine", optim::cosine_schedule(b, schedule));
    b.output("linear", optim::linear_schedule(b, schedule));
    optim::minimize(b, b.param<f32>("w", init::constant(0)), optim::SGD{});
  });
  for (const Reals& rates :
       std::vector<Reals>{{1, 1}, {2, 2}, {2, 2}, {1.625, 1.5}, {0.875, 1}, {0.5, 0.5}, {0.5, 0.5}})
    EXPECT_THAT(call(), are_close_to(rates));
}

TEST_P(Training, SpectralNormsConverge) {
  const Array diagonal(DType::f32, {{"row", 2}, {"column", 2}}, {3, 0, 0, 1});
  load(
      [&](Builder b) {
        const Value plain = b.param("plain", DType::f32, diagonal.type.dims);
        const Value both = b.param("both", DType::f32, diagonal.type.dims);
        b.update(plain, nn::spectral_norm(b.scope("plain"), plain, "row"));
        optim::minimize(b, sum(both),
                        {{{both}, optim::SGD{.rate = 0}, optim::Constraint::bidirectional_spectral_norm}});
        b.output("plain", plain);
        b.output("both", both);
      },
      {{"plain", diagonal}, {"both", diagonal}});
  for (int i = 0; i < 12; ++i) call();
  EXPECT_THAT(call(), are_close_to({1, 0, 0, 1.0 / 3, 1.2, 0, 0, 0.4}));
}

TEST_P(Training, StatisticsOfAnyTensor) {
  expect_outputs(
      {list(DType::bf16, {1, 2, 3, 6})},
      [](Builder, const Values& x) {
        const auto [least, greatest, mean, stddev, norm] = nn::statistics(x[0]);
        return Values{least, greatest, mean, stddev, norm};
      },
      {scalar(DType::f32, 1), scalar(DType::f32, 6), scalar(DType::f32, 3), scalar(DType::f32, 1.870829),
       scalar(DType::f32, 7.071068)},
      six_decimals);
}

TEST_P(Training, AResumedRunGoesOnBitForBit) {
  load([](Builder b) {
    const Value table = b.param("table", DType::f32, init::normal(), {{"vocab", 11}, {"channel", 6}});
    const Value ids = b.input("ids", DType::i32, {{"i", up_to(9)}});
    const Value hidden = nn::dropout(b, nn::gelu(nn::embedding(table, ids, "vocab")), 0.1);
    const Value loss = nn::sparse_cross_entropy_mean(dot(hidden, table, "channel"), (ids + 1) % 11, "vocab");
    optim::minimize(b, loss, optim::AdamW{.rate = optim::cosine_schedule(b, {.peak = 0.2, .warmup = 3, .steps = 40})});
    b.output("loss", loss);
  });
  const auto run = [&](int count) {
    Reals losses;
    for (int i = 0; i < count; ++i) losses.push_back(call({list(DType::i32, {1, 5, 5, 9, 2})}).at(0));
    return losses;
  };
  const Reals start = run(7);
  const Reals rest = run(23);
  EXPECT_LT(rest.back(), start.front() / 4);
  reset();
  EXPECT_EQ(run(7), start);
  save_and_load();
  EXPECT_EQ(run(23), rest);
}

AXLE_ON_EVERY_TARGET(Training);

}  // namespace
}  // namespace axle::conformance
