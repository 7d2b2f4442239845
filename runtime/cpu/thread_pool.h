// Shares the tasks of a launch among threads.
//
// A launch is cut into chunks, and each thread is dealt a contiguous run of them, so that launches over the same data
// meet it in the same cache. A thread takes its own from the front, then steals others' from the back. The launch is
// over when all chunks are done, whoever did them: the caller never waits for a worker that holds none.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <axle/dtype.h>
#include <axle/runtime.h>

namespace axle::runtime {

class ThreadPool {
 public:
  // `threads` counts the caller. Workers start with the first launch that is worth sharing, unless `host` has them.
  ThreadPool(i64 threads, AxlePool host);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  void run(const AxleKernel& kernel, const AxleLaunch& launch);
  // Runs jobs that move `bytes` in all. If some throw, so does this, with the exception of the first in the list.
  void run(std::span<const std::function<void()>> jobs, i64 bytes);

  i64 threads() const { return std::ssize(seats_); }

 private:
  // Adjacent cache lines are fetched in pairs.
  static constexpr int line = 128;

  // Aligned so that clang exchanges it with one instruction, and applications need no libatomic.
  struct alignas(8) Range {
    std::uint32_t begin;
    std::uint32_t end;
  };

  // One for each thread; the caller has the first.
  struct Seat {
    alignas(line) std::atomic<Range> chunks = Range{0, 0};
    alignas(line) std::atomic<std::uint32_t> asleep = 0;  // a futex
    ThreadPool* pool = nullptr;
    std::optional<pthread_t> worker;

    bool has_work() const;
    std::optional<i64> take(bool from_front);
    void sleep_unless(const auto& ready);
    void wake();
  };

  // A thread may read this only while it holds a chunk, which keeps the launch from ending.
  struct Job {
    void (*run_tasks)(const i64* arguments, i64 begin, i64 end);
    const i64* arguments;
    i64 chunk_tasks;    // in each chunk,
    i64 longer_chunks;  // but this many have one more
  };

  void start_workers();
  void serve(Seat& seat);
  void wake_after(i64 seat);
  void work(i64 seat);

  std::vector<Seat> seats_;
  AxlePool host_;
  std::optional<i64> started_in_;  // the fork generation in which the workers exist
  std::atomic<bool> stopping_ = false;
  alignas(line) Job job_{};
  std::atomic<i64> participants_ = 0;
  alignas(line) std::atomic<i64> unfinished_ = 0;
};

}  // namespace axle::runtime
