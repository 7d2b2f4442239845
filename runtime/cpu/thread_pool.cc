// Shares the tasks of a launch among threads.
#include "runtime/cpu/thread_pool.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <csignal>
#include <exception>

#include "runtime/float_environment.h"

namespace axle::runtime {
namespace {

using namespace std::chrono_literals;

// What one core gets through in a nanosecond from its cache.
constexpr i64 operations_per_ns = 30;
constexpr i64 bytes_per_ns = 40;
// Less work than this does not pay for the cache lines that bring it to a thread, or for taking a chunk.
constexpr i64 least_thread_ns = 1500;
constexpr i64 least_chunk_ns = 1000;
constexpr i64 most_chunks_per_thread = 64;

// An idle thread spins through the gaps between launches and between the calls of a loop. It does not yield, since
// Linux would then give its whole turn to any other process.
constexpr auto sleep_after = 200us;

// A forked child has none of its parent's workers.
std::atomic<i64> fork_generation = 0;

void relax() {
#if defined(__x86_64__)
  asm volatile("pause");
#else
  asm volatile("isb");
#endif
}

// Returns false if `ready` is still false when it is time to sleep.
bool spin_until(const auto& ready) {
  const auto spin = [&] {
    for (int i = 0; i < 64; ++i) {
      if (ready()) return true;
      relax();
    }
    return false;
  };
  if (spin()) return true;
  const auto start = std::chrono::steady_clock::now();
  while (!spin()) {
    if (std::chrono::steady_clock::now() - start > sleep_after) return false;
  }
  return true;
}

void futex(std::atomic<std::uint32_t>& word, int operation) { syscall(SYS_futex, &word, operation, 1, nullptr); }

// Linux may queue a new thread behind its busy creator and take milliseconds to move it. This moves it at once, and
// then leaves it free to run anywhere again.
void move_off_this_processor(pthread_t thread) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(sched_getcpu(), &others);
  if (pthread_setaffinity_np(thread, sizeof others, &others) == 0)
    pthread_setaffinity_np(thread, sizeof allowed, &allowed);
}

}  // namespace

bool ThreadPool::Seat::has_work() const {
  const Range range = chunks.load();
  return range.begin != range.end;
}

// A slow thread may succeed here on an equal range of a later launch. That is sound: it then reads the later job.
std::optional<i64> ThreadPool::Seat::take(bool from_front) {
  for (Range range = chunks.load(std::memory_order_relaxed); range.begin != range.end;) {
    const Range rest = from_front ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
    if (chunks.compare_exchange_weak(range, rest, std::memory_order_acquire, std::memory_order_relaxed)) {
      return from_front ? range.begin : rest.end;
    }
  }
  return std::nullopt;
}

void ThreadPool::Seat::sleep_unless(const auto& ready) {
  asleep = 1;
  if (!ready()) futex(asleep, FUTEX_WAIT_PRIVATE);
  asleep = 0;
}

void ThreadPool::Seat::wake() {
  if (asleep.exchange(0) != 0) futex(asleep, FUTEX_WAKE_PRIVATE);
}

ThreadPool::ThreadPool(i64 threads, AxlePool host) : seats_(threads), host_(host) {}

ThreadPool::~ThreadPool() {
  if (started_in_ != fork_generation.load()) return;
  stopping_ = true;
  for (Seat& seat : seats_) seat.wake();
  for (const Seat& seat : seats_) {
    if (seat.worker) pthread_join(*seat.worker, nullptr);
  }
}

void ThreadPool::run(std::span<const std::function<void()>> jobs, i64 bytes) {
  std::vector<std::exception_ptr> failures(jobs.size());
  const std::array arguments = {std::bit_cast<i64>(jobs.data()), std::bit_cast<i64>(failures.data())};
  AxleKernel kernel{};
  kernel.run_tasks = [](const i64* arguments, i64 begin, i64 end) {
    for (i64 i = begin; i < end; ++i) {
      try {
        std::bit_cast<const std::function<void()>*>(arguments[0])[i]();
      } catch (...) {
        std::bit_cast<std::exception_ptr*>(arguments[1])[i] = std::current_exception();
      }
    }
  };
  run(kernel, {0, std::ssize(jobs), bytes, 0, nullptr, arguments.data()});
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

void ThreadPool::start_workers() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++fork_generation; });
  started_in_ = fork_generation.load();

  // Workers inherit a mask that leaves the host's signals to the host's threads.
  sigset_t blocked;
  sigset_t original;
  sigfillset(&blocked);
  for (const int own : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&blocked, own);
  pthread_sigmask(SIG_BLOCK, &blocked, &original);
  const auto main = [](void* opaque) -> void* {
    auto& seat = *static_cast<Seat*>(opaque);
    seat.pool->serve(seat);
    return nullptr;
  };
  for (i64 i = 1; i < threads(); ++i) {
    Seat& seat = seats_[i];
    seat.pool = this;
    seat.asleep = 0;
    seat.worker.reset();
    // If the system refuses a thread, the others steal its chunks.
    pthread_t worker{};
    if (pthread_create(&worker, nullptr, main, &seat) != 0) continue;
    seat.worker = worker;
    move_off_this_processor(worker);
  }
  pthread_sigmask(SIG_SETMASK, &original, nullptr);
}

void ThreadPool::serve(Seat& seat) {
  pthread_setname_np(pthread_self(), "axle-worker");
  const DefaultFloatEnvironment environment;
  const i64 index = &seat - seats_.data();
  while (!stopping_) {
    wake_after(index);
    work(index);
    if (const auto wanted = [&] { return seat.has_work() || stopping_; }; !spin_until(wanted))
      seat.sleep_unless(wanted);
  }
}

// Waking is a system call, so it spreads as a tree and costs no thread more than two.
void ThreadPool::wake_after(i64 seat) {
  // Either we see that a worker has gone to sleep, or it sees the chunks that it was dealt.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (i64 next = 2 * seat + 1; next < std::min(2 * seat + 3, threads()); ++next) {
    if (seats_[next].asleep != 0 && seats_[next].has_work()) seats_[next].wake();
  }
}

void ThreadPool::work(i64 seat) {
  const i64 participants = participants_.load(std::memory_order_relaxed);
  const auto drain = [&](i64 owner) {
    i64 done = 0;
    for (; const auto chunk = seats_[owner].take(owner == seat); ++done) {
      const auto first_task = [&](i64 index) { return index * job_.chunk_tasks + std::min(index, job_.longer_chunks); };
      job_.run_tasks(job_.arguments, first_task(*chunk), first_task(*chunk + 1));
    }
    if (done > 0 && unfinished_.fetch_sub(done) == done && seats_[0].asleep != 0) seats_[0].wake();
  };
  for (i64 owner = seat; owner < participants; ++owner) drain(owner);
  for (i64 owner = 0; owner < std::min(seat, participants); ++owner) drain(owner);
}

void ThreadPool::run(const AxleKernel& kernel, const AxleLaunch& launch) {
  const i64 ns = std::max(launch.operations / operations_per_ns, launch.bytes / bytes_per_ns);
  const i64 participants = std::min({threads(), launch.tasks, ns / least_thread_ns});
  if (participants <= 1) return kernel.run_tasks(launch.arguments, 0, launch.tasks);

  const i64 chunks_per_thread = std::min(ns / participants / least_chunk_ns, most_chunks_per_thread);
  const i64 chunks = std::min(launch.tasks, participants * chunks_per_thread);
  job_ = {kernel.run_tasks, launch.arguments, launch.tasks / chunks, launch.tasks % chunks};
  participants_.store(participants, std::memory_order_relaxed);
  unfinished_.store(chunks, std::memory_order_relaxed);
  // Last seat first, so that a worker that sees its own chunks also sees those of the workers it has to wake.
  const auto first_chunk = [&](i64 seat) { return static_cast<std::uint32_t>(seat * chunks / participants); };
  for (i64 seat = participants - 1; seat >= 0; --seat) {
    seats_[seat].chunks.store({first_chunk(seat), first_chunk(seat + 1)}, std::memory_order_release);
  }

  if (host_.run != nullptr) {
    const auto body = [](void* pool, i64 seat) {
      const DefaultFloatEnvironment environment;
      static_cast<ThreadPool*>(pool)->work(seat);
    };
    return host_.run(host_.context, participants, body, this);
  }
  if (started_in_ != fork_generation.load(std::memory_order_relaxed)) start_workers();
  wake_after(0);
  work(0);
  const auto is_done = [&] { return unfinished_ == 0; };
  while (!spin_until(is_done)) seats_[0].sleep_unless(is_done);
}

}  // namespace axle::runtime
