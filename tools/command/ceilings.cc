// Times a read loop and a multiply-add loop on the widest vectors that the CPU has.
#include "tools/command/ceilings.h"

#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <new>
#include <thread>
#include <vector>

namespace axle::command {
namespace {

using Clock = std::chrono::steady_clock;

// Hardware prefetchers follow several streams faster than one.
constexpr std::int64_t streams = 4;
// Enough independent sums to fill the pipelines, and few enough for sixteen registers.
constexpr int chains = 12;
constexpr std::int64_t page = 4096;
constexpr std::int64_t huge_page = std::int64_t{2} << 20;

using Floats128 [[gnu::vector_size(16)]] = float;

// They take the instruction set of the function that they are inlined into.
template <class Floats>
struct Loops {
  [[gnu::always_inline]] static void read(const char* data, std::int64_t size) {
    const auto* vectors = reinterpret_cast<const Floats*>(data);
    const std::int64_t length = size / std::int64_t{sizeof(Floats)} / streams;
    using Words = decltype(Floats{} < Floats{});
    Words sums[streams] = {};
    for (std::int64_t i = 0; i < length; ++i) {
#pragma GCC unroll 16
      for (std::int64_t s = 0; s < streams; ++s) sums[s] |= (Words)vectors[s * length + i];
    }
    for (const Words& sum : sums) {
      [[maybe_unused]] volatile Words kept = sum;
    }
  }

  [[gnu::always_inline]] static void multiply_add(std::int64_t steps) {
    const volatile float unknown = 0.5F;
    const Floats half = Floats{} + unknown;
    Floats sums[chains];
    for (Floats& sum : sums) sum = Floats{} + unknown;
    for (std::int64_t i = 0; i < steps; ++i) {
#pragma GCC unroll 16
      for (Floats& sum : sums) sum = sum * half + half;
    }
    for (const Floats& sum : sums) {
      [[maybe_unused]] volatile Floats kept = sum;
    }
  }
};

struct Kernels {
  int lanes;
  void (*read)(const char* data, std::int64_t size);
  void (*multiply_add)(std::int64_t steps);
};

#ifdef __x86_64__
using Floats256 [[gnu::vector_size(32)]] = float;
using Floats512 [[gnu::vector_size(64)]] = float;

[[gnu::target("avx512f")]] void read_512(const char* data, std::int64_t size) { Loops<Floats512>::read(data, size); }
[[gnu::target("avx512f")]] void multiply_add_512(std::int64_t steps) { Loops<Floats512>::multiply_add(steps); }
[[gnu::target("avx2,fma")]] void read_256(const char* data, std::int64_t size) { Loops<Floats256>::read(data, size); }
[[gnu::target("avx2,fma")]] void multiply_add_256(std::int64_t steps) { Loops<Floats256>::multiply_add(steps); }
#endif

Kernels widest_kernels() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return {16, read_512, multiply_add_512};
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return {8, read_256, multiply_add_256};
#endif
  return {4, Loops<Floats128>::read, Loops<Floats128>::multiply_add};
}

// The trials are over before the scheduler would spread new threads, so each takes a processor itself.
void pin_to_processor(int thread) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  const int wanted = thread % CPU_COUNT(&allowed);
  for (int cpu = 0, position = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed) && position++ != wanted) CPU_CLR(cpu, &allowed);
  }
  sched_setaffinity(0, sizeof allowed, &allowed);
}

// The least time of several trials in which every thread runs `work`, given its number.
double best_seconds(int threads, const std::function<void(int)>& work) {
  constexpr int trials = 7;
  std::vector<Clock::time_point> marks;
  marks.reserve(trials + 1);
  std::barrier all_done(threads, [&]() noexcept { marks.push_back(Clock::now()); });
  {
    std::vector<std::jthread> team;
    team.reserve(threads);
    for (int thread = 0; thread < threads; ++thread) {
      team.emplace_back([&, thread] {
        pin_to_processor(thread);
        for (int trial = 0; trial <= trials; ++trial) {
          work(thread);
          all_done.arrive_and_wait();
        }
      });
    }
  }
  Clock::duration best = Clock::duration::max();
  for (int trial = 0; trial < trials; ++trial) best = std::min(best, marks[trial + 1] - marks[trial]);
  return std::chrono::duration<double>(best).count();
}

double read_bandwidth(const Kernels& kernels, std::int64_t working_set, int threads) {
  // Past every cache, more bytes tell nothing new.
  constexpr std::int64_t largest = std::int64_t{1} << 30;
  constexpr std::int64_t least_per_trial = std::int64_t{64} << 20;
  const std::int64_t share = (std::min(working_set, largest) / threads / page + 1) * page;
  const std::int64_t size = (share * threads / huge_page + 1) * huge_page;
  const std::unique_ptr<char, decltype(&std::free)> data(static_cast<char*>(std::aligned_alloc(huge_page, size)),
                                                         std::free);
  if (!data) throw std::bad_alloc();
  madvise(data.get(), size, MADV_HUGEPAGE);
  std::memset(data.get(), 1, size);
  const std::int64_t passes = least_per_trial / share + 1;
  const double seconds = best_seconds(threads, [&](int thread) {
    for (std::int64_t pass = 0; pass < passes; ++pass) kernels.read(data.get() + thread * share, share);
  });
  return static_cast<double>(share * passes * threads) / seconds;
}

double peak_rate(const Kernels& kernels, int threads) {
  constexpr std::int64_t steps = 2'000'000;
  const double seconds = best_seconds(threads, [&](int) { kernels.multiply_add(steps); });
  return 2.0 * steps * chains * kernels.lanes * threads / seconds;
}

}  // namespace

double Ceilings::floor_ms(std::int64_t bytes, std::int64_t operations) const {
  return 1e3 * std::max(static_cast<double>(bytes) / bytes_per_second,
                        static_cast<double>(operations) / operations_per_second);
}

Ceilings measure_ceilings(std::int64_t working_set, int threads) {
  const Kernels kernels = widest_kernels();
  return {read_bandwidth(kernels, working_set, threads), peak_rate(kernels, threads)};
}

}  // namespace axle::command
