// Scans, most of them against the same steps unrolled by a C++ loop on the reference target.
#include <cmath>
#include <ranges>
#include <set>

#include <gmock/gmock.h>

#include "tests/conformance/session_fixture.h"

namespace axle::conformance {
namespace {

using enum DType;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

using Step = std::pair<Values, Values>;
using Body = std::function<Step(const Values& carry, const Values& x)>;

// Runs a body either way.
struct Loop {
  Step operator()(const std::string& axis, Values carry, const Values& xs, const Body& body,
                  bool reverse = false) const {
    if (!is_unrolled) {
      const auto [last, ys] = scan(axis, carry, xs, body, {.reverse = reverse});
      return {last, ys};
    }
    Values ys;
    for (std::int64_t turn = 0, length = xs[0].dim(axis).size(); turn < length; ++turn) {
      Values x;
      for (const Value whole : xs) x.push_back(at(whole, axis, reverse ? length - 1 - turn : turn));
      const auto [next, y] = body(carry, x);
      for (std::size_t i = 0; i < next.size(); ++i) carry[i] = like(next[i], carry[i].type().dims);
      ys.resize(y.size());
      for (std::size_t i = 0; i < y.size(); ++i) {
        std::vector<Dim> dims = y[i].type().dims;
        dims.insert(dims.begin(), {axis, 1});
        const Value row = like(broadcast(y[i], dims[0]), dims);
        ys[i] = turn == 0 ? row : reverse ? concat(axis, row, ys[i]) : concat(axis, ys[i], row);
      }
    }
    return {carry, ys};
  }

  static Value like(Value x, const std::vector<Dim>& dims) {
    std::vector<std::string> names;
    names.reserve(dims.size());
    for (const Dim& dim : dims) names.push_back(dim.name);
    return order(x, names);
  }

  bool is_unrolled;
};

using Program = std::function<Values(Builder b, const Values& x, const Loop& loop)>;

class Scans : public InSession {
 protected:
  // The scan's axis "time" is dynamic.
  void expect_as_unrolled(const std::vector<Array>& inputs, const Program& program, Real tolerance = 2e-5) {
    const Formula unrolled = [&](Builder b, const Values& x) { return program(b, x, {.is_unrolled = true}); };
    const Formula scanned = [&](Builder b, const Values& x) { return program(b, x, {.is_unrolled = false}); };
    expect_within({{"time", 8}}, inputs, scanned, unrolled, relative_allowance(tolerance));
  }
};

Values joined(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The results, and the gradients of a loss that depends on each element of each.
Values with_gradients(const Step& results, const Values& by) {
  const Values all = joined(results.first, results.second);
  Value loss = sum(sin(all[0]));
  for (std::size_t i = 1; i < all.size(); ++i) loss += sum(sin(all[i] + i));
  return joined(all, grad(loss, by));
}

Value recurrent(Value h, Value weight) { return dot(rename(h, "hidden", "from"), weight, "from"); }

const Dim steps = {"time", 5};
const Dim batch = {"batch", 3};
const Dim hidden = {"hidden", 7};
const Dim from = {"from", 7};

TEST_P(Scans, RunEitherWayForAnyLength) {
  constexpr Axis<"i"> i;
  load([&](Builder b) {
    const auto digits = b.input<std::int32_t>("digits", i = up_to(9));
    const auto append = [](Tensor<std::int32_t> number, auto digit) { return std::pair{number * 10 + digit, number}; };
    for (const bool reverse : {false, true}) {
      const auto [number, earlier] = scan(i, b.full<std::int32_t>(7), digits, append, {.reverse = reverse});
      b.output(reverse ? "back" : "forth", number);
      b.output(reverse ? "later" : "earlier", earlier);
    }
    b.output("alone", scan(i, b.full<std::int32_t>(8), digits, append).carry);
  });
  EXPECT_THAT(call({list(i32, {})}), ElementsAre(7, 7, 8));
  EXPECT_THAT(call({list(i32, {1})}), ElementsAre(71, 7, 71, 7, 81));
  EXPECT_THAT(call({list(i32, {1, 2})}), ElementsAre(712, 7, 71, 721, 72, 7, 812));
  EXPECT_THAT(call({list(i32, {1, 2, 3})}), ElementsAre(7123, 7, 71, 712, 7321, 732, 73, 7, 8123));
}

TEST_P(Scans, NoStepLeavesTheCarryAndItsGradient) {
  const Formula product = [](Builder, const Values& x) {
    const auto [last, ys] = scan("i", x[0], x[1], [&](Value c, Value v) { return std::pair{c * v * x[2], c}; });
    return joined({last, ys}, grad(3 * last + sum(ys), x));
  };
  expect_outputs({scalar(f32, 2), list(f32, {}), scalar(f32, 5)}, product,
                 {scalar(f32, 2), list(f32, {}), scalar(f32, 3), list(f32, {}), scalar(f32, 0)});
}

TEST_P(Scans, AnyValueMayBeCarriedOrStacked) {
  const Program program = [](Builder b, const Values& x, const Loop& loop) {
    const Body body = [&](const Values& c, const Values& v) -> Step {
      const Value sums = cumsum(c[0] + v[0], "hidden");
      return {{order(sums, "hidden", "batch"), c[0], x[1], c[3]},
              {sums, sums, c[1], c[2], v[0], x[2], b.full(2, f32, {}), write(c[1], sum(c[0], "hidden"), "hidden", 1)}};
    };
    return with_gradients(loop("time", {x[1], x[1] * 2, x[1] * 3, x[2]}, {x[0] / 16}, body), x);
  };
  expect_as_unrolled({noise({batch, {"time", 2}, hidden}), noise({batch, hidden}), noise({hidden})}, program);
}

TEST_P(Scans, AnLstmHasItsGradients) {
  const Dim gate = {"gate", 4};
  const Dim rows = {"batch", 17};
  const Dim cells = {"hidden", 20};
  const Dim input = {"input", 9};
  const Program program = [](Builder, const Values& x, const Loop& loop) {
    const Body body = [&](const Values& c, const Values& v) -> Step {
      const Value gates = (dot(v[0], x[2], "input") + recurrent(c[0], x[3]) + x[4]) / 4;
      const auto part = [&](int number) { return at(gates, "gate", number); };
      const Value cell = nn::sigmoid(part(1)) * c[1] + nn::sigmoid(part(0)) * tanh(part(2));
      const Value h = nn::sigmoid(part(3)) * tanh(cell);
      return {{h, cell}, {h}};
    };
    return with_gradients(loop("time", {x[1], x[1]}, {x[0]}, body), x);
  };
  expect_as_unrolled({noise({rows, steps, input}), noise({rows, cells}), noise({gate, cells, input}),
                      noise({gate, cells, {"from", 20}}), noise({gate, cells})},
                     program);
}

TEST_P(Scans, HaveSecondGradientsInReverse) {
  const Program program = [](Builder, const Values& x, const Loop& loop) {
    const Body body = [&](const Values& c, const Values& v) -> Step {
      return {{tanh(recurrent(c[0], x[2]) * v[0])}, {sum(c[0] * v[0], "batch")}};
    };
    const Values first = with_gradients(loop("time", {x[1]}, {x[0]}, body, /*reverse=*/true), x);
    return grad(sum(first[2] * first[2]) + sum(sin(first[3])) + sum(sin(first[4])), x);
  };
  expect_as_unrolled({noise({{"time", 3}, hidden}), noise({batch, hidden}), noise({hidden, from})}, program, 1e-4);
}

TEST_P(Scans, NestOverStackedWeights) {
  const Program program = [](Builder, const Values& x, const Loop& loop) {
    const Body layer = [&](const Values& sequence, const Values& weight) -> Step {
      const Body step = [&](const Values& c, const Values& v) -> Step {
        const Value h = tanh(recurrent(c[0], weight[0]) / 2 + v[0]);
        return {{h}, {h}};
      };
      const auto [last, all] = loop("time", {x[1]}, sequence, step);
      return {all, {last[0], all[0]}};
    };
    return with_gradients(loop("layer", {x[0]}, {x[2]}, layer), x);
  };
  expect_as_unrolled({noise({{"time", 3}, hidden}), noise({hidden}), noise({{"layer", 2}, hidden, from})}, program);
}

TEST_P(Scans, AStepMayAttendAlongTheScannedAxisAndLookUpWhatItChose) {
  const Program program = [](Builder, const Values& x, const Loop& loop) {
    const Body body = [&](const Values& c, const Values& v) -> Step {
      const Value mixed = nn::attention(c[0] + gather(x[1], v[0], "word"), x[0], x[0], "hidden", "time");
      const Value chosen = argmax(dot(mixed, x[1], "hidden"), "word");
      return {{mixed + gather(x[1], chosen, "word")}, {mixed}};
    };
    return with_gradients(loop("time", {mean(x[0], "time")}, {x[2]}, body), {x[0], x[1]});
  };
  expect_as_unrolled(
      {noise({batch, steps, hidden}), noise({{"word", 11}, hidden}), Array(i32, {steps, batch}, {3, 10, 0, 3})},
      program);
}

TEST_P(Scans, AStepMayTakeAGradient) {
  const Program program = [](Builder, const Values& x, const Loop& loop) {
    const Value scale = exp(x[2]);
    const Body body = [&](const Values& c, const Values& v) -> Step {
      const Value error = dot(v[0], c[0], "hidden") * scale - 1;
      const Value loss = mean(error * error);
      // Unrolled, a grad by anything but the carry would pass through the earlier steps.
      return {{c[0] - grad(loss, c[0]) / 8}, {loss, grad(sum(sin(v[0] * scale)), x[2])}};
    };
    return with_gradients(loop("time", {x[1]}, {x[0]}, body), x);
  };
  expect_as_unrolled({noise({{"time", 3}, batch, hidden}), noise({hidden}), scalar(f32, -0.5)}, program, 1e-4);
}

TEST_P(Scans, ACarryThatNoLossNeedsGivesNoNan) {
  const Formula program = [](Builder, const Values& x) {
    const auto body = [](const auto& c, Value v) { return std::pair{std::pair{c.first + v, sqrt(c.second * v)}, v}; };
    const auto [total, root] = scan("i", std::pair{x[0], x[0]}, x[1], body).carry;
    return Values{root, grad(total, x[1])};
  };
  expect_outputs({scalar(f32, 0), list(f32, {0, 3})}, program, {scalar(f32, 0), list(f32, {1, 1})});
}

TEST_P(Scans, NarrowGradientsAddUpInF32) {
  const Formula program = [](Builder, const Values& x) {
    const Value last = scan("i", x[0] * 0, x[1], [&](Value c, Value v) { return std::pair{c + x[0] * v, c}; }).carry;
    return Values{grad(last, x[0])};
  };
  expect_outputs({scalar(bf16, 0), Array(bf16, {{"i", 300}}, {1})}, program, {scalar(bf16, 300)});
}

TEST_P(Scans, AFailedStepLeavesStateAsItWas) {
  load([](Builder b) {
    const Value place = b.state("place", i32, {});
    const Value trail = b.state("trail", i32, {{"i", 3}});
    const Value table = b.constant<std::int32_t>({1, 2, 3, 4}, Dim{"entry", 4});
    const auto [last, places] = scan("i", place, b.input("jumps", i32, {{"i", 3}}), [&](Value c, Value jump) {
      const Value next = at(table, "entry", c + jump);
      return std::pair{next, next + sum(trail)};
    });
    b.update(place, last);
    b.update(trail, places);
    b.output("old", trail + 100 * place);
  });
  EXPECT_THAT(call({list(i32, {0, 1, -3})}), ElementsAre(0, 0, 0));
  EXPECT_THAT(error_of({list(i32, {0, 7, 50})}),
              AllOf(HasSubstr("IndexOutOfRange"), HasSubstr("'entry'"), HasSubstr(" 9")));
  EXPECT_THAT(call({list(i32, {0, 0, 0})}), ElementsAre(101, 103, 101));
  EXPECT_THAT(call({list(i32, {-1, -1, -1})}), ElementsAre(407, 408, 409));
}

TEST_P(Scans, EachStepDrawsAnewAndItsGradientSeesTheSame) {
  load([](Builder b) {
    const Value xs = b.input("xs", f32, {{"i", 6}});
    const auto [total, draws] = scan("i", b.full(0, f32, {}), xs, [&](Value c, Value x) {
      const Value draw = b.uniform<float>();
      return std::pair{c + draw * x, draw};
    });
    b.output("draws", draws);
    b.output("difference", sum(abs(grad(total, xs) - draws)));
  });
  std::set<Real> seen;
  for (int i = 0; i < 2; ++i) {
    const Reals found = call({Array(f32, {{"i", 6}}, {1})});
    ASSERT_EQ(found.size(), 7);
    EXPECT_EQ(found.back(), 0);
    seen.insert(found.begin(), found.end() - 1);
  }
  EXPECT_EQ(seen.size(), 12);
}

TEST_P(Scans, TakeEveryPrecision) {
  const Dim rows = {"batch", 17};
  const Dim cells = {"hidden", 64};
  const Weights weights = {{"weight", noise({cells, {"from", 64}})}};
  const std::vector<Array> inputs = {noise({{"time", 3}, rows, cells})};
  const auto run = [&](Target target, DType precision, bool is_unrolled) -> absl::StatusOr<std::vector<Array>> {
    target.precision = precision;
    const auto module = trace_module([&](Builder b) {
      const Value weight = b.param("weight", f32, weights.at("weight").type.dims);
      const Value xs = b.input("xs", f32, inputs[0].type.dims);
      const Body body = [&](const Values& c, const Values& x) -> Step {
        return {{floor(recurrent(c[0], weight) / 4 + recurrent(x[0], weight) + 1.0 / 3) / 8}, c};
      };
      b.output("ys", Loop{is_unrolled}("time", {at(xs, "time", 0)}, {xs}, body).second[0]);
    });
    auto executable = module.ok() ? Executable::build(*module, target, weights) : module.status();
    return executable.ok() ? executable->call(inputs) : executable.status();
  };
  for (const DType precision : {bf16, i8}) {
    const auto found = run(GetParam(), precision, false);
    const auto expected = run(targets().front(), precision, true);
    AXLE_ASSERT_OK(found);
    AXLE_ASSERT_OK(expected);
    EXPECT_TRUE(matches(found->front(), expected->front(), [](std::int64_t) { return 0; })) << name_of(precision);
  }
}

// A loop is the same for all CPU variants.
std::vector<Target> one_of_each_kind() {
  std::vector<Target> some = targets();
  std::erase_if(some, [](const Target& target) { return !target.cpu_variants.empty(); });
  return some;
}

INSTANTIATE_TEST_SUITE_P(, Scans, testing::ValuesIn(one_of_each_kind()), testing::PrintToStringParamName());

}  // namespace
}  // namespace axle::conformance
