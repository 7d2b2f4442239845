// Runs a CUDA kernel on the host. Each warp runs alone from one barrier to the next, and each of its threads alone from
// one instruction of the whole warp to the next, so a missing barrier gives a wrong result in at least one of the two
// orders.
#include "runtime/cuda/emulated_kernel.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/cuda/fiber.h"
#include "runtime/cuda/warp_matrices.h"
#include "runtime/error.h"
#include "runtime/float_environment.h"

namespace axle::runtime::cuda {
namespace {

constexpr i64 most_threads = 1024;
constexpr i64 most_shared_bytes = 48 << 10;
constexpr i64 most_blocks = 3;
constexpr i64 widest_access = 16;
// Shared memory is followed by this much poison, which must survive the block.
constexpr i64 shared_margin = 1024;

enum class Stop { exited, at_barrier, at_shuffle, at_load, at_multiply, faulted };

const char* describe(Stop stop) {
  constexpr std::array texts = {"has exited",        "waits at a barrier", "waits at a shuffle",
                                "waits at ldmatrix", "waits at mma.sync",  "has faulted"};
  return texts[static_cast<std::size_t>(stop)];
}

// A cp.async that no wait has covered yet.
struct Copy {
  void* to;
  std::array<std::byte, widest_access> bytes;
  i64 group;
};

class Multiprocessor;

struct Thread : AxleEmulatedThread {
  Thread(Multiprocessor* owner, void (*main)(void*)) : AxleEmulatedThread{}, owner(owner), fiber(main, this) {}

  Multiprocessor* owner;
  Fiber fiber;
  Stop stop = Stop::exited;
  std::uint32_t sent = 0;
  std::uint32_t lane = 0;
  std::uint32_t received = 0;
  MatrixOperands operands;
  i64 variant = 0;  // the last argument of the matrix instruction
  std::vector<Copy> copies;
  i64 committed_groups = 0;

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
    thread->copy_async = copy_async;
    thread->commit_copies = commit_copies;
    thread->wait_for_copies = wait_for_copies;
    thread->load_matrices = stop_to_load;
    thread->multiply_matrices = stop_to_multiply;
    threads_.push_back(std::move(thread));
  }

  void run_block(i64 block, i64 blocks) {
    const std::span shared(shared_.data(), kernel_->shared_bytes + shared_margin);
    std::ranges::fill(shared, poison);
    const auto threads = std::span(threads_).first(kernel_->threads);
    for (const auto& thread : threads) {
      thread->block = block;
      thread->block_count = blocks;
      thread->copies.clear();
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
      const Thread& first = *warp[0];
      if (!stopped_together(warp) || first.stop == Stop::exited || first.stop == Stop::at_barrier) return;
      if (first.stop == Stop::at_shuffle) {
        for (const auto& thread : warp) thread->received = warp[thread->lane]->sent;
      } else if (first.stop == Stop::at_load) {
        load_matrices(operands_of(warp), first.variant != 0);
      } else {
        multiply_matrices(operands_of(warp), static_cast<DType>(first.variant));
      }
    }
  }

  static WarpOperands operands_of(std::span<const std::unique_ptr<Thread>> warp) {
    WarpOperands operands;
    std::ranges::transform(warp, operands.begin(), &Thread::operands);
    return operands;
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
    check_allocated(thread, pointer, bytes);
    check_aligned(thread, pointer, bytes);
  }

  // The copy may land at any time until its wait, so meanwhile its place holds neither the old bytes nor the new.
  static void copy_async(AxleEmulatedThread* self, void* to, const void* from, i64 bytes) noexcept {
    auto& thread = *static_cast<Thread*>(self);
    if (bytes > widest_access) trap(thread, launch_failed, "copies ", bytes, " bytes at once");
    check_shared(thread, to);
    check_allocated(thread, from, bytes);
    check_aligned(thread, from, widest_access);
    thread.copies.push_back({to, {}, thread.committed_groups});
    std::memcpy(thread.copies.back().bytes.data(), from, bytes);
    std::fill_n(static_cast<std::byte*>(to), widest_access, poison);
  }

  static void commit_copies(AxleEmulatedThread* self) noexcept { ++static_cast<Thread*>(self)->committed_groups; }

  static void wait_for_copies(AxleEmulatedThread* self, i64 groups_left) noexcept {
    auto& thread = *static_cast<Thread*>(self);
    const auto pending =
        std::ranges::lower_bound(thread.copies, thread.committed_groups - groups_left, {}, &Copy::group);
    for (const Copy& copy : std::span(thread.copies.begin(), pending)) std::memcpy(copy.to, &copy.bytes, widest_access);
    thread.copies.erase(thread.copies.begin(), pending);
  }

  static void stop_to_load(AxleEmulatedThread* self, std::uint32_t* registers, const void* row,
                           i64 transposed) noexcept {
    auto& thread = *static_cast<Thread*>(self);
    check_shared(thread, row);
    thread.operands = {registers, static_cast<const std::byte*>(row)};
    thread.variant = transposed;
    thread.pause(Stop::at_load);
  }

  static void stop_to_multiply(AxleEmulatedThread* self, std::uint32_t* registers, i64 dtype) noexcept {
    auto& thread = *static_cast<Thread*>(self);
    thread.operands = {registers};
    thread.variant = dtype;
    thread.pause(Stop::at_multiply);
  }

  static void check_allocated(Thread& thread, const void* pointer, i64 bytes) {
    if (!thread.owner->is_allocated(address_of(pointer), bytes)) {
      trap(thread, illegal_address, "accesses ", bytes, " bytes outside every device allocation");
    }
  }

  static void check_aligned(Thread& thread, const void* pointer, i64 bytes) {
    if ((address_of(pointer) & (std::min(bytes, widest_access) - 1)) != 0) {
      trap(thread, misaligned_address, "accesses ", bytes, " bytes at a misaligned address");
    }
  }

  // Copies and matrix rows are both 16 bytes long.
  static void check_shared(Thread& thread, const void* pointer) {
    const Address begin = address_of(thread.shared);
    if (!AddressRange{begin, begin + thread.owner->kernel_->shared_bytes}.holds(address_of(pointer), widest_access)) {
      trap(thread, illegal_address, "accesses ", widest_access, " bytes outside the block's shared memory");
    }
    check_aligned(thread, pointer, widest_access);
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
