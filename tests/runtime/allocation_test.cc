// A call allocates nothing once its session has seen the size. This replaces operator new, so it is a program apart.
#include <atomic>
#include <cstdlib>
#include <new>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/runtime/programs.h"

namespace {
std::atomic<int> allocations = 0;
}  // namespace

void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

namespace axle::runtime::test {
namespace {

int allocations_in(Session& session, std::span<const AxleTensor> arguments) {
  const int before = allocations;
  const bool ok = session.call_host(0, arguments).ok();
  return ok ? allocations - before : -1;
}

TEST(Allocation, StopsOnceASizeWasSeen) {
  for (const AxleTarget target : {AXLE_CPU, AXLE_CUDA_EMULATED}) {
    Session session = value_of(Session::create(lookup_model(target)));
    Lookup large(8, 64);
    Lookup small(3, 7);
    EXPECT_GT(allocations_in(session, large.arguments()), 0);
    // The second call has the driver make its graph.
    if (target == AXLE_CUDA_EMULATED) allocations_in(session, large.arguments());
    EXPECT_EQ(allocations_in(session, large.arguments()), 0);
    EXPECT_EQ(allocations_in(session, small.arguments()), 0);
    EXPECT_EQ(allocations_in(session, large.arguments()), 0);
  }
}

TEST(Allocation, IsNotNeededToShareALaunch) {
  Script script(AXLE_CPU);
  script.tasks = 1000;
  script.run_tasks = [](i64, i64) {};
  Session session = script.session({3, {}, nullptr, 0, nullptr});
  EXPECT_EQ(allocations_in(session, {}), 0);
}

}  // namespace
}  // namespace axle::runtime::test
