// State, updates, write and concat.
#include <axle/runtime/tensor_file.h>
#include <gmock/gmock.h>

#include "tests/conformance/session_fixture.h"

namespace axle::conformance {
namespace {

using enum DType;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;
using State = InSession;

TEST_P(State, WritePutsEachRowsPartAtItsStart) {
  const Array x(f32, {{"row", 2}, {"i", 4}}, {1, 2, 3, 4, 5, 6, 7, 8});
  const Array part(f32, {{"j", 2}, {"row", 2}}, {10, 30, 20, 40});
  const auto like_x = [&](const Reals& values) { return Array(f32, x.type.dims, values); };
  expect_outputs({x, part, Array(i32, {{"row", 2}}, {2, 0})},
                 [](Builder, const Values& v) {
                   const Value renamed = rename(v[1], "j", "i");
                   return Values{write(v[0], renamed, "i", v[2]), write(-v[0], renamed + 1, "i", 1),
                                 write(v[0], sum(v[1], "j"), "i", v[2] + 1)};
                 },
                 {like_x({1, 2, 10, 20, 30, 40, 7, 8}), like_x({-1, 11, 21, -4, -5, 31, 41, -8}),
                  like_x({1, 2, 3, 30, 5, 70, 7, 8})});
}

TEST_P(State, ConcatJoinsPartsInAnyOrderOfAxes) {
  expect_outputs(
      {Array(f32, {{"row", 2}, {"i", 2}}, {1, 2, 3, 4}), Array(f32, {{"j", 1}, {"row", 2}}, {5, 6}),
       Array(f32, {{"row", 2}, {"k", 0}}, {})},
      [](Builder b, const Values& v) {
        const Value joined = concat("i", v[0], rename(v[2], "k", "i"), rename(v[1], "j", "i") * 2, -v[0]);
        return Values{joined, sum(joined, "row") + cast<float>(b.iota(joined.dim("i")))};
      },
      {Array(f32, {{"row", 2}, {"i", 5}}, {1, 2, 10, -1, -2, 3, 4, 12, -3, -4}), list(f32, {4, 7, 24, -1, -2})});
}

TEST_P(State, ReadsSeeTheStartOfTheCall) {
  ASSERT_NO_FATAL_FAILURE(load(
      [](Builder b) {
        const Value older = b.state("older", i32, {});
        const Value newer = b.param("newer", i32, {});
        b.update(older, newer);
        b.update(newer, older + newer);
        b.output("older", older);
        b.function("peek").output("newer", newer);
      },
      {{"newer", scalar(i32, 1)}}));
  for (const int expected : {0, 1, 1, 2, 3}) EXPECT_THAT(call(), ElementsAre(expected));
  EXPECT_THAT(call({}, 1), ElementsAre(8));

  replace_sessions([](runtime::Session& session) {
    auto copy = session.copy();
    EXPECT_TRUE(session.reset().ok());
    return copy;
  });
  EXPECT_THAT(call(), ElementsAre(5));
  reset();
  for (const int expected : {0, 1, 1}) EXPECT_THAT(call(), ElementsAre(expected));
  save_and_load();
  for (const int expected : {2, 3}) EXPECT_THAT(call(), ElementsAre(expected));
  reset();
  EXPECT_THAT(call(), ElementsAre(2));
}

TEST_P(State, AWritePastTheEndLeavesTheCacheUntouched) {
  for (const Extent& length : {Extent(2), up_to(3)}) {
    ASSERT_NO_FATAL_FAILURE(load([&](Builder b) {
      const Value cache = b.state("cache", f32, {{"i", 5}});
      const Value calls = b.state("calls", f32, {});
      b.update(calls, calls + 1);
      const Value part = b.input("part", f32, {{"i", length}});
      const Value written = write(cache, part, "i", b.input("start", i32, {}));
      b.update(cache, written);
      b.output("y", written + 100 * calls);
    }));
    EXPECT_THAT(call({list(f32, {1, 2}), scalar(i32, 3)}), ElementsAre(0, 0, 0, 1, 2));
    for (const std::int64_t start : {4LL, -1LL, 0x7fff'ffffLL}) {
      EXPECT_THAT(error_of({list(f32, {8, 9}), scalar(i32, start)}),
                  StartsWith("IndexOutOfRange: 'start' holds " + std::to_string(start) +
                             ", but the range from there must lie within axis 'i' of extent 5"));
    }
    EXPECT_THAT(call({list(f32, {3, 4}), scalar(i32, 0)}), ElementsAre(103, 104, 100, 101, 102));
  }
}

TEST_P(State, ACheckOnTheUpdatedValueStillProtectsIt) {
  ASSERT_NO_FATAL_FAILURE(load([](Builder b) {
    const Value cache = b.state("cache", i32, {{"i", 3}});
    const Value x = b.input("x", i32, {});
    const Value written = write(cache, x, "i", b.input("start", i32, {}));
    b.update(cache, written);
    b.output("y", 60 / sum(written));
  }));
  EXPECT_THAT(call({scalar(i32, 2), scalar(i32, 0)}), ElementsAre(30));
  EXPECT_THAT(error_of({scalar(i32, -2), scalar(i32, 1)}), StartsWith("DivisionByZero"));
  EXPECT_THAT(call({scalar(i32, 3), scalar(i32, 2)}), ElementsAre(12));
}

// Appends x / divisor to a cache for each row of a batch.
void appender(Builder b) {
  const Value cache = b.state("cache", i32, {{"batch", up_to(3)}, {"key", up_to(4)}});
  const Value x = b.input("x", i32, {{"batch", up_to(3)}, {"key", up_to(2)}});
  const Value longer = concat("key", cache, x / b.input("divisor", i32, {}));
  b.update(cache, longer);
  b.output("y", longer);
  const Builder clear = b.function("clear");
  clear.update(cache, clear.full(0, i32, {{"batch", 2}, {"key", 0}}));
  b.function("peek").output("cache", cache);
}

std::vector<Array> fresh(int batch, const Reals& values, Real divisor = 1) {
  return {Array(i32, {{"batch", batch}, {"key", std::ssize(values) / batch}}, values), scalar(i32, divisor)};
}

TEST_P(State, ADynamicAxisHasItsLastUpdatesExtent) {
  ASSERT_NO_FATAL_FAILURE(load(appender));
  EXPECT_THAT(call({}, 2), IsEmpty());
  save_and_load();
  EXPECT_THAT(call(fresh(2, {1, 2})), ElementsAre(1, 2));
  EXPECT_THAT(error_of(fresh(2, {7, 7}, 0)), StartsWith("DivisionByZero"));
  EXPECT_THAT(call(fresh(2, {3, 4, 5, 6})), ElementsAre(1, 3, 4, 2, 5, 6));
  EXPECT_EQ(error_of(fresh(2, {7, 7, 7, 7})),
            "IndexOutOfRange: axis 'key' of state 'cache' would have extent 5, but its bound is 4");
  EXPECT_THAT(error_of(fresh(1, {7})), StartsWith("ShapeMismatch: axis 'batch' of input 'x' has extent 1, but axis "
                                                  "'batch' of state 'cache' has extent 2"));
  save_and_load();
  replace_sessions([](runtime::Session& session) { return session.copy(); });
  EXPECT_THAT(call(fresh(2, {8, 9})), ElementsAre(1, 3, 4, 8, 2, 5, 6, 9));
  call({}, 1);
  EXPECT_THAT(call(fresh(2, {5, 6})), ElementsAre(5, 6));

  std::array<std::int64_t, 2> extents = {};
  EXPECT_THAT(runtime::Status(axle_output_extents(&executable_->program(), 2, nullptr, 0, 0, extents.data())).message(),
              HasSubstr("axis 'batch' of output 'cache' depends on state"));
}

TEST_P(State, AttentionReadsTheCacheThatADotJustFilled) {
  // Keys of zeros weigh all values alike, and each value is 64 times its input.
  const auto decoder = [](Builder b) {
    const Value x = b.input("x", f32, {{"token", up_to(40)}, {"channel", 64}});
    const Value keys = b.state("keys", f32, {{"key", up_to(100)}, {"depth", 64}});
    const Value values = b.state_like("values", keys);
    const auto append = [&](const Value& cache, const char* weight) {
      const Value fresh = dot(x, b.param(weight, f32, {{"channel", 64}, {"depth", 64}}), "channel");
      const Value longer = concat("key", cache, rename(fresh, "token", "key"));
      b.update(cache, longer);
      return longer;
    };
    const Value k = append(keys, "to_keys");
    const Value v = append(values, "to_values");
    b.output("y", round(mean(nn::attention(rename(x, "channel", "depth"), k, v, "depth", "key"))));
  };
  const auto weight = [](Real value) { return Array(f32, {{"channel", 64}, {"depth", 64}}, {value}); };
  const auto tokens = [](int count, Real value) { return Array(f32, {{"token", count}, {"channel", 64}}, {value}); };
  ASSERT_NO_FATAL_FAILURE(load(decoder, {{"to_keys", weight(0)}, {"to_values", weight(1)}}));
  EXPECT_THAT(call({tokens(31, 1)}), ElementsAre(64));
  EXPECT_THAT(call({tokens(1, 33)}), ElementsAre(128));
  EXPECT_THAT(call({tokens(32, 4)}), ElementsAre(192));
}

TEST_P(State, GivenStateMustFitItsBounds) {
  const auto module = trace_module(appender);
  AXLE_ASSERT_OK(module);
  const auto executable =
      Executable::build(*module, GetParam(), {{"cache", Array(i32, {{"batch", 1}, {"key", 5}}, {1})}});
  EXPECT_THAT(std::string(executable.status().message()),
              AllOf(StartsWith("ShapeMismatch: weight 'cache' is [1, 5]"), HasSubstr("the state is [batch 1, key 4]")));
}

TEST_P(State, ADeviceSkipsUpdatesUntilItsFailureIsReported) {
  if (GetParam().target != AXLE_CUDA && GetParam().target != AXLE_CUDA_EMULATED)
    GTEST_SKIP() << "calls are synchronous";
  ASSERT_NO_FATAL_FAILURE(load([](Builder b) {
    const Value cache = b.state("cache", i32, {{"key", up_to(9)}});
    b.update(cache, concat("key", cache, broadcast(12 / b.input("divisor", i32, {}), {{"key", 1}})));
    b.function("peek").output("cache", cache);
  }));
  for (runtime::Session& session : executable_->sessions()) {
    const std::array divisors = {3, 0, 4};
    void* memory = nullptr;
    ASSERT_EQ(axle_device_allocate(session.get(), sizeof divisors, &memory), nullptr);
    ASSERT_EQ(axle_copy_to_device(session.get(), memory, divisors.data(), sizeof divisors), nullptr);
    for (std::size_t i = 0; i < divisors.size(); ++i) {
      EXPECT_TRUE(session.call(0, std::array{AxleTensor{static_cast<int*>(memory) + i, AXLE_I32, 0, nullptr}}).ok());
    }
    EXPECT_EQ(session.sync().kind(), AXLE_DIVISION_BY_ZERO);
  }
  call({scalar(i32, 2)});
  EXPECT_THAT(call({}, 1), ElementsAre(4, 6));
}

TEST_P(State, LargeTensorsAreStreamedToShiftedPlaces) {
  if (GetParam().name != "cpu") GTEST_SKIP() << "only a CPU streams, and one variant is enough";
  constexpr int length = (1 << 22) + 3;
  ASSERT_NO_FATAL_FAILURE(load([](Builder b) {
    const Value cache = b.state("cache", i32, {{"i", length + 9}});
    const Value ones = b.full(1, i32, {{"i", length}});
    const Value written = write(cache, ones, "i", b.input("start", i32, {}));
    b.update(cache, written);
    b.output("ones", sum(concat("i", b.full(2, i32, {{"i", 5}}), ones, written)));
  }));
  EXPECT_THAT(call({scalar(i32, 9)}), ElementsAre(10 + 2 * length));
  EXPECT_THAT(call({scalar(i32, 2)}), ElementsAre(17 + 2 * length));
}

AXLE_ON_EVERY_TARGET(State);

}  // namespace
}  // namespace axle::conformance
