// Dots large enough for the tiles of a GPU. The operands are small integers, so every sum is exact in any order.
#include <algorithm>
#include <map>
#include <optional>
#include <ranges>

#include "tests/conformance/fixture.h"

namespace axle::conformance {
namespace {

using enum DType;
using Size = std::int64_t;
using Dims = std::vector<Dim>;
using Point = std::map<std::string, Size>;

Array integers(DType dtype, const Dims& dims, std::uint32_t seed) {
  return Array::tabulate(dtype, dims, [&](Size) {
    seed = seed * 1664525 + 1013904223;
    if (dtype == i8) return static_cast<int>(seed >> 24) - 128;
    return static_cast<int>(seed >> 29) - (dtype == u8 ? 0 : 4);
  });
}

// The offsets in an array of all points of `dims`, in row-major order. It need not have those axes.
std::vector<Size> offsets_in(const Array& array, const Dims& dims) {
  Point strides;
  Size stride = 1;
  for (const Dim& dim : std::views::reverse(array.type.dims)) {
    strides[dim.name] = stride;
    stride *= dim.size();
  }
  std::vector<Size> offsets = {0};
  for (const Dim& dim : dims) {
    std::vector<Size> longer;
    for (const Size offset : offsets) {
      for (Size i = 0; i < dim.size(); ++i) longer.push_back(offset + i * strides[dim.name]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

int sum_of_products(const int* x, const Size* at_x, const int* y, const Size* at_y, Size count) {
  int sum = 0;
  for (Size i = 0; i < count; ++i) sum += x[at_x[i]] * y[at_y[i]];
  return sum;
}

Array product(const Array& x, const Array& y, const Dims& summed, DType dtype, const Dims& dims) {
  struct Operand {
    Operand(const Array& array, const Dims& dims, const Dims& summed)
        : starts(offsets_in(array, dims)), terms(offsets_in(array, summed)) {
      for (Size i = 0; i < array.size(); ++i) values.push_back(static_cast<int>(array[i]));
    }
    std::vector<Size> starts;
    std::vector<Size> terms;
    std::vector<int> values;
  };
  const Operand a(x, dims, summed);
  const Operand b(y, dims, summed);
  return Array::tabulate(dtype, dims, [&](Size i) {
    if (a.terms.empty()) return 0;
    return sum_of_products(a.values.data() + a.starts[i], a.terms.data(), b.values.data() + b.starts[i], b.terms.data(),
                           std::ssize(a.terms));
  });
}

std::vector<std::string> names_of(const std::string& letters) {
  std::vector<std::string> names;
  for (const char letter : letters) names.emplace_back(1, letter);
  return names;
}

Dims dims_of(const std::string& letters, const Point& sizes, const Point& bounds = {}) {
  Dims dims;
  for (const std::string& name : names_of(letters))
    dims.push_back({name, bounds.contains(name) ? Extent::dynamic(name, bounds.at(name)) : sizes.at(name)});
  return dims;
}

class TiledDots : public OnTarget {
 protected:
  // Only narrow floats have other kernels on sm_90a.
  static bool repeats_sm_80() { return GetParam().gpu_variant == AXLE_HOPPER_VARIANT; }

  // Each axis is a letter. One compiled function is called with each of `sizes`; the axes in `bounds` are dynamic.
  void expect_product(DType from, DType to, const std::string& left, const std::string& right,
                      const std::string& result, const std::vector<Point>& sizes, const Point& bounds = {}) {
    if (repeats_sm_80() && !is_narrow_float(from)) return;
    SCOPED_TRACE(std::string(name_of(from)) + " " + left + "," + right + "->" + result);
    std::string summed = left;
    std::erase_if(summed, [&](char letter) { return result.find(letter) != std::string::npos; });
    const auto module = trace_module([&](Builder b) {
      const Value x = b.input("x", from, dims_of(left, sizes[0], bounds));
      const Value y = b.input("y", from, dims_of(right, sizes[0], bounds));
      b.output("z", order(dot(x, y, names_of(summed), to), names_of(result)));
    });
    AXLE_ASSERT_OK(module);
    auto executable = Executable::build(*module, GetParam());
    AXLE_ASSERT_OK(executable);
    for (const Point& size : sizes) {
      const Array x = integers(from, dims_of(left, size), 1);
      const Array y = integers(from, dims_of(right, size), 2);
      const auto outputs = executable->call({x, y});
      AXLE_ASSERT_OK(outputs);
      const Array expected = product(x, y, dims_of(summed, size), to, dims_of(result, size));
      EXPECT_TRUE(matches((*outputs)[0], expected, [](Size) { return 0; })) << testing::PrintToString(size);
    }
  }
};

Point sized(Size m, Size n, Size k) { return {{"m", m}, {"n", n}, {"k", k}}; }

// The bounds select the largest tile. The sizes give aligned rows over several tiles and stages, odd rows, and no
// terms.
TEST_P(TiledDots, TakeEitherOperandInEitherOrder) {
  const std::vector<Point> sizes = {sized(136, 200, 104), sized(131, 67, 45), sized(70, 72, 0)};
  for (const DType dtype : {bf16, f32}) {
    for (const char* left : {"mk", "km"}) {
      for (const char* right : {"nk", "kn"})
        expect_product(dtype, f32, left, right, "mn", sizes, sized(4096, 4096, 4096));
    }
  }
}

// The last size is there for bytes, whose rows are aligned only at multiples of 16.
TEST_P(TiledDots, TakeBytesInEitherOrder) {
  if (repeats_sm_80()) GTEST_SKIP() << "as on sm_80";
  const std::vector<Point> sizes = {sized(131, 67, 45), sized(70, 72, 0), sized(144, 208, 272)};
  for (const char* left : {"mk", "km"}) {
    for (const char* right : {"nk", "kn"}) expect_product(i8, i32, left, right, "mn", sizes, sized(4096, 4096, 4096));
  }
  expect_product(i8, i32, "km", "kn", "mn", {sized(32, 32, 96)});
  expect_product(i8, i32, "mk", "kn", "nm", {sized(64, 48, 144)});
}

// A GPU has a schedule of its own for few tokens, and the last count takes tiles.
TEST_P(TiledDots, TakeAFewTokensThroughAWeight) {
  for (const auto& [dtype, n, k] : {std::tuple(bf16, 70, 384), std::tuple(f32, 19, 203), std::tuple(f16, 3, 9000)}) {
    const Array w = integers(dtype, dims_of("nk", sized(0, n, k)), 1);
    const auto module = trace_module([&](Builder b) {
      const Value x = b.input("x", w.type.dtype, {{"m", Extent::dynamic("m", 100)}, w.type.dims[1]});
      b.output("z", dot(x, b.param("w", w.type.dtype, w.type.dims), names_of("k"), f32));
    });
    AXLE_ASSERT_OK(module);
    auto executable = Executable::build(*module, GetParam(), {{"w", w}});
    AXLE_ASSERT_OK(executable);
    for (const Size m : {1, 6, 65}) {
      const Point size = sized(m, n, k);
      const Array x = integers(dtype, dims_of("mk", size), 2);
      const auto outputs = executable->call({x});
      AXLE_ASSERT_OK(outputs);
      const Array expected = product(x, w, dims_of("k", size), f32, dims_of("mn", size));
      EXPECT_TRUE(matches((*outputs)[0], expected, [](Size) { return 0; })) << testing::PrintToString(size);
    }
  }
}

// The form that --precision=int8 gives a dot: levels, times a step for each row and block b of the depth.
TEST_P(TiledDots, ScaleEachBlockOfLevelsByItsStep) {
  if (repeats_sm_80()) GTEST_SKIP() << "as on sm_80";
  const auto expect_scaled = [&](const std::string& left, const std::string& right, const std::string& result,
                                 const Point& size, std::optional<Real> every_byte = std::nullopt) {
    SCOPED_TRACE(left + "," + right + "->" + result + " " + testing::PrintToString(size));
    const auto bytes = [&](const std::string& letters, std::uint32_t seed) {
      return every_byte ? Array(i8, dims_of(letters, size), {*every_byte}) : integers(i8, dims_of(letters, size), seed);
    };
    const Array levels = bytes(left, 1);
    const Array steps = integers(f32, dims_of("mb", size), 2);
    const Array matrix = bytes(right, 3);
    const std::vector<Size> step_of = offsets_in(steps, levels.type.dims);
    const Array x = Array::tabulate(f32, levels.type.dims, [&](Size i) { return levels[i] * steps[step_of[i]]; });
    const auto module = trace_module([&](Builder b) {
      const Point bounds = size.at("m") % 16 == 0 ? Point() : Point{{"m", 1 << 15}};
      const Value wide = cast(b.input("levels", i8, dims_of(left, size, bounds)), f32);
      const Value scaled = wide * b.input("steps", f32, dims_of("mb", size, bounds));
      const Value w = cast(merge(b.input("w", i8, matrix.type.dims), "k", "b", "k"), f32);
      b.output("z", order(dot(merge(scaled, "k", "b", "k"), w, "k"), names_of(result)));
    });
    AXLE_ASSERT_OK(module);
    auto executable = Executable::build(*module, GetParam());
    AXLE_ASSERT_OK(executable);
    const auto outputs = executable->call({levels, steps, matrix});
    AXLE_ASSERT_OK(outputs);
    const Array expected = product(x, matrix, dims_of("bk", size), f32, dims_of(result, size));
    EXPECT_TRUE(matches((*outputs)[0], expected, [](Size) { return 0; }));
  };
  expect_scaled("mbk", "nbk", "mn", {{"m", 131}, {"n", 137}, {"b", 5}, {"k", 64}});
  expect_scaled("mbk", "bkn", "nm", {{"m", 75}, {"n", 80}, {"b", 3}, {"k", 48}});
  expect_scaled("bkm", "bkn", "mn", {{"m", 48}, {"n", 35}, {"b", 4}, {"k", 36}});
  expect_scaled("bkm", "nbk", "nm", {{"m", 32}, {"n", 32}, {"b", 1}, {"k", 200}});
  // So long a sum is added in blocks of blocks.
  expect_scaled("mbk", "nbk", "mn", {{"m", 16}, {"n", 16}, {"b", 1025}, {"k", 64}});
  for (const Real extreme : {127, -128})
    expect_scaled("mbk", "nbk", "mn", {{"m", 16}, {"n", 16}, {"b", 2}, {"k", 64}}, extreme);
}

TEST_P(TiledDots, FitTheirTileToStaticExtents) {
  expect_product(f16, f32, "mk", "kn", "mn", {sized(128, 64, 128)});
  expect_product(f16, f16, "km", "nk", "nm", {sized(32, 104, 72)});
  expect_product(bf16, bf16, "km", "kn", "mn", {sized(200, 32, 41)});
  expect_product(f32, f32, "km", "kn", "mn", {sized(32, 200, 48)});
}

TEST_P(TiledDots, TakeEveryKindOfNumber) {
  if (repeats_sm_80()) GTEST_SKIP() << "as on sm_80";
  expect_product(f64, f64, "mk", "kn", "mn", {sized(70, 66, 38)});
  expect_product(u8, i32, "km", "nk", "mn", {sized(65, 67, 69)});
  expect_product(i64, i64, "km", "nk", "mn", {sized(70, 66, 38)});
}

TEST_P(TiledDots, WidenOperandsOfTwoTypes) {
  const Dim m{"m", 40};
  const Dim n{"n", 48};
  const Dim k{"k", 80};
  const std::vector<Array> inputs = {integers(bf16, {m, k}, 1), integers(i8, {k, n}, 2), integers(f64, {k, m}, 3),
                                     integers(i8, {n, k}, 4)};
  const auto formula = [](Builder, const Values& x) {
    return Values{dot(cast(x[0], f32), cast(x[1], f32), "k"), dot(x[2], cast(x[3], f64), "k")};
  };
  expect_outputs(inputs, formula,
                 {product(inputs[0], inputs[1], {k}, f32, {m, n}), product(inputs[2], inputs[3], {k}, f64, {m, n})});
}

TEST_P(TiledDots, TakeSeveralAxesOfEachKind) {
  const Point size = {{"b", 2}, {"h", 3}, {"j", 3}, {"m", 40}, {"n", 48}, {"k", 40}};
  expect_product(bf16, f32, "mjbhk", "bknj", "hbmn", {size}, {{"j", 8}, {"b", 8}});
  expect_product(f32, f32, "jmkb", "knjb", "mnb", {size});
}

TEST_P(TiledDots, AddLongSumsInBlocks) {
  for (const DType dtype : {bf16, f32})
    expect_product(dtype, f32, "mk", "kn", "mn", {sized(33, 40, 2104)}, sized(4096, 4096, 1 << 20));
}

TEST_P(TiledDots, SplitTheDepthOfASmallResult) {
  expect_product(bf16, f32, "km", "kn", "mn", {sized(72, 80, 4200), sized(72, 80, 600)}, {{"k", 8192}});
}

TEST_P(TiledDots, RunTheirEpilogueAndFollowIndices) {
  const Dim m{"m", 75};
  const Dim n{"n", 88};
  const Dim k{"k", 56};
  const std::vector<Array> inputs = {integers(bf16, {m, k}, 1), integers(bf16, {k, n}, 2),
                                     integers(f32, {{"kind", 3}, n}, 3), Array(i32, {m}, {0, 1, 2}),
                                     integers(f32, {n, m}, 4)};
  const Array sums = product(inputs[0], inputs[1], {k}, f32, {m, n});
  const Array expected = Array::tabulate(f32, {m, n}, [&](Size i) {
    const Size row = i / n.size();
    const Size column = i % n.size();
    return std::max<Real>(sums[i] + inputs[2][row % 3 * n.size() + column], 0) * inputs[4][column * m.size() + row];
  });
  const auto formula = [](Builder, const Values& x) {
    return Values{maximum(dot<float>(x[0], x[1], "k") + gather(x[2], x[3], "kind"), 0) * x[4]};
  };
  expect_outputs(inputs, formula, {expected});
}

// With these bounds and sizes, wgmma takes wide tiles in pairs, two teams, and padded copies of odd rows.
TEST_P(TiledDots, KeepTheirStagesInStepOverManyTasks) {
  expect_product(bf16, bf16, "mk", "nk", "mn", {sized(648, 520, 328), sized(72, 24, 8)}, sized(8192, 8192, 8192));
  expect_product(bf16, f32, "km", "kn", "mn", {sized(648, 392, 200)}, {{"m", 1 << 15}, {"n", 4096}});
  expect_product(f16, f32, "mk", "kn", "mn", {sized(261, 259, 67)});
}

INSTANTIATE_TEST_SUITE_P(, TiledDots, testing::ValuesIn(gpu_targets()), testing::PrintToStringParamName());

}  // namespace
}  // namespace axle::conformance
