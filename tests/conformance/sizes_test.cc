// Long sums, batches past the limits of a CUDA grid, offsets past 32 bits, and models with several functions.
#include <cmath>
#include <cstdlib>
#include <memory>

#include "tests/conformance/fixture.h"

namespace axle::conformance {
namespace {

using enum DType;
using Sizes = OnTarget;

TEST_P(Sizes, LongSumsKeepTheirAccuracy) {
  const auto tenths = [](Builder, const Values& x) { return Values{mean(x[0]) * 10}; };
  expect_outputs({Array(f32, {{"i", 1 << 25}}, {0.1})}, tenths, {scalar(f32, 1)}, 1e-5);
}

TEST_P(Sizes, LongSumsKeepTheirAccuracyAlongAnOuterAxis) {
  expect_outputs(
      {Array(f32, {{"i", 200'000}, {"column", 5}}, {0.1})},
      [](Builder, const Values& x) { return Values{mean(x[0], "i") * 10}; }, {Array(f32, {{"column", 5}}, {1})}, 1e-5);
}

TEST_P(Sizes, BatchesMayExceed65535) {
  const Dim batch{"batch", 70'001};
  const auto per_row = [&](DType dtype, auto element) { return Array::tabulate(dtype, {batch}, element); };
  expect_outputs({Array::tabulate(f32, {batch, {"i", 3}}, [](int i) { return i % 3 == i / 3 % 3 ? i / 3 : -1; }),
                  per_row(i32, [](int row) { return 70'000 - row; })},
                 [](Builder, const Values& x) {
                   return Values{sum(x[0], "i"), argmax(x[0], "i"), max(gather(x[0], x[1], "batch"), "i")};
                 },
                 {per_row(f32, [](int row) { return row - 2; }), per_row(i32, [](int row) { return row % 3; }),
                  per_row(f32, [](int row) { return 70'000 - row; })});
}

// The longest of these rows fit neither registers nor scratch memory, and none is a whole number of vectors.
TEST_P(Sizes, SoftmaxIsTheSameAtEveryRowLength) {
  for (const std::int64_t length : {17, 255, 1021, 4099, 16'385, 40'001}) {
    const std::vector<Dim> dims = {{"row", 1 + 40'000 / length}, {"column", length}};
    const std::int64_t odd = length / 2;
    const Real total = 3 * odd + (length - odd);
    expect_outputs(
        {Array::tabulate(f32, dims, [&](std::int64_t i) { return i / length % 7 + i % length % 2 * std::log(3.0L); })},
        [&](Builder, const Values& x) { return Values{nn::softmax(x[0], "column") * static_cast<double>(total)}; },
        {Array::tabulate(f32, dims, [&](std::int64_t i) { return i % length % 2 == 1 ? 3 : 1; })}, 1e-5);
  }
}

// A CPU reduces each distinct row once. Ids 16,384 apart collide in the table by which it finds them.
TEST_P(Sizes, RepeatedIdsGiveTheirOwnRowsResults) {
  const Dim vocab{"vocab", 16'400};
  const Dim column{"column", 400};
  const std::vector<Dim> tokens = {{"batch", 3}, {"token", 101}};
  for (const int kinds : {1, 7, 303}) {
    const auto id = [&](std::int64_t i) { return kinds == 7 ? i % 7 + (i % 3 == 0 ? 16'384 : 0) : i % kinds; };
    expect_outputs(
        {Array::tabulate(u8, {vocab, column}, [](std::int64_t i) { return i % 400 == i / 400 % 397 ? 1 : 0; }),
         Array::tabulate(i64, tokens, id)},
        [](Builder, const Values& x) { return Values{argmax(gather(x[0], x[1], "vocab"), "column")}; },
        {Array::tabulate(i32, tokens, [&](std::int64_t i) { return id(i) % 397; })});
  }
}

// A CPU stores results of this size past its caches, after stepping to an aligned address in each row.
TEST_P(Sizes, LargeResultsAreWrittenWholeAtAnyAlignment) {
  if (GetParam().target != AXLE_CPU) GTEST_SKIP() << "only the CPU has streaming stores";
  constexpr std::int64_t rows = 1031;
  constexpr std::int64_t columns = 4099;
  const std::vector<Dim> dims = {{"row", rows}, {"column", columns}};
  const Array x = Array::tabulate(i32, dims, [](std::int64_t i) { return i; });
  const auto expect = [&](const std::function<Value(Value)>& formula, const Array& expected) {
    expect_outputs({x}, [&](Builder, const Values& inputs) { return Values{formula(inputs[0])}; }, {expected});
  };
  expect([](Value v) { return -v; }, Array::tabulate(i32, dims, [](std::int64_t i) { return -i; }));
  expect([](Value v) { return v - min(v, "column"); },
         Array::tabulate(i32, dims, [](std::int64_t i) { return i % columns; }));
  expect([](Value v) { return order(v, "column", "row"); },
         Array::tabulate(i32, {dims[1], dims[0]}, [](std::int64_t i) { return i % rows * columns + i / rows; }));
}

TEST_P(Sizes, FunctionsShareParams) {
  const auto module = trace_module([](Builder b) {
    const Value weight = b.param("weight", f32, {{"i", 3}}) + b.constant<float>({10, 20, 30}, {{"i", 3}});
    b.output("y", b.input("x", f32, {{"i", 3}}) * weight);
    b.function("total").output("y", sum(weight));
  });
  AXLE_ASSERT_OK(module);
  auto executable = Executable::build(*module, GetParam(), {{"weight", list(f32, {1, 2, 3})}});
  AXLE_ASSERT_OK(executable);
  const auto scaled = executable->call({list(f32, {1, 0, -1})});
  const auto total = executable->call({}, 1);
  AXLE_ASSERT_OK(scaled);
  AXLE_ASSERT_OK(total);
  EXPECT_TRUE(matches(scaled->front(), list(f32, {11, 0, -33}), [](int) { return 0; }));
  EXPECT_EQ(total->front()[0], 66);
}

TEST_P(Sizes, RowsThatSweepALargeOperandGoInBands) {
  if (GetParam().target != AXLE_CPU) GTEST_SKIP() << "only a CPU has such bands";
  expect_as_reference(
      {noise({{"query", 37}, {"depth", 67}}), noise({{"point", 2003}, {"depth", 67}})},
      [](Builder, const Values& x) { return Values{sum(abs(broadcast(x[0], x[1].dim("point")) - x[1]), "depth")}; });
}

TEST_P(Sizes, ADepthwiseFilterServesManyPositions) {
  const Formula convolve = [](Builder, const Values& x) {
    const Value y = dot(window(x[0], "token", {"tap", 3}, {.padding = 1}), x[1], "tap");
    return Values{y, grad(sum(y * x[0]), x[0])};
  };
  expect_within({{"token", 1000}}, {noise({{"token", 301}, {"channel", 21}}), noise({{"channel", 21}, {"tap", 3}})},
                convolve, convolve, relative_allowance(0));
}

AXLE_ON_EVERY_TARGET(Sizes);

// The table's pages are never written, and so cost no memory. The other targets would copy it.
TEST(HugeTensors, OffsetsMayExceed32Bits_cpu) {
  constexpr std::int64_t rows = 70'000;
  constexpr std::int64_t columns = 65'536;
  const std::unique_ptr<void, void (*)(void*)> memory(std::calloc(rows, columns), std::free);
  if (!memory) GTEST_SKIP() << "there is not enough address space";
  auto* table = static_cast<std::uint8_t*>(memory.get());
  table[rows * columns - 1] = 7;
  table[40'000 * columns + 5] = 9;

  const auto module = trace_module([](Builder b) {
    const Value x = b.input("table", u8, {{"row", Extent::dynamic("row", rows)}, {"column", columns}});
    b.output("y", max(gather(x, b.input("ids", i32, {{"i", 3}}), "row"), "column"));
  });
  AXLE_ASSERT_OK(module);
  auto executable = Executable::build(*module, {"cpu", AXLE_CPU, {}});
  AXLE_ASSERT_OK(executable);
  std::array<std::int32_t, 3> ids = {rows - 1, 40'000, 0};
  std::array<std::uint8_t, 3> found = {1, 1, 1};
  const runtime::View<std::uint8_t, "row", "column"> table_view(table, rows, columns);
  const runtime::View<std::int32_t, "i"> ids_view(ids.data(), 3);
  const runtime::View<std::uint8_t, "i"> found_view(found.data(), 3);
  const runtime::Status status = executable->session().call(0, runtime::tensors(table_view, ids_view, found_view));
  ASSERT_TRUE(status.ok()) << status.message();
  EXPECT_EQ(found, (std::array<std::uint8_t, 3>{7, 9, 0}));
}

// The emulated tests also assemble each program for real GPUs when they can. This shows whether they did.
TEST(Toolkit, AssemblesWhatIsEmulated_emulated) {
  if (!lower::cuda_toolkit_status().ok()) GTEST_SKIP() << lower::cuda_toolkit_status();
  const auto module = trace_module([](Builder b) { b.output("y", nn::softmax(b.input("x", f32, {{"i", 100}}), "i")); });
  AXLE_ASSERT_OK(module);
  lower::Options options;
  options.target = AXLE_CUDA;
  const auto program = module->load(options);
  AXLE_ASSERT_OK(program);
  ASSERT_GT((*program)->image_count, 0);
  EXPECT_EQ(std::string_view(static_cast<const char*>((*program)->images[0].data), 4), "\177ELF");
}

}  // namespace
}  // namespace axle::conformance
