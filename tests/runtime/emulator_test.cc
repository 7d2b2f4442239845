// The emulated GPU runs right kernels and exposes wrong ones.
#include <array>
#include <bit>
#include <cstdint>
#include <numeric>

#include <axle/narrow_float.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/runtime/programs.h"

namespace axle::runtime::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class EmulatorTest : public testing::Test {
 protected:
  std::string run(std::function<void(AxleEmulatedThread&)> kernel, bool reverse = false) {
    script.run_thread = std::move(kernel);
    Session session = script.session({0, {}, nullptr, reverse ? 1 : 0, nullptr});
    EXPECT_EQ(text(axle_device_allocate(session.get(), 40, reinterpret_cast<void**>(&memory))), "OK");
    return text(session.call_host(0, {}));
  }

  Script script{AXLE_CUDA_EMULATED};
  char* memory = nullptr;  // 40 bytes on the device
};

TEST_F(EmulatorTest, SumsThroughShufflesAndSharedMemoryInBothOrders) {
  script.kernel.threads = 1024;
  script.kernel.shared_bytes = 128;
  script.tasks = 2;
  for (const bool reverse : {false, true}) {
    std::vector<std::uint32_t> totals;
    const auto kernel = [&](AxleEmulatedThread& self) {
      const auto warp_sum = [&](std::uint32_t value) {
        for (std::uint32_t step = 16; step > 0; step /= 2) value += self.shuffle(&self, value, self.thread % 32 ^ step);
        return value;
      };
      auto* partial = static_cast<std::uint32_t*>(self.shared);
      partial[self.thread / 32] = warp_sum(self.thread);
      self.barrier(&self);
      totals.push_back(warp_sum(partial[self.thread % 32]));
    };
    ASSERT_EQ(run(kernel, reverse), "OK");
    EXPECT_EQ(totals.size(), 2048);
    EXPECT_THAT(totals, Each(1023 * 512));
  }
}

TEST_F(EmulatorTest, RunsAFewBlocksInTheOrderAsked) {
  script.tasks = 1000;
  std::vector<i64> order;
  const auto kernel = [&](AxleEmulatedThread& self) {
    if (self.thread % 40 == 0) order.push_back(1000 * self.block_count + 100 * self.block + self.thread);
  };
  ASSERT_EQ(run(kernel), "OK");
  EXPECT_THAT(order, ElementsAre(3000, 3040, 3100, 3140, 3200, 3240));
  order.clear();
  ASSERT_EQ(run(kernel, true), "OK");
  EXPECT_THAT(order, ElementsAre(3240, 3200, 3140, 3100, 3040, 3000));
}

TEST_F(EmulatorTest, PoisonsDeviceMemoryAndEachBlocksSharedMemory) {
  script.kernel.shared_bytes = 4;
  script.tasks = 2;
  std::vector<i32> seen;
  const auto kernel = [&](AxleEmulatedThread& self) {
    if (self.thread != 0) return;
    seen.push_back(std::exchange(*static_cast<i32*>(self.shared), 7));
    seen.push_back(*reinterpret_cast<i32*>(memory));
  };
  ASSERT_EQ(run(kernel), "OK");
  EXPECT_THAT(seen, ElementsAre(-1, -1, -1, -1));
}

TEST_F(EmulatorTest, FaultsOnStrayAndMisalignedAccesses) {
  const auto accessing = [&](i64 offset, i64 bytes) {
    return run([&](AxleEmulatedThread& self) { self.access(&self, memory + offset, bytes); });
  };
  EXPECT_EQ(accessing(32, 8), "OK");
  EXPECT_THAT(accessing(32, 16), HasSubstr("thread 0 accesses 16 bytes outside every device allocation"));
  EXPECT_THAT(accessing(-4, 4), HasSubstr("outside every device allocation"));
  EXPECT_THAT(accessing(8, 16), HasSubstr("accesses 16 bytes at a misaligned address (CUDA error 716)"));
  script.kernel.shared_bytes = 63;
  EXPECT_THAT(run([](AxleEmulatedThread& self) { static_cast<char*>(self.shared)[self.thread] = 0; }),
              HasSubstr("the block writes past its 63 bytes of shared memory"));
}

TEST_F(EmulatorTest, FaultsWhereThreadsWouldWaitForever) {
  const auto early_exit = [](AxleEmulatedThread& self) {
    if (self.thread < 32) self.barrier(&self);
  };
  EXPECT_EQ(run(early_exit),
            "DeviceFault: in block 0 of kernel 'script', thread 0 waits at a barrier while thread 32 has exited (CUDA "
            "error 719)");
  const auto split_warp = [](AxleEmulatedThread& self) {
    if (self.thread != 5) self.shuffle(&self, 0, 0);
    self.barrier(&self);
  };
  EXPECT_THAT(run(split_warp), HasSubstr("thread 0 waits at a shuffle while thread 5 waits at a barrier"));
  EXPECT_THAT(run([](AxleEmulatedThread& self) { self.shuffle(&self, 0, 32); }), HasSubstr("shuffles from lane 32"));
  EXPECT_EQ(run([](AxleEmulatedThread& self) { self.barrier(&self); }), "OK");
}

TEST_F(EmulatorTest, ACopyLandsOnlyWhenAWaitCoversItsGroup) {
  script.kernel.shared_bytes = 32;
  script.tasks = 1;
  std::vector<std::array<i32, 3>> seen;
  const auto kernel = [&](AxleEmulatedThread& self) {
    if (self.thread != 0) return;
    auto* from = reinterpret_cast<i32*>(memory);
    auto* to = static_cast<i32*>(self.shared);
    const auto look_after_wait = [&](i64 groups_left) {
      self.wait_for_copies(&self, groups_left);
      seen.push_back({to[3], to[5], to[6]});
    };
    std::iota(from, from + 10, 100);
    std::fill_n(to, 8, 7);
    self.copy_async(&self, to, from, 16);
    look_after_wait(0);
    self.commit_copies(&self);
    self.copy_async(&self, to + 4, from + 8, 8);
    self.commit_copies(&self);
    for (const i64 groups_left : {2, 1, 0}) look_after_wait(groups_left);
  };
  ASSERT_EQ(run(kernel), "OK");
  EXPECT_THAT(seen, ElementsAre(ElementsAre(-1, 7, 7), ElementsAre(-1, -1, -1), ElementsAre(103, -1, -1),
                                ElementsAre(103, 109, 0)));
}

TEST_F(EmulatorTest, FaultsOnStrayAndMisalignedCopies) {
  script.kernel.shared_bytes = 32;
  const auto copying = [&](i64 to, i64 from, i64 bytes) {
    return run([&](AxleEmulatedThread& self) {
      self.copy_async(&self, static_cast<char*>(self.shared) + to, memory + from, bytes);
    });
  };
  EXPECT_THAT(copying(0, 32, 12), HasSubstr("accesses 12 bytes outside every device allocation"));
  EXPECT_THAT(copying(0, 8, 8), HasSubstr("misaligned"));
  EXPECT_THAT(copying(8, 0, 16), HasSubstr("misaligned"));
  EXPECT_THAT(copying(32, 0, 16), HasSubstr("outside the block's shared memory"));
  EXPECT_THAT(copying(0, 0, 17), HasSubstr("copies 17 bytes at once"));
}

// The element at row r and column c of matrix m is 0xMRC. Thread 9 is the second of the third group of four.
TEST_F(EmulatorTest, LoadsMatricesInTheLayoutOfPtx) {
  script.kernel.threads = 32;
  script.kernel.shared_bytes = 512;
  const auto registers_of_thread_9 = [&](i64 transposed) {
    std::array<std::array<std::uint32_t, 4>, 32> registers{};
    const auto kernel = [&](AxleEmulatedThread& self) {
      auto* row = static_cast<std::uint16_t*>(self.shared) + 8 * (31 - self.thread);
      std::iota(row, row + 8, self.thread / 8 * 0x100 + self.thread % 8 * 0x10);
      self.barrier(&self);
      self.load_matrices(&self, registers[self.thread].data(), row, transposed);
    };
    EXPECT_EQ(run(kernel), "OK");
    return registers[9];
  };
  EXPECT_THAT(registers_of_thread_9(0), ElementsAre(0x0023'0022, 0x0123'0122, 0x0223'0222, 0x0323'0322));
  EXPECT_THAT(registers_of_thread_9(1), ElementsAre(0x0032'0022, 0x0132'0122, 0x0232'0222, 0x0332'0322));
}

// The only product is A[10][11] * B[11][5]: a7 of thread 9 times b3 of thread 21, into c3 of thread 10.
TEST_F(EmulatorTest, MultipliesMatricesInTheLayoutOfPtx) {
  script.kernel.threads = 32;
  script.tasks = 1;
  std::vector<float> sums(128);
  const auto kernel = [&](AxleEmulatedThread& self) {
    std::array<std::uint32_t, 10> registers{};
    if (self.thread == 9) registers[3] = std::uint32_t{narrow<bf16>(3).bits} << 16;
    if (self.thread == 21) registers[5] = std::uint32_t{narrow<bf16>(5).bits} << 16;
    std::fill_n(&registers[6], 4, std::bit_cast<std::uint32_t>(1.0F));
    self.multiply_matrices(&self, registers.data(), AXLE_BF16);
    for (int i = 0; i < 4; ++i) sums[4 * self.thread + i] = std::bit_cast<float>(registers[6 + i]);
  };
  ASSERT_EQ(run(kernel), "OK");
  std::vector<float> expected(128, 1);
  expected[43] = 16;
  EXPECT_EQ(sums, expected);
}

TEST_F(EmulatorTest, RefusesABlockThatNoGpuHolds) {
  script.kernel.shared_bytes = 228 << 10;
  EXPECT_THAT(run([](AxleEmulatedThread&) {}), HasSubstr("cannot launch a kernel"));
}

}  // namespace
}  // namespace axle::runtime::test
