// The emulated GPU runs right kernels and exposes wrong ones.
#include <cstdint>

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
    Session session = script.session({0, {}, nullptr, reverse ? 1 : 0});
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

TEST_F(EmulatorTest, RefusesABlockThatNoGpuHolds) {
  script.kernel.shared_bytes = 49 << 10;
  EXPECT_THAT(run([](AxleEmulatedThread&) {}), HasSubstr("cannot launch a kernel"));
}

}  // namespace
}  // namespace axle::runtime::test
