// What split, merge, slice and at give.
#include "tests/conformance/fixture.h"

namespace axle::conformance {
namespace {

using enum DType;
using Views = OnTarget;

Array counting(const std::vector<Dim>& dims) {
  return Array::tabulate(f32, dims, [](int i) { return i; });
}

// Of a static extent, whatever the input's is.
Value first(const Value& x, const char* axis, std::int64_t length) { return slice(x, {axis, length}, 0); }

TEST_P(Views, PartsAreRowMajorInTheOrderNamed) {
  const Dim a{"a", 2};
  const Dim b{"b", 3};
  const Dim c{"c", 6};
  const Dim row{"row", 2};
  expect_outputs({counting({a, row, b})},
                 [&](Builder, const Values& x) {
                   const Value fixed = first(first(x[0], "a", 2), "b", 3);
                   const Value turned = merge(fixed, "c", "b", "a");
                   return Values{merge(fixed, "c", "a", "b"), turned, split(turned, "c", a, b), at(turned, "c", 3),
                                 slice(turned, {"c", 3}, 1)};
                 },
                 {Array(f32, {c, row}, {0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11}),
                  Array(f32, {c, row}, {0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11}),
                  Array(f32, {a, b, row}, {0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11}), Array(f32, {row}, {7, 10}),
                  Array(f32, {{"c", 3}, row}, {6, 9, 1, 4, 7, 10})});
}

TEST_P(Views, MergedAxesAreOneAxisToEveryOp) {
  const Dim a{"a", 5};
  const Dim b{"b", 37};
  Array peaks(f32, {a, b}, {0});
  peaks.set(4 * 37 + 2, 1);
  peaks.set(1 * 37 + 3, 1);
  expect_outputs(
      {peaks, list(i32, {14, 15, 16})},
      [](Builder builder, const Values& x) {
        const Value merged = merge(x[0], "c", "b", "a");
        const Value numbered = merged * 1000 + cast(builder.iota(merged.dim("c")), f32);
        return Values{argmax(merged, "c"), mean(merged) * 185, gather(merged, x[1], "c"),
                      at(split(numbered, "c", x[0].dim("b"), x[0].dim("a")), "b", 3)};
      },
      {scalar(i32, 14), scalar(f32, 2), list(f32, {1, 0, 1}), Array(f32, {a}, {15, 1016, 17, 18, 19})}, six_decimals);
}

TEST_P(Views, StartsMayDifferAlongOtherAxes) {
  const Dim batch{"batch", 2};
  const Dim part{"token", 3};
  expect_outputs({counting({batch, {"token", 40}}), Array(i32, {batch}, {37, 5}), counting({{"token", 40}})},
                 [&](Builder, const Values& x) {
                   return Values{slice(x[0], part, x[1]), at(x[0], "token", x[1]), slice(x[2], part, x[1]),
                                 slice(x[2], {"token", x[1].dim("batch").extent}, 38), slice(x[2], {"token", 0}, 40)};
                 },
                 {Array(f32, {batch, part}, {37, 38, 39, 45, 46, 47}), Array(f32, {batch}, {37, 45}),
                  Array(f32, {batch, part}, {37, 38, 39, 5, 6, 7}), Array(f32, {{"token", 2}}, {38, 39}),
                  Array(f32, {{"token", 0}}, {})});
}

TEST_P(Views, EmptyPartsMergeAndSplit) {
  const Dim a{"a", 3};
  const Dim none{"b", 0};
  expect_outputs({Array(f32, {a, none}, {}), Array(f32, {a}, {1})},
                 [](Builder, const Values& x) {
                   const Value merged = merge(x[0] + x[1], "c", "a", "b");
                   return Values{sum(merged), sum(merge(x[0], "c", "b", "a")),
                                 sum(split(merged, "c", x[0].dim("b"), x[0].dim("a")), "b")};
                 },
                 {scalar(f32, 0), scalar(f32, 0), Array(f32, {a}, {0})});
}

AXLE_ON_EVERY_TARGET(Views);

}  // namespace
}  // namespace axle::conformance
