// Scatter, cumsum and top_k: their edge cases, and sizes that reach each way of computing them.
#include "tests/conformance/fixture.h"

namespace axle::conformance {
namespace {

using enum DType;

class Serial : public OnTarget {
 protected:
  // For data on which every order of a sum is exact.
  void expect_as_reference(const std::vector<Array>& inputs, const Formula& formula) {
    auto reference = build(targets().front(), inputs, formula, false);
    AXLE_ASSERT_OK(reference);
    const auto expected = reference->call_plainly(inputs);
    AXLE_ASSERT_OK(expected);
    expect_outputs(inputs, formula, *expected);
  }
};

// Whole numbers from 0 to below `bound`, in no order.
Array jumbled(DType dtype, const std::vector<Dim>& dims, std::int64_t bound) {
  return Array::tabulate(dtype, dims, [=](std::int64_t i) { return (i * i + 7919 * i) % 1'000'003 % bound; });
}

Values both_scatters(Builder /*b*/, const Values& x) {
  return {scatter_add(x[0], x[1], x[2], "bin"), scatter(x[0], x[1], x[2], "bin")};
}

Array bins(DType dtype, const std::vector<Real>& values) { return {dtype, {{"bin", std::ssize(values)}}, values}; }

TEST_P(Serial, DuplicateIdsAddUpOrTheLastWins) {
  expect_outputs({bins(f32, {0, 0, 0}), list(i32, {1, 1, 1, 0}), list(f32, {1, 2, 3, 4})}, both_scatters,
                 {bins(f32, {4, 6, 0}), bins(f32, {4, 3, 0})});
  expect_outputs({bins(f32, {5, 6}), list(i64, {}), list(f32, {})}, both_scatters,
                 {bins(f32, {5, 6}), bins(f32, {5, 6})});
  expect_outputs({bins(i8, {5, 100}), scalar(i32, 1), scalar(i8, 100)}, both_scatters,
                 {bins(i8, {5, -56}), bins(i8, {5, 100})});
}

TEST_P(Serial, TheLastIsInTheOrderOfTheIds) {
  expect_outputs({bins(i32, {0, 0}), Array(i32, {{"z", 2}, {"a", 2}}, {0, 1, 1, 0}),
                  Array(i32, {{"a", 2}, {"z", 2}}, {1, 2, 4, 8})},
                 both_scatters, {bins(i32, {9, 6}), bins(i32, {8, 2})});
}

TEST_P(Serial, ScatterTakesAnyLayout) {
  const Dim bin{"bin", 23};
  const Dim token{"token", 41};
  const Dim channel{"channel", 83};
  const Dim batch{"batch", 3};
  expect_as_reference({jumbled(f32, {batch, bin, channel}, 9), jumbled(i64, {token, batch}, 23),
                       jumbled(f32, {batch, token, channel}, 99)},
                      both_scatters);
  expect_as_reference(
      {jumbled(bf16, {channel, bin}, 9), jumbled(i32, {token}, 23), jumbled(bf16, {token, channel}, 99)},
      both_scatters);
}

TEST_P(Serial, ScatterTakesManyWideRows) {
  const Dim token{"token", 150};
  const Dim channel{"channel", 70};
  expect_as_reference(
      {jumbled(f32, {{"bin", 90}, channel}, 9), jumbled(i32, {token}, 90), jumbled(f32, {token, channel}, 99)},
      both_scatters);
}

TEST_P(Serial, HistogramsStayAccurate) {
  const auto histogram = [](Builder b, const Values& x) {
    const Value tenths = b.full(0.1, f32, x[1].type().dims);
    return Values{scatter_add(x[0], x[1], tenths, "bin"),
                  scatter_add(cast(x[0], bf16), x[1], cast(tenths * 0 + 1, bf16), "bin")};
  };
  expect_outputs({bins(f32, {0, 7, 0}), Array(i32, {{"i", 98'304}}, {0, 2, 2})}, histogram,
                 {bins(f32, {3276.8, 7, 6553.6}), bins(bf16, {32'768, 7, 65'536})}, six_decimals);
}

TEST_P(Serial, CumsumKeepsLaterElementsOut) {
  const auto sums = [](Builder, const Values& x) { return Values{cumsum(x[0], "i")}; };
  expect_outputs({list(f32, {1, 2, infinity, 3, -infinity, 1})}, sums,
                 {list(f32, {1, 3, infinity, infinity, nan, nan})});
  expect_outputs({list(u8, {200, 100, 1})}, sums, {list(u8, {200, 44, 45})});
  expect_outputs({list(f32, {})}, sums, {list(f32, {})});
}

TEST_P(Serial, LongCumsumsStayAccurate) {
  const std::vector<Dim> dims = {{"i", 200'003}};
  expect_outputs(
      {Array(f32, dims, {0.1}), Array(bf16, dims, {1})},
      [](Builder, const Values& x) { return Values{cumsum(x[0], "i"), cumsum(x[1], "i")}; },
      {Array::tabulate(f32, dims, [](int i) { return (i + 1) * 0.1; }),
       Array::tabulate(bf16, dims, [](int i) { return i + 1; })},
      six_decimals);
}

TEST_P(Serial, CumsumTakesAnyAxis) {
  const auto sums = [](Builder, const Values& x) { return Values{cumsum(x[0], "row"), cumsum(x[0] * 2, "column")}; };
  expect_as_reference({jumbled(f32, {{"row", 67}, {"column", 301}}, 99)}, sums);
  expect_as_reference({jumbled(i64, {{"row", 30'001}, {"column", 5}}, 99)}, sums);
}

TEST_P(Serial, CumsumTakesWideStripsOfALargeMatrix) {
  if (GetParam().target != AXLE_CPU) GTEST_SKIP() << "only a CPU has such strips";
  constexpr std::int64_t columns = 2048;
  const std::vector<Dim> dims = {{"row", 2051}, {"column", columns}};
  const auto first_row = [](std::int64_t i) { return static_cast<Real>(i % columns % 37); };
  const auto sum_so_far = [&](std::int64_t i) {
    const std::int64_t rows = i / columns + 1;
    return static_cast<Real>(rows) * first_row(i);
  };
  const auto sums = [](Builder, const Values& x) { return Values{cumsum(x[0], "row")}; };
  expect_outputs({Array::tabulate(f32, dims, first_row)}, sums, {Array::tabulate(f32, dims, sum_so_far)});
}

Formula greatest(const char* axis, std::int64_t k) {
  return [=](Builder, const Values& x) {
    const auto [values, indices] = top_k(x[0], axis, {"best", k});
    return Values{values, indices};
  };
}

TEST_P(Serial, TopKPutsNanFirstAndKeepsTiesInOrder) {
  const std::vector<Dim> best = {{"best", 7}};
  expect_outputs(
      {list(f32, {-infinity, 3, nan, 3, -infinity, nan, infinity})}, greatest("i", 7),
      {Array(f32, best, {nan, nan, infinity, 3, 3, -infinity, -infinity}), Array(i32, best, {2, 5, 6, 1, 3, 0, 4})});
  expect_outputs({list(u8, {1, 200})}, greatest("i", 0), {Array(u8, {{"best", 0}}, {}), Array(i32, {{"best", 0}}, {})});
}

TEST_P(Serial, TopKTakesAnyAxisAndCount) {
  expect_as_reference({jumbled(f32, {{"row", 3}, {"i", 20'011}}, 3000)}, greatest("i", 50));
  expect_as_reference({jumbled(bf16, {{"i", 300}, {"row", 37}}, 40)}, greatest("i", 5));
  expect_as_reference({jumbled(f32, {{"row", 100}, {"i", 8}}, 5)}, greatest("i", 2));
  expect_as_reference({Array(f64, {{"i", 259}}, {nan, 1, -infinity, 1, 0})}, greatest("i", 259));
}

AXLE_ON_EVERY_TARGET(Serial);

}  // namespace
}  // namespace axle::conformance
