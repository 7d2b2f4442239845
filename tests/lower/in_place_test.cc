// Pins which updates are made in place, by the nests and the temporaries that they leave.
#include <gmock/gmock.h>

#include "tests/lower/traced.h"

namespace axle::lower {
namespace {

constexpr Axis<"head"> head;
constexpr Axis<"key"> key;
constexpr Axis<"token"> token;
constexpr Axis<"depth"> depth;

struct Plan {
  int nests;
  int temporaries;

  bool operator==(const Plan&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Plan& plan) {
    return out << plan.nests << " nests and " << plan.temporaries << " temporaries";
  }
};

Plan plan_of(const std::function<void(Builder)>& body) {
  const std::string text = dump(traced(body), Stage::fused);
  return {count(text, "tile.nest"), count(text, "tile.temporary")};
}

TEST(InPlace, ElementwiseUpdatesShareOneNest) {
  const auto momentum = [](Builder b) {
    const auto weight = b.param<f32>("weight", key = 4096);
    const auto moment = b.state_like("moment", weight);
    const auto next = 0.9 * moment + b.input<f32>("gradient", key = 4096);
    b.update(moment, next);
    b.update(weight, weight - 0.1 * next);
  };
  EXPECT_EQ(plan_of(momentum), (Plan{1, 0}));
}

TEST(InPlace, WritesIntoCachesCopyNothing) {
  const auto layers = [](Builder b) {
    const auto position = b.state<i32>("position");
    auto x = b.input<f32>("x", head = 8, depth = 64);
    for (const char* name : {"first", "second"}) {
      const auto cache = b.state<f32>(name, head = 8, key = 4096, depth = 64);
      const auto written = write(write(cache, 2 * x, key, position), x, key, 0);
      b.update(cache, written);
      if (name[0] == 'f') b.output("y", sum(written, key));
    }
    b.update(position, position + 1);
  };
  // One check, four parts, the sum and the position.
  EXPECT_EQ(plan_of(layers), (Plan{7, 0}));
}

TEST(InPlace, APartThatReadsTheCacheIsAllThatIsStaged) {
  const auto body = [](Builder b) {
    const auto cache = b.state<f32>("cache", key = 4096, depth = 64);
    b.update(cache, write(cache, max(cache, key), key, 7));
  };
  EXPECT_EQ(plan_of(body), (Plan{2, 1}));
  EXPECT_THAT(dump(traced(body), Stage::fused), testing::HasSubstr("tile.temporary<64>"));
}

TEST(InPlace, AppendingCopiesNothing) {
  const auto body = [](Builder b) {
    const auto cache = b.state<f32>("cache", head = 8, key = up_to(4096), depth = 64);
    const auto fresh = b.input<f32>("fresh", token = up_to(16), head = 8, depth = 64);
    const Tensor<f32, "head", "key", "depth"> longer = concat(key, cache, rename(tanh(fresh), token, key));
    b.update(cache, longer);
    b.output("y", sum(longer, key));
  };
  // The part, the sum and the new extent.
  EXPECT_EQ(plan_of(body), (Plan{3, 0}));
}

TEST(InPlace, AScatterIntoStateCopiesNothing) {
  const auto body = [](Builder b) {
    const auto counts = b.state<i32>("counts", key = 4096);
    b.update(counts, scatter_add(counts, b.input<i32>("ids", token = 16), b.full<i32>(1, token = 16), key));
  };
  EXPECT_EQ(plan_of(body), (Plan{2, 0}));
}

TEST(InPlace, PartsAreComputedInTheResult) {
  const auto body = [](Builder b) {
    const auto x = b.input<f32>("x", head = 8, key = up_to(100));
    b.output("y", concat(key, exp(x), 2 * x));
  };
  EXPECT_EQ(plan_of(body), (Plan{2, 0}));
}

TEST(InPlace, ACycleCostsOneCopy) {
  const auto swap = [](Builder b) {
    const auto left = b.state<f32>("left", key = 4096);
    const auto right = b.state_like("right", left);
    b.update(left, right);
    b.update(right, left);
  };
  EXPECT_EQ(plan_of(swap), (Plan{3, 1}));
}

TEST(StateExtents, MustStayDefined) {
  const auto error_of = [](const std::function<void(Builder, Value)>& body) {
    const auto graph = trace("model", [&](Builder b) { body(b, b.state<f32>("cache", key = up_to(8))); });
    return std::string(Module::from_graph(checked(graph)).status().message());
  };
  EXPECT_THAT(
      error_of([](Builder b, Value cache) {
        b.state_like("other", cache);
        b.update(cache, b.full<f32>(0, key = 2));
      }),
      testing::HasSubstr("ShapeMismatch in update: 'cache' gets key = 2, but shares up_to(key, 8) with 'other'"));
  EXPECT_THAT(
      error_of([](Builder b, Value cache) { b.update(cache, concat(key, cache, b.input<f32>("x", key = up_to(8)))); }),
      testing::HasSubstr("with an input; give the input's axis another name or bound"));
}

}  // namespace
}  // namespace axle::lower
