// Calls on DLPack tensors. tests/tools/python_test.py exchanges them with NumPy and PyTorch.
#include <axle/runtime/dlpack.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "runtime/dlpack_abi.h"
#include "tests/runtime/programs.h"

namespace axle::runtime::test {
namespace {

using dlpack::Versioned;
using testing::Each;
using testing::ElementsAre;

constexpr dlpack::Place gpu = {dlpack::cuda, 0};

DLManagedTensorVersioned* closed(Versioned* tensor) { return reinterpret_cast<DLManagedTensorVersioned*>(tensor); }

class DLPackTest : public testing::TestWithParam<AxleTarget> {
 protected:
  // Counts the calls of its deleter.
  Versioned lend(void* values, dlpack::TypeCode code, i32 rank, i64* extents) {
    const auto count = [](Versioned* self) { ++*static_cast<int*>(self->owner); };
    return {1, 3, &deletions, count, 0, {values, {dlpack::cpu, 0}, rank, {code, 32, 1}, extents, nullptr, 0}};
  }

  std::string call() { return text(axle_call_dlpack(session.get(), 0, arguments.data(), 3)); }

  std::string refusal() {
    const std::string message = call();
    EXPECT_THAT(data.rows, Each(-1));
    return message;
  }

  const dlpack::Tensor& output() const { return reinterpret_cast<Versioned*>(arguments[2])->tensor; }
  // Destroys the session, and with it the model.
  void close() { const Session closing = std::move(session); }

  Session session = value_of(Session::create(lookup_model(GetParam())));
  Lookup data{2, 5};
  int deletions = 0;
  Versioned ids = lend(data.ids.data(), dlpack::integer, 2, data.extents.data());
  Versioned scale = lend(data.scale.data(), dlpack::ieee_float, 1, &data.extents[1]);
  Versioned rows = lend(data.rows.data(), dlpack::ieee_float, 3, data.extents.data());
  std::array<DLManagedTensorVersioned*, 3> arguments = {closed(&ids), closed(&scale), closed(&rows)};
};

INSTANTIATE_TEST_SUITE_P(Targets, DLPackTest, testing::Values(AXLE_CPU, AXLE_CUDA_EMULATED));

TEST_P(DLPackTest, BorrowsItsArguments) {
  ids.flags = dlpack::read_only;
  scale.tensor.place.type = dlpack::cuda_pinned;
  std::vector<f32> padded(32, -1);
  rows.tensor.data = padded.data();
  rows.tensor.byte_offset = 2 * sizeof(f32);
  ASSERT_EQ(call(), "OK");
  EXPECT_EQ(std::vector(padded.begin() + 2, padded.end()), data.expected());
  EXPECT_EQ(padded[1], -1);
  close();
  EXPECT_EQ(deletions, 0);
}

TEST_P(DLPackTest, FollowsTheStridesOfInputs) {
  const std::vector<i32> stored = {1, 0, 2, 1, 0, 2, 1, 0, 2, 2};
  std::array<i64, 2> transposed_and_reversed = {1, -2};
  ids.tensor.data = const_cast<i32*>(stored.data());
  ids.tensor.byte_offset = 8 * sizeof(i32);
  ids.tensor.strides = transposed_and_reversed.data();
  i64 broadcast = 0;
  scale.tensor.strides = &broadcast;
  ASSERT_EQ(call(), "OK");
  data.ids = {2, 1, 0, 2, 1, 2, 0, 2, 1, 0};
  data.scale.assign(5, 1);
  EXPECT_EQ(data.rows, data.expected());
}

TEST_P(DLPackTest, RefusesAStridedOutputUnlessNoStepIsTaken) {
  std::array<i64, 3> strides = {99, 3, 1};
  rows.tensor.strides = strides.data();
  EXPECT_EQ(refusal(),
            "InvalidArgument: output 'rows' has the strides [99, 3, 1], but must be dense and row-major; pass a "
            "contiguous tensor");
  data.extents[0] = 1;
  EXPECT_EQ(call(), "OK");
  data.extents = {2, 0, 3};
  EXPECT_EQ(call(), "OK");
}

TEST_P(DLPackTest, AllocatesAnOutputThatOutlivesTheModel) {
  arguments[2] = nullptr;
  ASSERT_EQ(call(), "OK");
  close();
  EXPECT_EQ(output().place.type, dlpack::cpu);
  EXPECT_EQ(output().element, rows.tensor.element);
  EXPECT_THAT(std::vector(output().extents, output().extents + output().rank), ElementsAre(2, 5, 3));
  EXPECT_THAT(std::vector(output().strides, output().strides + output().rank), ElementsAre(15, 3, 1));
  const auto* values = static_cast<const f32*>(output().data);
  EXPECT_EQ(std::vector(values, values + 30), data.expected());
  axle_dlpack_free(arguments[2]);
}

TEST_P(DLPackTest, GivesNoOutputAfterAFailure) {
  arguments[2] = nullptr;
  data.ids[3] = 7;
  EXPECT_THAT(call(), testing::StartsWith("IndexOutOfRange"));
  EXPECT_EQ(arguments[2], nullptr);
  data.extents[0] = 0;
  ASSERT_EQ(call(), "OK");
  EXPECT_EQ(output().extents[0], 0);
  EXPECT_EQ(output().data, nullptr);
  axle_dlpack_free(arguments[2]);
}

TEST_P(DLPackTest, NamesWhatItRefuses) {
  rows.flags = dlpack::read_only;
  EXPECT_EQ(refusal(), "InvalidArgument: output 'rows' is read-only");
  arguments[2] = nullptr;
  // A broadcast can claim any size, and must not be copied for it.
  std::array<i64, 2> broadcast = {0, 0};
  ids.tensor.strides = broadcast.data();
  data.extents = {1 << 22, 1 << 22, 3};
  EXPECT_EQ(refusal(),
            "ShapeMismatch: axis 'batch' of input 'ids' has extent 4194304, but it must be from 0 to its bound 8");
  ids.tensor.element = {dlpack::integer, 64, 1};
  EXPECT_EQ(refusal(), "DTypeMismatch: input 'ids' is i64, but must be i32");
  scale.tensor.rank = 17;
  EXPECT_EQ(refusal(), "ShapeMismatch: input 'scale' has rank 17, outside 0 to 16");
  scale.tensor.element.lanes = 4;
  EXPECT_EQ(refusal(), "DTypeMismatch: input 'scale' is f32 x 4, but must be f32");
  scale.tensor.element = {dlpack::complex, 64, 1};
  EXPECT_EQ(refusal(), "DTypeMismatch: input 'scale' is complex64, but must be f32");
  scale.tensor.place = {dlpack::cuda, 1};
  EXPECT_EQ(refusal(), std::string("InvalidArgument: input 'scale' is on CUDA device 1, but the model is ") +
                           (GetParam() == AXLE_CPU ? "in host memory" : "on CUDA device 0"));
  scale.major = 2;
  EXPECT_EQ(refusal(), "Unsupported: input 'scale' is of DLPack 2.3, but must be of 1.x");
  arguments[0] = nullptr;
  EXPECT_EQ(refusal(), "InvalidArgument: input 'ids' is null");
  EXPECT_EQ(text(axle_call_dlpack(session.get(), 0, arguments.data(), 2)),
            "InvalidArgument: function 'forward' takes 3 arguments, but got 2");
}

TEST_P(DLPackTest, EachFormOwnsTheOneItWasMadeFrom) {
  DLManagedTensor* old = nullptr;
  ASSERT_EQ(text(axle_dlpack_drop_version(arguments[0], &old)), "OK");
  ASSERT_EQ(text(axle_dlpack_add_version(old, arguments.data())), "OK");
  ASSERT_EQ(call(), "OK");
  EXPECT_EQ(data.rows, data.expected());
  EXPECT_EQ(deletions, 0);
  axle_dlpack_free(arguments[0]);
  EXPECT_EQ(deletions, 1);

  scale.flags = dlpack::read_only;
  EXPECT_EQ(text(axle_dlpack_drop_version(arguments[1], &old)),
            "InvalidArgument: the tensor is read-only, which it could not say without its version");
  EXPECT_EQ(old, nullptr);
  EXPECT_EQ(deletions, 1);
}

class DLPackOnDevice : public DLPackTest {
 protected:
  void upload(Versioned& given, i64 bytes) {
    void* device = nullptr;
    ASSERT_EQ(text(axle_device_allocate(session.get(), bytes, &device)), "OK");
    ASSERT_EQ(text(axle_copy_to_device(session.get(), device, given.tensor.data, bytes)), "OK");
    given.tensor.data = device;
    given.tensor.place = gpu;
  }
};

INSTANTIATE_TEST_SUITE_P(Emulated, DLPackOnDevice, testing::Values(AXLE_CUDA_EMULATED));

TEST_P(DLPackOnDevice, StaysThere) {
  arguments[2] = nullptr;
  upload(ids, 40);
  EXPECT_EQ(call(), "InvalidArgument: input 'scale' is in host memory, but input 'ids' is on CUDA device 0");
  upload(scale, 20);
  i64 broadcast = 0;
  scale.tensor.strides = &broadcast;
  EXPECT_THAT(call(), testing::HasSubstr("input 'scale' has the strides [0], but must be dense"));
  scale.tensor.strides = nullptr;
  ASSERT_EQ(call(), "OK");
  EXPECT_EQ(output().place.type, dlpack::cuda);
  ASSERT_EQ(text(axle_copy_to_host(session.get(), data.rows.data(), output().data, 120)), "OK");
  EXPECT_EQ(data.rows, data.expected());
  close();
  axle_dlpack_free(arguments[2]);
}

}  // namespace
}  // namespace axle::runtime::test
