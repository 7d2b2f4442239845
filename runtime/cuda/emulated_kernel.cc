// Runs a CUDA kernel on the host. Each warp runs alone from one barrier to the next, and each of its threads alone from
// one shuffle to the next, so a missing barrier gives a wrong result in at least one of the two orders.
#include "runtime/cuda/emulated_kernel.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/cuda/fiber.h"
#include "runtime/error.h"
#include "runtime/float_environment.h"

namespace axle::runtime::cuda {
namespace {

constexpr i64 warp_size = 32;
constexpr i64 most_threads = 1024;
constexpr i64 most_shared_bytes = 48 << 10;
constexpr i64 most_blocks = 3;
constexpr i64 widest_access = 16;
// Shared memory is followed by this much poison, which must survive the block.
constexpr i64 shared_margin = 1024;

enum class Stop { exited, at_barrier, at_shuffle, faulted };

const char* describe(Stop stop) {
  return stop == Stop::exited ? "has exited" : stop == Stop::at_barrier ? "waits at a barrier" : "waits at a shuffle";
}

class Multiprocessor;

struct Thread : AxleEmulatedThread {
  Thread(Multiprocessor* owner, void (*main)(void*)) : AxleEmulatedThread{}, owner(owner), fiber(main, this) {}

  Multiprocessor* owner;
  Fiber fiber;
  Stop stop = Stop::exited;
  std::uint32_t sent = 0;
  std::uint32_t lane = 0;
  std::uint32_t received = 0;

  void pause(Stop reason) {
    stop = reason;
    fiber.pause();
  }
};

// Keeps its fibers and memory from one launch to the next.
class Multiprocessor {
 public:
  std::optional<DeviceFault> run(const AxleKernel& kernel, const i64* arguments, i64 grid, bool reverse,
                                 AddressRange (*allocation_at)(Address)) {
    kernel_ = &kernel;
    arguments_ = arguments;
    reverse_ = reverse;
    allocation_at_ = allocation_at;
    known_.clear();
    while (std::ssize(threads_) < kernel.threads) add_thread();
    const i64 blocks = std::min(grid, most_blocks);
    for (i64 i = 0; i < blocks && !fault_; ++i) run_block(in_order(i, blocks), blocks);
    // A fault leaves threads in the middle of the kernel.
    if (fault_) threads_.clear();
    return std::exchange(fault_, std::nullopt);
  }

 private:
  i64 in_order(i64 step, i64 count) const { return reverse_ ? count - 1 - step : step; }

  void add_thread() {
    auto thread = std::make_unique<Thread>(this, main);
    thread->thread = std::ssize(threads_);
    thread->shared = shared_.data();
    thread->barrier = barrier;
    thread->shuffle = shuffle;
    thread->access = access;
    threads_.push_back(std::move(thread));
  }

  void run_block(i64 block, i64 blocks) {
    const std::span shared(shared_.data(), kernel_->shared_bytes + shared_margin);
    std::ranges::fill(shared, poison);
    const auto threads = std::span(threads_).first(kernel_->threads);
    for (const auto& thread : threads) {
      thread->block = block;
      thread->block_count = blocks;
    }
    const i64 warps = kernel_->threads / warp_size;
    do {
      for (i64 i = 0; i < warps && !fault_; ++i) run_warp(threads.subspan(in_order(i, warps) * warp_size, warp_size));
    } while (stopped_together(threads) && threads[0]->stop == Stop::at_barrier);
    if (std::ranges::count(shared.last(shared_margin), poison) != shared_margin) {
      report(illegal_address, *threads[0],
             {"the block writes past its ", kernel_->shared_bytes, " bytes of shared memory"});
    }
  }

  void run_warp(std::span<const std::unique_ptr<Thread>> warp) {
    while (true) {
      for (i64 i = 0; i < warp_size && !fault_; ++i) warp[in_order(i, warp_size)]->fiber.resume();
      if (!stopped_together(warp) || warp[0]->stop != Stop::at_shuffle) return;
      for (const auto& thread : warp) thread->received = warp[thread->lane]->sent;
    }
  }

  // Threads that stop for different reasons would wait for one another forever.
  bool stopped_together(std::span<const std::unique_ptr<Thread>> threads) {
    const Thread& first = *threads[0];
    const auto other = std::ranges::find_if(threads, [&](const auto& thread) { return thread->stop != first.stop; });
    if (other != threads.end()) {
      report(launch_failed, first,
             {"thread ", first.thread, " ", describe(first.stop), " while thread ", (*other)->thread, " ",
              describe((*other)->stop)});
    }
    return !fault_;
  }

  void report(Code code, const Thread& thread, std::initializer_list<Piece> what) {
    if (!fault_) fault_ = {code, join({"in block ", thread.block, " of kernel '", kernel_->name, "', ", join(what)})};
  }

  // A kernel touches few allocations, and looking one up takes a lock.
  bool is_allocated(Address address, i64 bytes) {
    if (std::ranges::any_of(known_, [&](AddressRange range) { return range.holds(address, bytes); })) return true;
    return known_.emplace_back(allocation_at_(address)).holds(address, bytes);
  }

  // The rest run on a thread's fiber.

  static void main(void* opaque) noexcept {
    auto& thread = *static_cast<Thread*>(opaque);
    while (true) {
      thread.owner->kernel_->run_thread(thread.owner->arguments_, &thread);
      thread.pause(Stop::exited);
    }
  }

  static void barrier(AxleEmulatedThread* self) noexcept { static_cast<Thread*>(self)->pause(Stop::at_barrier); }

  static std::uint32_t shuffle(AxleEmulatedThread* self, std::uint32_t value, std::uint32_t lane) noexcept {
    auto& thread = *static_cast<Thread*>(self);
    if (lane >= warp_size) trap(thread, launch_failed, "shuffles from lane ", lane, "");
    thread.sent = value;
    thread.lane = lane;
    thread.pause(Stop::at_shuffle);
    return thread.received;
  }

  static void access(AxleEmulatedThread* self, const void* pointer, i64 bytes) noexcept {
    auto& thread = *static_cast<Thread*>(self);
    const Address address = address_of(pointer);
    if (!thread.owner->is_allocated(address, bytes)) {
      trap(thread, illegal_address, "accesses ", bytes, " bytes outside every device allocation");
    }
    if ((address & (std::min(bytes, widest_access) - 1)) != 0) {
      trap(thread, misaligned_address, "accesses ", bytes, " bytes at a misaligned address");
    }
  }

  // The fiber is never resumed.
  [[gnu::cold]] static void trap(Thread& thread, Code code, const char* before, i64 number, const char* after) {
    thread.owner->report(code, thread, {"thread ", thread.thread, " ", before, number, after});
    thread.pause(Stop::faulted);
  }

  Buffer shared_ = allocate_host(most_shared_bytes + shared_margin);
  std::vector<std::unique_ptr<Thread>> threads_;
  const AxleKernel* kernel_ = nullptr;
  const i64* arguments_ = nullptr;
  bool reverse_ = false;
  AddressRange (*allocation_at_)(Address) = nullptr;
  std::vector<AddressRange> known_;
  std::optional<DeviceFault> fault_;
};

}  // namespace

bool fits_a_block(const AxleKernel& kernel) {
  return kernel.threads > 0 && kernel.threads <= most_threads && kernel.threads % warp_size == 0 &&
         kernel.shared_bytes <= most_shared_bytes;
}

std::optional<DeviceFault> run_emulated_kernel(const AxleKernel& kernel, const i64* arguments, i64 grid, bool reverse,
                                               AddressRange (*allocation_at)(Address)) {
  thread_local Multiprocessor multiprocessor;
  const DefaultFloatEnvironment environment;
  return multiprocessor.run(kernel, arguments, grid, reverse, allocation_at);
}

}  // namespace axle::runtime::cuda
