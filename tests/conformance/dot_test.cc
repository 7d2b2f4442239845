// What dots give: their axes, their accumulators and their edge values.
#include "tests/conformance/fixture.h"

namespace axle::conformance {
namespace {

using enum DType;
using Dots = OnTarget;

TEST_P(Dots, SumTheNamedAxesAndPairTheOthers) {
  const Dim i{"i", 2};
  const Dim j{"j", 2};
  const Dim k{"k", 2};
  expect_outputs({Array(f32, {i, k}, {1, 2, 3, 4}), Array(f32, {k, j}, {5, 6, 7, 8}), Array(f32, {k, i}, {5, 6, 7, 8})},
                 [](Builder, const Values& x) {
                   return Values{dot(x[0], x[1], "k"), dot(x[1], x[0], "k"), dot(x[0], x[2], "k"),
                                 dot(x[0], x[2], "k", "i"), dot(x[0], x[1])};
                 },
                 {Array(f32, {i, j}, {19, 22, 43, 50}), Array(f32, {j, i}, {19, 43, 22, 50}), Array(f32, {i}, {19, 50}),
                  scalar(f32, 69), Array(f32, {i, k, j}, {5, 6, 14, 16, 15, 18, 28, 32})});
}

TEST_P(Dots, OverAnEmptyAxisGiveZeros) {
  const Dim row{"row", 19};
  const Dim column{"column", 35};
  const Dim none{"k", 0};
  expect_outputs({Array(f32, {row, none}, {}), Array(f32, {none, column}, {})},
                 [](Builder, const Values& x) { return Values{dot(x[0], x[1], "k"), dot(x[0], x[0], "row")}; },
                 {Array(f32, {row, column}, {0}), Array(f32, {none}, {})});
}

TEST_P(Dots, Int8ExtremesDoNotSaturate) {
  const Dim k{"k", 64};
  const Dim column{"column", 34};
  for (const Dim& row : {Dim{"row", 1}, Dim{"row", 50}}) {
    expect_outputs(
        {Array(i8, {row, k}, {127}), Array(i8, {k, column}, {127}), Array(i8, {row, k}, {-128}),
         Array(i8, {column, k}, {-128})},
        [](Builder, const Values& x) {
          return Values{dot(x[0], x[1], {"k"}, i32), dot(x[2], x[3], {"k"}, i32), dot(x[0], x[1], "k")};
        },
        {Array(i32, {row, column}, {1032256}), Array(i32, {row, column}, {1048576}), Array(i8, {row, column}, {64})});
  }
}

// Neither the products nor the running sum fit the operands' type.
TEST_P(Dots, NarrowFloatsAccumulateInF32) {
  for (const DType dtype : {bf16, f16}) {
    expect_outputs(
        {Array(dtype, {{"k", 512}}, {129})},
        [](Builder, const Values& x) { return Values{dot<float>(x[0], x[0], "k"), dot(x[0], x[0] / 256, "k")}; },
        {scalar(f32, 512 * 129 * 129), scalar(dtype, 2 * 129 * 129)});
  }
}

TEST_P(Dots, ZeroTimesNanIsNan) {
  const Dim k{"k", 67};
  Array rows(f32, {{"row", 3}, k}, {1});
  rows.set(0, nan);
  rows.set(2 * 67 - 1, infinity);
  expect_outputs({rows, Array(f32, {k}, {0})}, [](Builder, const Values& x) { return Values{dot(x[0], x[1], "k")}; },
                 {Array(f32, {{"row", 3}}, {nan, nan, 0})});
}

TEST_P(Dots, LongOnesKeepTheirAccuracy) {
  const Dim k{"k", 1 << 20};
  expect_outputs(
      {Array(f32, {k}, {0.1}), Array(f32, {k}, {0x1p-20})},
      [](Builder, const Values& x) { return Values{dot(x[0], x[1], "k") * 10}; }, {scalar(f32, 1)}, 1e-5);
}

AXLE_ON_EVERY_TARGET(Dots);

}  // namespace
}  // namespace axle::conformance
