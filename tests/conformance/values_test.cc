// Edge values of the primitives: NaN, ties, overflow, conversions and empty axes.
#include <cmath>
#include <cstring>

#include "tests/conformance/fixture.h"

namespace axle::conformance {
namespace {

using enum DType;
using Edges = OnTarget;

TEST_P(Edges, NanSpreadsThroughElementwiseOps) {
  for (const DType dtype : {f32, f64, bf16}) {
    expect_in_body_and_tail(
        {list(dtype, {5, nan, 1, -infinity, infinity}), list(dtype, {nan, 5, 2, 0, infinity})},
        [](Builder, const Values& x) {
          return Values{maximum(x[0], x[1]), minimum(x[0], x[1]), maximum(5, x[0]), 0 * x[0],       x[0] - x[0],
                        x[0] == x[0],        x[0] != x[1],        x[0] >= x[1],     !(x[0] < x[1]), is_nan(x[0])};
        },
        {list(dtype, {nan, nan, 2, 0, infinity}), list(dtype, {nan, nan, 1, -infinity, infinity}),
         list(dtype, {5, nan, 5, 5, infinity}), list(dtype, {0, nan, 0, nan, nan}), list(dtype, {0, nan, 0, nan, nan}),
         list(boolean, {1, 0, 1, 1, 1}), list(boolean, {1, 1, 1, 1, 0}), list(boolean, {0, 0, 0, 0, 1}),
         list(boolean, {1, 1, 0, 0, 1}), list(boolean, {0, 1, 0, 0, 0})});
  }
}

Values extremes(const Value& x, const char* axis) {
  return {max(x, axis), min(x, axis), argmax(x, axis), argmin(x, axis)};
}

TEST_P(Edges, NanWinsReductions) {
  expect_outputs({list(f32, {1, nan, 3})}, [](Builder, const Values& x) { return extremes(x[0], "i"); },
                 {scalar(f32, nan), scalar(f32, nan), scalar(i32, 1), scalar(i32, 1)});
}

// Row r has its first special value at position r and another later, so each lane of the body and the tail is tried.
TEST_P(Edges, TheFirstNanOrTieIsFoundAtEveryPosition) {
  constexpr int size = 83;
  const auto rows = [](Real special, bool transposed) {
    const std::vector<Dim> dims = {{transposed ? "i" : "row", size}, {transposed ? "row" : "i", size}};
    return Array::tabulate(f32, dims, [&](int at) {
      const int row = transposed ? at % size : at / size;
      const int i = transposed ? at / size : at % size;
      return i == row || i == row + 13 || i == size - 1 ? special : i % 7 - 20;
    });
  };
  const Array positions = Array::tabulate(i32, {{"row", size}}, [](int row) { return row; });
  const Array nans(f32, {{"row", size}}, {nan});
  for (const bool transposed : {false, true}) {
    expect_outputs({rows(nan, transposed), rows(-5, transposed)},
                   [](Builder, const Values& x) {
                     Values y = extremes(x[0], "i");
                     y.insert(y.end(), {argmax(x[1], "i"), argmin(-x[1], "i")});
                     return y;
                   },
                   {nans, nans, positions, positions, positions, positions});
  }
}

TEST_P(Edges, PositionsAmongIdentitiesAndZerosAreTheFirst) {
  const std::vector<Dim> dims = {{"i", 70'001}};
  expect_outputs(
      {Array(f32, dims, {-infinity}), Array(f32, dims, {-0.0L, 0}), Array(i8, dims, {-128}), Array(u8, dims, {255}),
       Array(boolean, dims, {0})},
      [](Builder, const Values& x) {
        return Values{argmax(x[0], "i"), argmax(x[1], "i"), argmax(x[2], "i"), argmin(x[3], "i"), argmax(x[4], "i")};
      },
      std::vector(5, scalar(i32, 0)));
}

TEST_P(Edges, EmptyAxesGiveIdentities) {
  const std::vector<Dim> rows = {{"row", 19}};
  const Array empty(f32, {{"row", 19}, {"i", 0}}, {});
  expect_outputs({empty, list(i32, {}), list(boolean, {})},
                 [](Builder, const Values& x) {
                   return Values{x[0] + x[0],      sum(x[0], "i"),
                                 mean(x[0], "i"),  max(x[0], "i"),
                                 min(x[0], "i"),   logsumexp(x[0], "i"),
                                 sum(x[0], "row"), nn::softmax(x[0], "i"),
                                 max(x[1]),        min(x[1]),
                                 max(x[2]),        min(x[2])};
                 },
                 {empty, Array(f32, rows, {0}), Array(f32, rows, {nan}), Array(f32, rows, {-infinity}),
                  Array(f32, rows, {infinity}), Array(f32, rows, {-infinity}), list(f32, {}), empty,
                  scalar(i32, -0x1p31), scalar(i32, 0x1p31 - 1), scalar(boolean, 0), scalar(boolean, 1)});
}

TEST_P(Edges, IntegersWrapAndDivideAsInCpp) {
  for (const DType dtype : {i8, i32, i64}) {
    const Real least = -std::ldexp(1.0L, 8 * size_of(dtype) - 1);
    const Real most = -least - 1;
    expect_in_body_and_tail(
        {list(dtype, {most, least, 7, -7, 7}), list(dtype, {2, -1, -2, 2, 7})},
        [](Builder, const Values& x) {
          return Values{x[0] + x[1], x[0] * x[1], x[0] / x[1], x[0] % x[1], abs(x[0]), x[0] + 1 > x[0], x[0] / -1};
        },
        {list(dtype, {least + 1, most, 5, -5, 14}), list(dtype, {-2, least, -14, -14, 49}),
         list(dtype, {(most - 1) / 2, least, -3, -3, 1}), list(dtype, {1, 0, 1, -1, 0}),
         list(dtype, {most, least, 7, 7, 7}), list(boolean, {0, 1, 1, 1, 1}), list(dtype, {-most, least, -7, 7, -7})});
  }
}

TEST_P(Edges, U8IsUnsigned) {
  expect_in_body_and_tail({list(u8, {200, 255, 0}), list(u8, {100, 255, 129})},
                          [](Builder, const Values& x) {
                            return Values{x[0] - x[1], x[0] / x[1], x[0] % x[1],    maximum(x[0], x[1]),
                                          abs(x[0]),   x[0] > x[1], cast(x[0], f32)};
                          },
                          {list(u8, {100, 0, 127}), list(u8, {2, 1, 0}), list(u8, {0, 0, 0}), list(u8, {200, 255, 129}),
                           list(u8, {200, 255, 0}), list(boolean, {1, 0, 0}), list(f32, {200, 255, 0})});
}

TEST_P(Edges, FloatsTruncateAndSaturateToIntegers) {
  for (const DType dtype : {f32, f64}) {
    expect_in_body_and_tail(
        {list(dtype, {2.9, -2.9, 200, 0x1p31, -0x1p40, 0x1p63, -infinity, nan, -0.0L})},
        [](Builder, const Values& x) {
          return Values{cast(x[0], i64), cast(x[0], i32), cast(x[0], i8), cast(x[0], u8), cast(x[0], boolean)};
        },
        {list(i64, {2, -2, 200, 0x1p31, -0x1p40, 0x1p63L - 1, -0x1p63, 0, 0}),
         list(i32, {2, -2, 200, 0x1p31 - 1, -0x1p31, 0x1p31 - 1, -0x1p31, 0, 0}),
         list(i8, {2, -2, 127, 127, -128, 127, -128, 0, 0}), list(u8, {2, 0, 200, 255, 0, 255, 0, 0, 0}),
         list(boolean, {1, 1, 1, 1, 1, 1, 1, 1, 0})});
  }
}

TEST_P(Edges, IntegerCastsWrap) {
  expect_in_body_and_tail(
      {list(i64, {0x1p32 + 5, -1, 256, 0x1p31})},
      [](Builder, const Values& x) { return Values{cast(x[0], i32), cast(x[0], u8), cast(x[0], boolean)}; },
      {list(i32, {5, -1, 256, -0x1p31}), list(u8, {5, 255, 0, 0}), list(boolean, {1, 1, 1, 1})});
}

TEST_P(Edges, AnyNonZeroByteIsTrue) {
  expect_outputs({Array(boolean, {{"i", 67}}, {2, 0, 128, 255}), Array(boolean, {{"i", 67}}, {1})},
                 [](Builder, const Values& x) { return Values{x[0] && x[1], x[0] == x[1], cast(x[0], u8), !x[0]}; },
                 {Array(boolean, {{"i", 67}}, {1, 0, 1, 1}), Array(boolean, {{"i", 67}}, {1, 0, 1, 1}),
                  Array(u8, {{"i", 67}}, {1, 0, 1, 1}), Array(boolean, {{"i", 67}}, {0, 1, 0, 0})});
}

TEST_P(Edges, NarrowingRoundsToEvenAndKeepsNan) {
  // The last NaN has its payload only in the bits that are dropped.
  const std::vector<std::uint32_t> bits = {0x3F808000, 0x3F818000, 0x00018000, 0x7F7FFFFF, 0x7F800001};
  const std::vector<Dim> dims = {{"i", 67}};
  Array input(TensorType{f32, dims});
  for (std::size_t i = 0; i < 67; ++i) std::memcpy(&input.bytes[4 * i], &bits[i % bits.size()], 4);
  expect_outputs({input}, [](Builder, const Values& x) { return Values{cast(x[0], bf16)}; },
                 {Array(bf16, dims, {1, 1 + 0x1p-6, 0x1p-132, infinity, nan})});
  expect_in_body_and_tail({list(f32, {1 + 0x1p-11, 1 + 0x3p-11, 65519, 65520, 0x1p-25, 0x3p-25, nan})},
                          [](Builder, const Values& x) { return Values{cast(x[0], f16), cast(cast(x[0], f16), f32)}; },
                          {list(f16, {1, 1 + 0x1p-9, 65504, infinity, 0, 0x1p-23, nan}),
                           list(f32, {1, 1 + 0x1p-9, 65504, infinity, 0, 0x1p-23, nan})});
}

// Each is just above a tie of the narrow type, by less than an f32 can hold.
TEST_P(Edges, NarrowingRoundsOnce) {
  expect_in_body_and_tail(
      {list(f64, {1 + 0x1p-8 + 0x1p-40}), list(f64, {1 + 0x1p-11 + 0x1p-40}), list(i32, {0x1p30 + 0x1p22 + 1}),
       list(i64, {0x1p62L + 0x1p54L + 1}), list(i64, {0x1p62L + 0x1p38L + 1})},
      [](Builder, const Values& x) {
        return Values{cast(x[0], bf16), cast(x[1], f16), cast(x[2], bf16), cast(x[3], bf16), cast(x[4], f32)};
      },
      {list(bf16, {1 + 0x1p-7}), list(f16, {1 + 0x1p-10}), list(bf16, {0x1p30 + 0x1p23}), list(bf16, {0x1p62 + 0x1p55}),
       list(f32, {0x1p62 + 0x1p39})});
}

TEST_P(Edges, NarrowOpsRoundAtEveryStepButSumsOnlyOnce) {
  expect_outputs(
      {Array(bf16, {{"i", 4096}}, {1}), Array(f16, {{"i", 4096}}, {1})},
      [](Builder, const Values& x) { return Values{x[0] + 256 - 256, x[1] + 2048 - 2048, sum(x[0]), sum(x[1])}; },
      {Array(bf16, {{"i", 4096}}, {0}), Array(f16, {{"i", 4096}}, {0}), scalar(bf16, 4096), scalar(f16, 4096)});
}

TEST_P(Edges, F32IntermediatesOverflow) {
  expect_in_body_and_tail({list(f32, {0x1p100, 2})},
                          [](Builder, const Values& x) { return Values{x[0] * x[0] / x[0]}; },
                          {list(f32, {infinity, 2})});
}

TEST_P(Edges, PermutingEqualAxesChangesNoAnswer) {
  const auto cube = [](std::vector<Dim> dims, int a_stride, int b_stride, int c_stride) {
    return Array::tabulate(f32, std::move(dims),
                           [=](int i) { return i / a_stride % 17 + i / b_stride % 17 * 20 + i / c_stride % 17 * 400; });
  };
  const Dim a{"a", 17};
  const Dim b{"b", 17};
  const Dim c{"c", 17};
  expect_outputs(
      {cube({a, b, c}, 289, 17, 1), cube({c, a, b}, 17, 1, 289)},
      [](Builder, const Values& x) { return Values{x[0] - x[1], order(x[0], "b", "c", "a"), max(x[1], "c", "b")}; },
      {Array(f32, {a, b, c}, {0}), cube({b, c, a}, 1, 289, 17),
       Array::tabulate(f32, {a}, [](int i) { return i + 16 * 420; })});
}

AXLE_ON_EVERY_TARGET(Edges);

}  // namespace
}  // namespace axle::conformance
