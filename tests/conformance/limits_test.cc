// Models at the limits, and sessions that run for long. The errors just past each limit are in tests/trace and
// tests/runtime. `ctest -C long -R long` runs the disabled tests, which take long or need gigabytes.
#include <malloc.h>
#include <sys/mman.h>

#include <array>
#include <cstring>
#include <thread>

#include <axle/limits.h>
#include <axle/tracing.h>
#include <gmock/gmock.h>

#include "tests/caps.h"
#include "tests/conformance/random.h"
#include "tests/conformance/session_fixture.h"

namespace axle::conformance {
namespace {

using enum DType;
using runtime::tensors;
using runtime::View;

// Zeros that cost no memory until they are written.
class Zeros {
 public:
  explicit Zeros(std::int64_t bytes)
      : bytes_(bytes),
        data_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) {
    if (data_ == MAP_FAILED) throw std::bad_alloc();
    madvise(data_, bytes, MADV_HUGEPAGE);
  }
  Zeros(const Zeros&) = delete;
  ~Zeros() { munmap(data_, bytes_); }

  std::uint8_t* data() const { return static_cast<std::uint8_t*>(data_); }

 private:
  std::int64_t bytes_;
  void* data_;
};

Dim sized(const std::string& name, std::int64_t size, bool dynamic) {
  return {name, dynamic ? Extent::dynamic(name, size) : Extent(size)};
}

class Limits : public InSession {
 protected:
  static bool is_simulated() { return GetParam().target == AXLE_REFERENCE || GetParam().target == AXLE_CUDA_EMULATED; }

  void expect_as_reference_within(const Bounds& bounds, const std::vector<Array>& inputs, const Formula& formula) {
    expect_within(bounds, inputs, formula, formula, [](Real) { return 1e-4; });
  }

  // Calls on data where it lies, which Executable would copy.
  void call_on(std::span<const AxleTensor> arguments) {
    const runtime::Status status = executable_->session().call_host(0, arguments);
    ASSERT_TRUE(status.ok()) << status.message();
  }
};

TEST_P(Limits, RankMayBe16) {
  std::vector<Dim> dims;
  dims.reserve(limits::rank);
  for (int i = 0; i < limits::rank; ++i) dims.push_back({"a" + std::to_string(i), i % 3 == 0 ? 2 : 1 + i % 7 / 6 * 2});
  const std::vector<Dim> reversed(dims.rbegin(), dims.rend());
  const std::vector<Array> inputs = {noise(dims), noise(reversed, f32, 1)};
  std::map<std::string, std::int64_t> bounds;
  for (const Dim& dim : dims) bounds[dim.name] = 5;
  const Formula formula = [](Builder, const Values& x) {
    return Values{x[0] - x[1], dot(x[0], x[1], "a0", "a6"), nn::softmax(x[0], "a9"), sum(x[0] * x[1]),
                  cumsum(x[1], "a3")};
  };
  run_capped(2, 60, [&] {
    expect_as_reference_within({}, inputs, formula);
    expect_as_reference_within(bounds, inputs, formula);
  });
}

TEST_P(Limits, NamesMayHave1024Bytes) {
  const std::string axis(limits::name_bytes, 'a');
  std::string weight;
  while (std::ssize(weight) < limits::name_bytes) weight += "\"é\\<%{\n";
  ASSERT_NO_FATAL_FAILURE(load(
      [&](Builder b) {
        const Builder f = b.function(std::string(limits::name_bytes, 'f'));
        const Value x = f.input(std::string(limits::name_bytes, 'x'), f32, {sized(axis, 9, true)});
        f.output(std::string(limits::name_bytes, 'y'), sum(x) * f.param(weight, f32, {}));
      },
      {{weight, scalar(f32, 2)}}));
  save_and_load();
  EXPECT_EQ(call({Array(f32, {{axis, 3}}, {1, 2, 3})}), Reals{12});
}

TEST_P(Limits, TheLongestInt8DotIsExact) {
  const Dim k{"k", limits::int8_dot_length};
  for (const Dim& row : {Dim{"row", 1}, Dim{"row", 9}}) {
    const std::vector<Array> inputs = {Array(i8, {row, k}, {127}), Array(i8, {k, {"column", 3}}, {-128})};
    ASSERT_NO_FATAL_FAILURE(load([&](Builder b) {
      const Value left = b.input("left", i8, {row, sized("k", k.size(), row.size() == 1)});
      b.output("y", dot(left, b.input("right", i8, {left.dim("k"), {"column", 3}}), {"k"}, i32));
    }));
    EXPECT_EQ(call(inputs), Reals(3 * row.size(), limits::int8_dot_length * -127 * 128));
  }
}

// What a call takes must follow its extents, and nothing may overflow in reckoning with the bounds.
TEST_P(Limits, BoundsCostNothing) {
  const Dim row{"row", 70};
  const Dim column{"column", 9};
  run_capped(2, 60, [&] {
    expect_as_reference_within(
        {{"row", limits::extent}}, {noise({row, column}), Array(i32, {row}, {3, 8, 0})}, [](Builder, const Values& x) {
          const Value loss = nn::sparse_cross_entropy_mean(x[0], x[1], "column");
          return Values{grad(loss, x[0]), cumsum(x[0], "row"), top_k(x[0], "row", {"best", 2}).indices,
                        scatter_add(x[0], x[1], x[0], "row"), dot(x[0], rename(x[0], "column", "other"), "row")};
        });
    // The scores have 2^48 bytes.
    expect_as_reference_within({{"row", 1 << 23}}, {noise({row, column})}, [](Builder, const Values& x) {
      const Value keys = rename(x[0], "row", "key");
      const Value y = nn::attention(x[0], keys, keys, "column", "key");
      return Values{y, grad(sum(y * x[0]), x[0])};
    });
    // The product takes 2^69 multiplications.
    expect_as_reference_within({{"row", 1 << 23}, {"column", 1 << 23}, {"k", 1 << 23}},
                               {noise({row, {"k", 33}}), noise({{"k", 33}, column})},
                               [](Builder, const Values& x) { return Values{dot(x[0], x[1], "k")}; });
  });
}

TEST_P(Limits, EveryKindOfKernelTakesBatchesAbove65535) {
  const Dim batch{"batch", 65'537};
  expect_as_reference({noise({batch, {"i", 2}}), noise({batch, {"i", 2}, {"j", 2}}), Array(i32, {batch}, {1, 0, 0})},
                      [](Builder, const Values& x) {
                        return Values{dot(x[0], x[1], "i"), cumsum(x[0], "i"), top_k(x[0], "i", {"best", 1}).values,
                                      scatter_add(x[0], x[2], sum(x[0], "i"), "i")};
                      });
}

TEST_P(Limits, AnAxisMayHaveTheGreatestExtent) {
  if (is_simulated()) GTEST_SKIP() << "it would take too long";
  run_capped(4, 60, [&] {
    constexpr std::int64_t last = limits::extent - 1;
    ASSERT_NO_FATAL_FAILURE(load([&](Builder b) {
      const Value x = b.input("x", u8, {sized("i", limits::extent, /*dynamic=*/true)});
      const Value weighted = sum(cast(x, i32) * b.iota(x.dim("i")));
      b.output("y", concat("j", {broadcast(argmax(x, "i"), {{"j", 1}}), broadcast(weighted, {{"j", 1}}),
                                 rename(cast(slice(x, {"i", 1}, last), i32), "i", "j")}));
    }));
    const Zeros x(limits::extent);
    x.data()[last] = 1;
    std::array<std::int32_t, 3> y{};
    call_on(tensors(View<std::uint8_t, "i">(x.data(), limits::extent), View<std::int32_t, "j">(y.data(), 3)));
    EXPECT_THAT(y, testing::ElementsAre(last, last, 1));
  });
}

TEST_P(Limits, DISABLED_TensorsMayExceed2To31Elements) {
  if (is_simulated()) GTEST_SKIP() << "it would take too long";
  constexpr std::int64_t rows = 33'001;
  constexpr std::int64_t columns = 65'599;
  for (const bool dynamic : {false, true}) {
    run_capped(16, 600, [&] {
      ASSERT_NO_FATAL_FAILURE(load([&](Builder b) {
        const Value x = b.input("x", u8, {sized("row", rows, dynamic), {"column", columns}});
        b.output("y", x + 1);
        b.output("sums", sum(cast(x, i32), "row"));
        b.output("count", sum(cast(x == 0, i64)));
      }));
      const Zeros x(rows * columns);
      const Zeros y(rows * columns);
      x.data()[rows * columns - 1] = 7;
      std::vector<std::int32_t> sums(columns);
      std::int64_t count = 0;
      using Matrix = View<std::uint8_t, "row", "column">;
      call_on(tensors(Matrix(x.data(), rows, columns), Matrix(y.data(), rows, columns),
                      View<std::int32_t, "column">(sums.data(), columns), View<std::int64_t>(&count)));
      EXPECT_EQ(y.data()[0], 1);
      EXPECT_EQ(std::memcmp(y.data(), y.data() + 1, rows * columns - 2), 0);
      EXPECT_EQ(y.data()[rows * columns - 1], 8);
      EXPECT_EQ(sums.back(), 7);
      EXPECT_EQ(count, rows * columns - 1);
    });
  }
}

TEST_P(Limits, OfManyArgumentsOnlyInputsMayOverlap) {
  const auto model = [](Builder b) {
    const Value wide = b.input("wide", f32, {{"i", 6}});
    const Value narrow = b.input("narrow", f32, {});
    b.output("first", sum(wide) + narrow);
    b.output("second", -narrow);
  };
  ASSERT_NO_FATAL_FAILURE(load(model));
  std::array<float, 8> memory = {0, 1, 2, 3, 4, 5, 6, 7};
  const auto call_at = [&](int narrow, int first, int second) -> std::string {
    const auto at = [&](int place) { return View<float>(&memory[place]); };
    const View<float, "i"> wide(&memory[1], 6);
    return executable_->session().call_host(0, tensors(wide, at(narrow), at(first), at(second))).message();
  };
  EXPECT_THAT(call_at(2, 0, 5), testing::HasSubstr("output 'second' overlaps input 'wide'"));
  EXPECT_THAT(call_at(2, 7, 7), testing::HasSubstr("output 'second' overlaps output 'first'"));
  EXPECT_THAT(call_at(0, 0, 7), testing::HasSubstr("output 'first' overlaps input 'narrow'"));
  EXPECT_EQ(call_at(2, 7, 0), "OK");
  EXPECT_THAT(memory, testing::ElementsAre(-2, 1, 2, 3, 4, 5, 6, 23));
}

TEST_P(Limits, AChainOf20000OpsAndItsGradientAreRight) {
  constexpr int steps = 10'000;
  const auto chain = [](Builder b) {
    const Value x = b.input("x", f32, {{"i", 3}});
    Value y = x;
    for (int i = 0; i < steps; ++i) y = -(y + x);
    b.output("y", y + x);
    b.output("slope", grad(sum(y), x));
  };
  run_capped(4, 120, [&] {
    ASSERT_NO_FATAL_FAILURE(load(chain));
    EXPECT_EQ(call({list(f32, {1, 2, 3})}), (Reals{2, 4, 6, 1, 1, 1}));
    if (GetParam().target != AXLE_REFERENCE) return;
    EXPECT_GT(std::ranges::count(to_text(*trace("model", chain)), '\n'), 2 * steps);
    const auto parsed = lower::Module::parse(*trace_module(chain)->dump(lower::Stage::axle, {}), "chain.mlir");
    AXLE_ASSERT_OK(parsed);
  });
}

// The older CPU variants differ in nothing that these try.
std::vector<Target> distinct_targets(bool emulated) {
  std::vector<Target> some = targets();
  std::erase_if(some, [&](const Target& target) {
    return !target.cpu_variants.empty() || (target.target == AXLE_CUDA_EMULATED) != emulated;
  });
  return some;
}

INSTANTIATE_TEST_SUITE_P(, Limits, testing::ValuesIn(distinct_targets(false)), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(DISABLED_Slow, Limits, testing::ValuesIn(distinct_targets(true)),
                         testing::PrintToStringParamName());

std::int64_t heap_bytes() {
  if (is_sanitized()) return static_cast<std::int64_t>(__sanitizer_get_current_allocated_bytes());
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
}

// Calls a model that sums rows of a table of ones into a running total, with changing extents and some bad arguments.
class Caller {
 public:
  static constexpr std::int64_t most_ids = 2000;

  static void model(Builder b) {
    const Value table = b.param("table", f32, init::constant(1), {{"vocab", 10}, {"channel", 64}});
    const Value rows = nn::embedding(table, b.input("ids", i32, {sized("token", most_ids, true)}), "vocab");
    const Value total = b.state("total", f64, {});
    const Value next = total + cast(sum(max(cumsum(rows, "channel"), "channel")), f64) / 64;
    b.update(total, next);
    b.output("total", next);
  }

  Caller(const runtime::Model& model, std::uint64_t seed) : random_(seed), session_(open(model)) {}

  // False at the first wrong answer.
  bool call(int times) {
    for (int i = 0; i < times; ++i) {
      const std::int64_t kind = random_.below(100);
      const std::int64_t count = kind == 0 ? most_ids + 1 : kind < 3 ? most_ids : 1 + random_.below(40);
      const bool has_bad_id = kind > 90;
      ids_[0] = has_bad_id ? 10 : 9;
      double total = 0;
      const runtime::Status status =
          session_.call_host(0, tensors(View<std::int32_t, "token">(ids_.data(), count), View<double>(&total)));
      if (kind == 0 || has_bad_id) {
        if (status.ok() || status.kind() != (kind == 0 ? AXLE_SHAPE_MISMATCH : AXLE_INDEX_OUT_OF_RANGE)) return false;
        continue;
      }
      expected_ += static_cast<double>(count);
      if (!status.ok() || total != expected_) return false;
      // The copy takes over, with threads and a workspace of its own.
      if (kind == 1 && random_.below(10) == 0) session_ = *session_.copy();
    }
    // Every session then holds the most that it can.
    ids_[0] = 0;
    double total = 0;
    expected_ += most_ids;
    return session_.call_host(0, tensors(View<std::int32_t, "token">(ids_.data(), most_ids), View<double>(&total)))
        .ok();
  }

 private:
  static runtime::Session open(const runtime::Model& model) {
    AxleSessionOptions options{};
    options.threads = 2;
    return *runtime::Session::create(model, options);
  }

  Random random_;
  runtime::Session session_;
  std::vector<std::int32_t> ids_ = std::vector<std::int32_t>(most_ids + 1);
  double expected_ = 0;
};

void soak(const Target& target, int calls) {
  constexpr int sessions = 8;
  constexpr int rounds = 10;
  const auto executable = Executable::build(*trace_module(Caller::model), target);
  AXLE_ASSERT_OK(executable);
  const auto model = runtime::Model::load(executable->program());
  ASSERT_TRUE(model.ok());
  std::vector<std::pair<std::int64_t, std::int64_t>> memory;
  memory.reserve(rounds);
  std::vector<Caller> callers;
  callers.reserve(sessions);
  for (int i = 0; i < sessions; ++i) callers.emplace_back(*model, i);
  for (int round = 0; round < rounds; ++round) {
    std::vector<std::jthread> threads;
    threads.reserve(sessions);
    for (Caller& caller : callers)
      threads.emplace_back([&] { EXPECT_TRUE(caller.call(calls / sessions / rounds)) << "in round " << round; });
    // What the allocator keeps for threads and for later is not the sessions'.
    threads.clear();
    malloc_trim(0);
    memory.emplace_back(heap_bytes(), memory_in_use().resident);
  }
  const std::string history = testing::PrintToString(memory);
  testing::Test::RecordProperty("heap_and_resident_bytes", history);
  // Less than one allocation for each failed call.
  EXPECT_LT(memory.back().first - memory[1].first, 64 << 10) << history;
  // A sanitizer holds on to what is freed.
  if (is_sanitized()) return;
  EXPECT_LT(memory.back().second - memory[1].second, 8 << 20) << history;
}

TEST(Soak, EightSessionsKeepTheirMemoryFlat_cpu) { soak({"cpu", AXLE_CPU, {}}, 100'000); }

TEST(Soak, DISABLED_EightSessionsKeepTheirMemoryFlat_emulated) { soak({"emulated", AXLE_CUDA_EMULATED, {}}, 100'000); }

}  // namespace
}  // namespace axle::conformance
