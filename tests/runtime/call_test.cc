// What a call does and refuses, alike on every target.
#include <algorithm>
#include <thread>
#include <type_traits>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "runtime/cpu/machine.h"
#include "runtime/error.h"
#include "tests/runtime/programs.h"

extern "C" AxleStatus* look_up_from_c(const AxleProgram* program, int dtype_of_ids, float* row);

namespace axle::runtime::test {
namespace {

using testing::Each;
using testing::ElementsAre;

using Ids = View<const i32, "batch", "token">;
static_assert(std::is_convertible_v<View<i32, "batch", "token">, Ids>);
static_assert(!std::is_constructible_v<Ids, View<const i32, "token", "batch">>);
static_assert(!std::is_constructible_v<Ids, View<const i64, "batch", "token">>);
static_assert(!std::is_constructible_v<View<i32, "batch", "token">, Ids>);
static_assert(!std::is_constructible_v<Ids, const i32*, int>);

class CallTest : public testing::TestWithParam<AxleTarget> {
 protected:
  // The message of a call that must write nothing.
  std::string refusal() {
    const std::string message = text(session.call_host(0, arguments));
    EXPECT_THAT(data.rows, Each(-1));
    return message;
  }

  // The model is destroyed at once, which its sessions must not notice.
  Session session = value_of(Session::create(lookup_model(GetParam())));
  Lookup data{2, 5};
  std::array<AxleTensor, 3> arguments = data.arguments();
};

INSTANTIATE_TEST_SUITE_P(Targets, CallTest, testing::Values(AXLE_CPU, AXLE_CUDA_EMULATED, AXLE_REFERENCE));

TEST_P(CallTest, ServesEveryExtentFromZeroToTheBound) {
  for (const auto& [batch, token] : {std::pair(1, 1), {2, 5}, {0, 7}, {8, 64}, {3, 0}, {2, 5}}) {
    Lookup call(batch, token);
    ASSERT_EQ(text(session.call_host(0, call.arguments())), "OK");
    EXPECT_EQ(call.rows, call.expected());
    EXPECT_EQ(session.last_call().workspace_bytes, 12 * batch * token);
    EXPECT_EQ(session.last_call().launches, GetParam() == AXLE_REFERENCE || call.ids.empty() ? 0 : 2);
  }
}

TEST_P(CallTest, TakesTypedViews) {
  const Ids ids(data.ids.data(), 2, 5);
  const View<const f32, "token"> scale(data.scale.data(), 5);
  const View<f32, "batch", "token", "next"> rows(data.rows.data(), 2, 5, 3);
  ASSERT_EQ(text(session.call_host(0, tensors(ids, scale, rows))), "OK");
  EXPECT_EQ(data.rows, data.expected());
}

TEST_P(CallTest, WorksFromC) {
  std::array<f32, 3> row{};
  ASSERT_EQ(text(look_up_from_c(&lookup_program(GetParam()), AXLE_I32, row.data())), "OK");
  EXPECT_THAT(row, ElementsAre(160, 270, 380));
  EXPECT_EQ(text(look_up_from_c(&lookup_program(GetParam()), 77, row.data())),
            "DTypeMismatch: input 'ids' has type 77, which is no AxleDType");
}

TEST_P(CallTest, ReportsAnIndexOutOfRangeAndThenWorks) {
  data.ids[7] = 300;
  const Status status = session.call_host(0, arguments);
  EXPECT_EQ(status.kind(), AXLE_INDEX_OUT_OF_RANGE);
  EXPECT_EQ(text(status), "IndexOutOfRange: 'ids' holds 300, but axis 'vocab' has extent 3 (lookup.cc:12)");
  data.ids[7] = 0;
  ASSERT_EQ(text(session.call_host(0, arguments)), "OK");
  EXPECT_EQ(data.rows, data.expected());
}

TEST_P(CallTest, RefusesWrongCountsTypesAndRanks) {
  EXPECT_EQ(text(session.call(1, arguments)), "InvalidArgument: model 'lookup' has no function number 1; it has 1");
  EXPECT_EQ(text(session.call(0, std::span(arguments).first(2))),
            "InvalidArgument: function 'forward' takes 3 arguments, but got 2");
  arguments[2].rank = 2;
  EXPECT_EQ(refusal(), "ShapeMismatch: output 'rows' has rank 2 [2, 5], but must have rank 3 [batch, token, next]");
  arguments[1].rank = -1;
  EXPECT_EQ(refusal(), "ShapeMismatch: input 'scale' has rank -1, outside 0 to 16");
  arguments[0].dtype = AXLE_I64;
  EXPECT_EQ(refusal(), "DTypeMismatch: input 'ids' is i64, but must be i32");
}

TEST_P(CallTest, RefusesWrongExtents) {
  std::array<i64, 3> wrong = {2, 5, 4};
  arguments[2].extents = wrong.data();
  EXPECT_EQ(refusal(), "ShapeMismatch: axis 'next' of output 'rows' has extent 4, but it must be 3");
  wrong = {1, 5, 3};
  EXPECT_EQ(refusal(),
            "ShapeMismatch: axis 'batch' of output 'rows' has extent 1, but axis 'batch' of input 'ids' has extent 2");
  arguments[1].extents = wrong.data();
  EXPECT_EQ(refusal(),
            "ShapeMismatch: axis 'token' of input 'scale' has extent 1, but axis 'token' of input 'ids' has extent 5");
  data.extents[1] = 65;
  EXPECT_EQ(refusal(),
            "ShapeMismatch: axis 'token' of input 'ids' has extent 65, but it must be from 0 to its bound 64");
  data.extents[0] = -1;
  EXPECT_EQ(refusal(),
            "ShapeMismatch: axis 'batch' of input 'ids' has extent -1, but it must be from 0 to its bound 8");
}

TEST_P(CallTest, RefusesBadPointers) {
  arguments[1].data = &data.rows.back();
  EXPECT_EQ(refusal(), "OverlappingBuffers: output 'rows' overlaps input 'scale'; give it memory of its own");
  arguments[1].data = reinterpret_cast<char*>(data.scale.data()) + 2;
  EXPECT_EQ(refusal(), "InvalidArgument: the data of input 'scale' is not aligned to 4 bytes");
  arguments[0].data = nullptr;
  EXPECT_EQ(refusal(), "InvalidArgument: input 'ids' has null data");
  arguments[0].extents = nullptr;
  EXPECT_EQ(refusal(), "InvalidArgument: input 'ids' has null extents");
  EXPECT_EQ(text(axle_call(session.get(), 0, nullptr, 3)), "InvalidArgument: 'arguments' is null");
  EXPECT_EQ(text(axle_sync(nullptr)), "InvalidArgument: 'session' is null");
}

TEST_P(CallTest, AcceptsAdjacentBuffers) {
  std::vector<f32> both = data.scale;
  both.resize(5 + 30);
  arguments[1].data = both.data();
  arguments[2].data = &both[5];
  ASSERT_EQ(text(session.call_host(0, arguments)), "OK");
  EXPECT_EQ(std::vector(both.begin() + 5, both.end()), data.expected());
}

TEST_P(CallTest, CopiesOutliveTheirOriginal) {
  session = value_of(session.copy());
  ASSERT_EQ(text(session.reset()), "OK");
  ASSERT_EQ(text(session.call_host(0, arguments)), "OK");
  EXPECT_EQ(data.rows, data.expected());
}

TEST_P(CallTest, ManagesDeviceMemory) {
  void* memory = nullptr;
  ASSERT_EQ(text(axle_device_allocate(session.get(), 20, &memory)), "OK");
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(memory) % AXLE_ALIGNMENT, 0);
  std::vector<f32> back(5);
  ASSERT_EQ(text(axle_copy_to_device(session.get(), memory, data.scale.data(), 20)), "OK");
  ASSERT_EQ(text(axle_copy_to_host(session.get(), back.data(), memory, 20)), "OK");
  EXPECT_EQ(back, data.scale);
  EXPECT_EQ(text(axle_device_free(session.get(), memory)), "OK");
  EXPECT_EQ(text(axle_device_free(session.get(), memory)),
            "InvalidArgument: 'data' is not a live allocation of this session");
  EXPECT_THAT(text(axle_device_allocate(session.get(), i64{1} << 60, &memory)),
              testing::StartsWith("OutOfMemory: cannot allocate 1152921504606846976 bytes"));
}

TEST(Profile, DescribesEachLaunchOnRequest) {
  for (const AxleTarget target : {AXLE_CPU, AXLE_CUDA_EMULATED}) {
    Session session = value_of(Session::create(lookup_model(target)));
    Lookup data(8, 64);
    ASSERT_EQ(text(session.call_host(0, data.arguments())), "OK");
    EXPECT_EQ(session.last_call().profile, nullptr);
    ASSERT_EQ(text(session.set_profiling(true)), "OK");
    ASSERT_EQ(text(session.call_host(0, data.arguments())), "OK");
    ASSERT_EQ(session.last_call().launches, 2);
    const AxleLaunchProfile& second = session.last_call().profile[1];
    EXPECT_STREQ(second.kernel, "scale_rows");
    EXPECT_STREQ(second.source, "lookup.cc:13");
    EXPECT_GT(second.seconds, 0);
    EXPECT_EQ(second.bytes, 24 * 512);
    EXPECT_EQ(second.operations, 6 * 512);
  }
}

TEST(Signature, GivesOutputExtents) {
  const AxleProgram& program = lookup_program(AXLE_CPU);
  EXPECT_EQ(axle_find_function(&program, "decode"), -1);
  Lookup data(4, 7);
  const auto arguments = data.arguments();
  std::array<i64, 3> extents{};
  ASSERT_EQ(text(axle_output_extents(&program, 0, arguments.data(), 2, 0, extents.data())), "OK");
  EXPECT_THAT(extents, ElementsAre(4, 7, 3));
  EXPECT_EQ(text(axle_output_extents(&program, 0, arguments.data(), 2, 1, extents.data())),
            "InvalidArgument: function 'forward' has no output number 1; it has 1");
  const HostTensor rows = value_of(make_outputs(program, 0, {arguments[0], arguments[1]})).at(0);
  EXPECT_THAT(rows.axes, ElementsAre("batch", "token", "next"));
  EXPECT_EQ(rows.data.size(), sizeof(f32) * 4 * 7 * 3);
}

TEST(Faults, HaveAMessageForEachKindAndStopLaunches) {
  Script script(AXLE_CPU);
  script.run_tasks = [](i64, i64) { ADD_FAILURE() << "launched after a fault"; };
  const auto message = [&](AxleFault fault) {
    script.before_launch = [=](AxleFault& word) { word = fault; };
    return text(script.session().call(0, {}));
  };
  EXPECT_EQ(message({2, -1, 5}), "IndexOutOfRange: an index is -1, but axis 'token' has extent 5 (lookup.cc:13)");
  EXPECT_EQ(message({3, 0, 0}), "DivisionByZero: 'count' holds 0 in an integer division (lookup.cc:14)");
  EXPECT_EQ(message({4, 0, 0}), "DivisionByZero: a divisor is 0 in an integer division");
  EXPECT_EQ(message({5, 0, 0}), "EmptyAxis: axis 'token' has extent 0, so it has no argmax or argmin (lookup.cc:15)");
}

TEST(Sessions, TellASecondThreadThatTheyAreBusy) {
  Script script(AXLE_CPU);
  Session session = script.session();
  std::string second;
  script.run_tasks = [&](i64, i64) { std::thread([&] { second = text(session.call(0, {})); }).join(); };
  EXPECT_EQ(text(session.call(0, {})), "OK");
  EXPECT_EQ(second, "Busy: another thread is using this session; give each thread a session of its own");
}

TEST(Sessions, KeepExceptionsFromTheHost) {
  Script script(AXLE_REFERENCE);
  script.before_launch = [](AxleFault&) { throw std::bad_alloc(); };
  EXPECT_EQ(text(script.session().call(0, {})), "OutOfMemory: the host has no memory left");
}

TEST(Variants, AreChosenByWhatTheCpuRuns) {
  const std::array<AxleVariant, 2> variants = {
      {{"x86-64-v4", nullptr, 0, nullptr}, {"x86-64-v3", nullptr, 0, nullptr}}};
  AxleProgram program = lookup_program(AXLE_CPU);
  program.variants = variants.data();
  program.variant_count = 2;
  const std::array<std::string_view, 3> levels = {"x86-64-v4", "x86-64-v3", "x86-64-v2"};
  EXPECT_EQ(&choose_variant(program, levels), &variants[0]);
  EXPECT_EQ(&choose_variant(program, std::span(levels).last(2)), &variants[1]);
  EXPECT_EQ(text(guarded([&] { choose_variant(program, std::span(levels).last(1)); })),
            "Unsupported: model 'lookup' needs a CPU of at least x86-64-v3, but found x86-64-v2");
#if defined(__x86_64__)
  const auto runs = [](std::string_view name) { return std::ranges::count(runnable_variants(), name) == 1; };
  EXPECT_EQ(runs("x86-64-v3"), __builtin_cpu_supports("avx2") != 0);
  EXPECT_EQ(runs("x86-64-v4"), __builtin_cpu_supports("avx512vl") != 0);
  EXPECT_EQ(runs("x86-64-v4-vnni"), __builtin_cpu_supports("avx512vnni") != 0);
#endif
}

TEST(Variants, MustBeOfThisAbi) {
  AxleProgram program = lookup_program(AXLE_CPU);
  program.abi_version = 99;
  EXPECT_EQ(text(Model::load(program)), "Unsupported: the object has ABI version 99, but this runtime needs version " +
                                            std::to_string(AXLE_ABI_VERSION) + "; compile the model again");
}

}  // namespace
}  // namespace axle::runtime::test
