// Runs a CUDA kernel on the host. Each warp runs alone from one barrier to the next, and each of its threads alone from
// one instruction of the whole warp to the next, so a missing barrier gives a wrong result in at least one of the two
// orders.
#include "runtime/cuda/emulated_kernel.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/cuda/fiber.h"
#include "runtime/cuda/warp_groups.h"
#include "runtime/cuda/warp_matrices.h"
#include "runtime/error.h"
#include "runtime/float_environment.h"

namespace axle::runtime::cuda {
namespace {

constexpr i64 most_threads = 1024;
constexpr i64 most_shared_bytes = 227 << 10;
constexpr i64 most_blocks = 3;
constexpr i64 widest_access = 16;
// Shared memory is followed by this much poison, which must survive the block.
constexpr i64 shared_margin = 1024;

enum class Stop { ready, exited, at_barrier, at_condition, at_wgmma, at_shuffle, at_load, at_multiply, faulted };

const char* describe(Stop stop) {
  constexpr std::array texts = {"is ready",       "has exited",         "waits at a barrier", "waits in inline PTX",
                                "waits at wgmma", "waits at a shuffle", "waits at ldmatrix",  "waits at mma.sync",
                                "has faulted"};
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
  const char* ptx = nullptr;
  Cluster::Thread in_cluster{};
  Cluster::Condition condition;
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
    const i64 together = kernel.is_paired != 0 ? 2 : 1;
    while (std::ssize(threads_) < together * kernel.threads) add_thread();
    const i64 clusters = std::min(grid / together, (most_blocks + together - 1) / together);
    for (i64 i = 0; i < clusters && !fault_; ++i)
      run_cluster(in_order(i, clusters) * together, together, clusters * together);
    // A fault leaves threads in the middle of the kernel.
    if (fault_) threads_.clear();
    return std::exchange(fault_, std::nullopt);
  }

 private:
  i64 in_order(i64 step, i64 count) const { return reverse_ ? count - 1 - step : step; }

  void add_thread() {
    auto thread = std::make_unique<Thread>(this, main);
    thread->barrier = barrier;
    thread->shuffle = shuffle;
    thread->access = access;
    thread->copy_async = copy_async;
    thread->commit_copies = commit_copies;
    thread->wait_for_copies = wait_for_copies;
    thread->load_matrices = stop_to_load;
    thread->multiply_matrices = stop_to_multiply;
    thread->execute = execute;
    threads_.push_back(std::move(thread));
  }

  using Threads = std::span<const std::unique_ptr<Thread>>;

  void run_cluster(i64 first_block, i64 together, i64 blocks) {
    const i64 bytes = kernel_->shared_bytes + shared_margin;
    const std::array shared = {shared_.data(), shared_.data() + most_shared_bytes + shared_margin};
    for (i64 block = 0; block < together; ++block) std::fill_n(shared[block], bytes, poison);
    cluster_.emplace(std::span(shared).first(together), kernel_->threads);
    const Threads threads = std::span(threads_).first(together * kernel_->threads);
    for (i64 i = 0; i < std::ssize(threads); ++i) {
      Thread& thread = *threads[i];
      thread.in_cluster = {i / kernel_->threads, i % kernel_->threads, nullptr};
      thread.thread = thread.in_cluster.number;
      thread.block = first_block + thread.in_cluster.block;
      thread.block_count = blocks;
      thread.shared = shared[thread.in_cluster.block];
      thread.copies.clear();
      thread.stop = Stop::ready;
    }
    run_threads(threads);
    for (i64 block = 0; block < together; ++block) {
      if (std::count(shared[block] + kernel_->shared_bytes, shared[block] + bytes, poison) == shared_margin) continue;
      report(illegal_address, *threads[0],
             {"the block writes past its ", kernel_->shared_bytes, " bytes of shared memory"});
    }
  }

  void run_threads(Threads threads) {
    const i64 warps = std::ssize(threads) / warp_size;
    while (!fault_) {
      bool has_run = false;
      for (i64 i = 0; i < warps; ++i) has_run |= run_warp(threads.subspan(in_order(i, warps) * warp_size, warp_size));
      if (has_run) continue;
      if (!stopped_together(threads) || threads[0]->stop == Stop::exited) return;
      if (threads[0]->stop != Stop::at_barrier) return report(launch_failed, *threads[0], {"all threads wait forever"});
      for (const auto& thread : threads) thread->stop = Stop::ready;
    }
  }

  // Gives whether it could run at all.
  bool run_warp(Threads warp) {
    const auto can_run = [](const auto& thread) {
      return thread->stop == Stop::at_condition ? thread->condition()
                                                : thread->stop != Stop::exited && thread->stop != Stop::at_barrier;
    };
    bool has_run = false;
    for (; !fault_ && std::ranges::all_of(warp, can_run); has_run = true) {
      for (i64 i = 0; i < warp_size && !fault_; ++i) warp[in_order(i, warp_size)]->fiber.resume();
      const Thread& first = *warp[0];
      if (!stopped_together(warp)) break;
      if (first.stop == Stop::at_shuffle) {
        for (const auto& thread : warp) thread->received = warp[thread->lane]->sent;
      } else if (first.stop == Stop::at_load) {
        load_matrices(operands_of(warp), first.variant != 0);
      } else if (first.stop == Stop::at_multiply) {
        multiply_matrices(operands_of(warp), static_cast<DType>(first.variant));
      } else if (first.stop == Stop::at_wgmma) {
        std::array<Cluster::Thread, warp_size> lanes{};
        std::ranges::transform(warp, lanes.begin(), &Thread::in_cluster);
        // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it is made before any thread runs.
        cluster_->multiply(first.ptx, lanes);
      }
    }
    return has_run;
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

  static void execute(AxleEmulatedThread* self, const char* ptx, std::uint64_t* operands) noexcept {
    auto& thread = *static_cast<Thread*>(self);
    thread.ptx = ptx;
    thread.in_cluster.operands = operands;
    if (Cluster::is_wgmma(ptx)) return thread.pause(Stop::at_wgmma);
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it is made before any thread runs.
    thread.condition = thread.owner->cluster_->execute(ptx, thread.in_cluster, [&](Address address, i64 bytes) {
      check_allocated(thread, pointer_to(address), bytes);
    });
    if (thread.condition) thread.pause(Stop::at_condition);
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

  Buffer shared_ = allocate_host(2 * (most_shared_bytes + shared_margin));
  std::optional<Cluster> cluster_;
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
