// Calls that must fail, say why, and leave the session working.
#include <gmock/gmock.h>

#include "tests/conformance/fixture.h"

namespace axle::conformance {
namespace {

using enum DType;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

struct BadCall {
  std::vector<Array> inputs;
  testing::Matcher<std::string> message;
};

class Refusals : public OnTarget {
 protected:
  // After each bad call, the good one gives what it gave at first.
  void expect_refused(const Formula& formula, const std::vector<Array>& good, const std::vector<BadCall>& bad,
                      std::initializer_list<bool> dynamic_choices = {false, true}) {
    for (const bool dynamic : dynamic_choices) {
      SCOPED_TRACE(dynamic ? "dynamic extents" : "static extents");
      auto executable = build(GetParam(), good, formula, dynamic);
      AXLE_ASSERT_OK(executable);
      const auto before = executable->call(good);
      AXLE_ASSERT_OK(before);
      for (const BadCall& call : bad) {
        EXPECT_THAT(std::string(executable->call(call.inputs).status().message()), call.message);
        const auto after = executable->call(good);
        AXLE_ASSERT_OK(after);
        EXPECT_TRUE(matches(after->front(), before->front(), [](int) { return 0; }));
      }
    }
  }
};

// The ids are always the second input.
testing::Matcher<std::string> out_of_range(std::int64_t id, const char* axis = "'vocab'") {
  return AllOf(StartsWith("IndexOutOfRange"), HasSubstr("'x1'"), HasSubstr(axis), HasSubstr(" " + std::to_string(id)),
               HasSubstr(" 37"));
}

Array ids_with(DType dtype, int count, int position, Real id) {
  Array ids(dtype, {{"i", count}}, {0, 36, 5});
  ids.set(position, id);
  return ids;
}

Array table() {
  return Array::tabulate(f32, {{"vocab", 37}, {"channel", 3}}, [](int i) { return i; });
}

Values embed(Builder /*b*/, const Values& x) { return {nn::embedding(x[0], x[1], "vocab")}; }

TEST_P(Refusals, IdsAreNeverWrappedOrClamped) {
  for (const auto& [dtype, count] : {std::pair(i32, 3), {i32, 70'001}, {i64, 67}}) {
    std::vector<std::int64_t> bad_ids = {-1, 37, -0x8000'0000LL, 0x7fff'ffff};
    if (dtype == i64) bad_ids.insert(bad_ids.end(), {0x1'0000'0001, -0xffff'ffffLL});
    std::vector<BadCall> bad;
    for (const std::int64_t id : bad_ids) {
      for (const int position : {0, count - 1}) {
        bad.push_back({{table(), ids_with(dtype, count, position, id)}, out_of_range(id)});
      }
    }
    expect_refused(embed, {table(), ids_with(dtype, count, 0, 1)}, bad);
  }
}

TEST_P(Refusals, OfSeveralBadIdsTheLeastNegativeOrElseTheGreatestIsNamed) {
  expect_refused(embed, {table(), list(i32, {0, 1, 2, 3})},
                 {{{table(), list(i32, {-2, 900, -9, 1})}, out_of_range(-9)},
                  {{table(), list(i32, {40, 900, 50, 1})}, out_of_range(900)}});
}

TEST_P(Refusals, OnlyTheIgnoredTargetMayBeOutOfRange) {
  const Array logits(f32, {{"i", 2}, {"class", 37}}, {1, 2, 3});
  std::vector<BadCall> bad;
  for (const std::int64_t target : {-1LL, 37LL, -101LL, 0x1'0000'0002LL, 0x1'0000'0000LL - 100}) {
    bad.push_back({{logits, list(i64, {-100, static_cast<Real>(target)})}, out_of_range(target, "'class'")});
  }
  expect_refused(
      [](Builder, const Values& x) {
        return Values{nn::sparse_cross_entropy_mean(x[0], x[1], "class", {.ignore = -100})};
      },
      {logits, list(i64, {-100, 36})}, bad);
  expect_refused([](Builder, const Values& x) { return Values{nn::sparse_cross_entropy(x[0], x[1], "class")}; },
                 {logits, list(i32, {0, 36})}, {{{logits, list(i32, {0, -100})}, out_of_range(-100, "'class'")}});
}

// The second lookup must not follow an id that the first one read from out of bounds.
TEST_P(Refusals, ComputedIdsAreChecked) {
  const auto links = [](Real last) {
    return Array::tabulate(i32, {{"vocab", 37}}, [=](int i) { return i == 36 ? last : i + 1; });
  };
  expect_refused(
      [](Builder, const Values& x) { return Values{gather(x[0], gather(x[0], x[1] * 2, "vocab"), "vocab")}; },
      {links(0), list(i32, {0, 18})},
      {{{links(0), list(i32, {0, 500'000'000})}, out_of_range(1'000'000'000)},
       {{links(99), list(i32, {0, 18})}, AllOf(StartsWith("IndexOutOfRange"), HasSubstr(" 99"))}});
}

TEST_P(Refusals, IdsAreCheckedAgainstTheExtentOfTheCall) {
  const auto rows = [](int count) { return Array(f32, {{"vocab", count}, {"channel", 3}}, {1}); };
  expect_refused(
      embed, {rows(50), list(i32, {49})},
      {{{rows(37), list(i32, {49})}, out_of_range(49)}, {{rows(0), list(i32, {0})}, StartsWith("IndexOutOfRange")}},
      {true});
  expect_refused([](Builder b, const Values& x) { return Values{gather(x[0], b.iota(x[1].dim("i")), "vocab")}; },
                 {rows(37), Array(f32, {{"i", 37}}, {0})},
                 {{{rows(37), Array(f32, {{"i", 38}}, {0})}, StartsWith("IndexOutOfRange")}}, {true});
}

TEST_P(Refusals, ASliceMustEndWithinItsAxis) {
  std::vector<BadCall> bad;
  for (const std::int64_t start : {-1LL, 34LL, 0x7fff'ffffLL, 0x7fff'ffff'ffff'ffffLL}) {
    bad.push_back({{table(), list(i64, {0, static_cast<Real>(start)})},
                   AllOf(out_of_range(start), HasSubstr("the range from there"))});
  }
  expect_refused([](Builder, const Values& x) { return Values{slice(x[0], {"vocab", 4}, x[1])}; },
                 {table(), list(i64, {0, 33})}, bad);
  expect_refused([](Builder, const Values& x) { return Values{at(x[0], "vocab", x[1])}; }, {table(), scalar(i32, 36)},
                 {{{table(), scalar(i32, 37)}, out_of_range(37)}});
}

TEST_P(Refusals, ConstantPositionsAreCheckedAgainstTheExtentOfTheCall) {
  const auto rows = [](int count) { return Array(f32, {{"vocab", count}, {"channel", 3}}, {1}); };
  const auto refuses = [&](const Formula& formula, const char* message) {
    expect_refused(formula, {rows(900)}, {{{rows(37)}, HasSubstr(message)}}, {true});
  };
  refuses([](Builder, const Values& x) { return Values{slice(x[0], {"vocab", 4}, 896)}; },
          "IndexOutOfRange: a start is 896, but the range from there must lie within axis 'vocab' of extent 37");
  const char* message = "IndexOutOfRange: an index is 899, but axis 'vocab' has extent 37";
  refuses([](Builder, const Values& x) { return Values{at(x[0], "vocab", 899)}; }, message);
  refuses([](Builder b, const Values& x) { return Values{at(x[0], "vocab", b.full<std::int64_t>(899))}; }, message);
}

TEST_P(Refusals, AZeroDivisorFailsTheCall) {
  const Array sevens(i32, {{"i", 67}}, {7});
  std::vector<BadCall> bad;
  for (const int position : {0, 40, 66}) {
    bad.push_back({{sevens, sevens}, AllOf(StartsWith("DivisionByZero"), HasSubstr("'x1'"))});
    bad.back().inputs[1].set(position, 0);
  }
  expect_refused([](Builder, const Values& x) { return Values{x[0] / x[1]}; }, {sevens, sevens}, bad);
  expect_refused([](Builder, const Values& x) { return Values{sum(x[0] % x[1])}; }, {sevens, sevens}, bad);
}

TEST_P(Refusals, ScatteredIdsAreChecked) {
  const auto inputs = [](Real id) {
    return std::vector{table(), ids_with(i64, 5, 4, id), Array(f32, {{"i", 5}, {"channel", 3}}, {1})};
  };
  std::vector<BadCall> bad;
  for (const std::int64_t id : {-1LL, 37LL, 0x1'0000'0001LL}) bad.push_back({inputs(id), out_of_range(id)});
  expect_refused([](Builder, const Values& x) { return Values{scatter_add(x[0], x[1], x[2], "vocab")}; }, inputs(1),
                 bad);
  expect_refused([](Builder, const Values& x) { return Values{scatter(x[0], x[1], x[2], "vocab")}; }, inputs(1), bad);
}

TEST_P(Refusals, TopKNeedsEnoughElements) {
  const auto message = StartsWith("ShapeMismatch: top_k takes 3 elements, but axis 'i' has extent 2");
  expect_refused([](Builder, const Values& x) { return Values{top_k(x[0], "i", {"best", 3}).values}; },
                 {list(f32, {1, 2, 3})}, {{{list(f32, {1, 2})}, message}}, {true});
}

TEST_P(Refusals, AnEmptyAxisHasNoPosition) {
  expect_refused([](Builder, const Values& x) { return Values{argmax(x[0], "i")}; }, {list(f32, {1, 2})},
                 {{{list(f32, {})}, AllOf(StartsWith("EmptyAxis"), HasSubstr("'i'"))}}, {true});
}

TEST_P(Refusals, ArgumentsMustHaveTheirTypesAndExtents) {
  const Array pair = list(f32, {1, 2});
  const auto names = [](const char* kind) { return AllOf(StartsWith(kind), HasSubstr("'x1'")); };
  expect_refused([](Builder, const Values& x) { return Values{x[0] + x[1]}; }, {pair, pair},
                 {{{pair, list(f64, {1, 2})}, names("DTypeMismatch")},
                  {{pair, scalar(f32, 1)}, names("ShapeMismatch")},
                  {{pair, list(f32, {1})}, names("ShapeMismatch")},
                  {{pair, Array(f32, {{"i", 1000}}, {0})}, names("ShapeMismatch")}});
}

AXLE_ON_EVERY_TARGET(Refusals);

}  // namespace
}  // namespace axle::conformance
