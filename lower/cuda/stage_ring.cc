// Each stage has two mbarriers: one whose phase ends when it is full, and one when every warp has released it.
#include "lower/cuda/stage_ring.h"

#include <format>

#include <axle/abi.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include "lower/cuda/cuda.h"
#include "lower/dialect/tile_builder.h"

namespace axle::lower {
namespace {

namespace LLVM = mlir::LLVM;
using lanes::Lanes;
using mlir::Value;

// Of a multiprocessor. The driver keeps some of its shared memory for each block.
constexpr int all_shared_bytes = 228 << 10;
constexpr int drivers_bytes = 1 << 10;
constexpr int all_registers = 65536;
constexpr int most_registers = 240;
constexpr int register_step = 8;

constexpr int most_stages = 8;
constexpr int barrier_bytes = 256;
constexpr int side = AXLE_BOX_SIDE;
constexpr int element_bytes = 2;
// The swizzle moves pieces of this many elements, and repeats after as many lines.
constexpr int piece_length = 8;

}  // namespace

StageRing::Counter::Counter(const ThreadBlock& block)
    : address_(block.thread.emit<LLVM::AllocaOp>(LLVM::LLVMPointerType::get(block.shared.getContext()),
                                                 block.thread.element(), block.thread.constant(1).value(), 4U)) {
  LLVM::StoreOp::create(block.thread.builder(), block.thread.constant(0).value(), address_.value());
}

Lanes StageRing::Counter::get() const {
  return address_.emit<LLVM::LoadOp>(address_.builder().getI32Type(), address_.value());
}

Lanes StageRing::Counter::add(lanes::Operand amount) const {
  const Lanes before = get();
  LLVM::StoreOp::create(address_.builder(), (before + amount).value(), address_.value());
  return before;
}

StageRing::StageRing(const ThreadBlock& block, tile::KernelOp kernel, mlir::Operation* user, int spare_bytes,
                     Value has_maps, Value maps)
    : block_(block),
      team_threads_(static_cast<int>(kernel.getThreads())),
      teams_(static_cast<int>(kernel.getTeams())),
      resident_(static_cast<int>(kernel.getResident())),
      is_paired_(kernel.getCluster() > 1),
      has_maps_(block.thread.with(has_maps) > 0),
      maps_(maps),
      base_(block.thread.with(block.ptx("cvt.u32.u64 $0, $1;", block.shared, block.thread.element())[0])),
      uses_(block),
      tasks_(block) {
  auto loop = mlir::dyn_cast<tile::StagedLoopOp>(user);
  const int depth = loop ? static_cast<int>(loop.getStep()) : side;
  for (const Value operand : loop ? loop.getMatrices() : user->getOperands().take_front(2)) {
    tile::MatrixOp matrix = matrix_of(operand);
    const int width = static_cast<int>(matrix.getWidth());
    const bool runs_along_depth = tile::known_integer(matrix.getStride()) != 1;
    slices_.push_back(
        {matrix, stage_bytes_, runs_along_depth ? width : depth, runs_along_depth ? depth : width, runs_along_depth});
    stage_bytes_ += width * depth * element_bytes;
  }
  stages_ = std::min((all_shared_bytes / resident_ - drivers_bytes - barrier_bytes - spare_bytes) / stage_bytes_,
                     most_stages);
}

int StageRing::bytes() const { return stages_ * stage_bytes_ + barrier_bytes; }

Lanes StageRing::lane() const { return block_.thread % warp_threads; }

// A new barrier counts as having just ended an odd phase.
void StageRing::wait(Lanes barrier, Lanes phase) const {
  block_.ptx(
      "{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [$0], $1; @!ended bra again; }",
      {barrier.value(), (phase & 1).value()});
}

void StageRing::arrive(Lanes barrier) const { block_.ptx("mbarrier.arrive.shared::cta.b64 _, [$0];", barrier.value()); }

void StageRing::join() const {
  if (is_paired_) {
    block_.ptx("barrier.cluster.arrive; barrier.cluster.wait;");
  } else {
    block_.ptx("bar.sync 0, $0;", block_.thread.constant(block_.threads).value());
  }
}

void StageRing::start_barriers() const {
  const Lanes thread = block_.thread;
  const int warps = team_threads_ / static_cast<int>(warp_threads);
  block_.when(thread < 2 * stages_ + teams_, [&] {
    const Lanes fillers = select(has_maps_, thread.constant(1), group_threads);
    const Lanes readers = select(thread < 2 * stages_, thread.constant(is_paired_ ? 2 * warps : warps), warps);
    block_.ptx("mbarrier.init.shared::cta.b64 [$0], $1;",
               {barrier(thread).value(), select(thread < stages_, fillers, readers).value()});
    block_.ptx("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;");
  });
  join();
}

// The warp group that fetches hands most of its registers to the others.
void StageRing::divide(llvm::function_ref<void(Lanes)> produce, llvm::function_ref<void(Lanes, Lanes)> consume) {
  const int groups = block_.threads / group_threads;
  const int all = all_registers / resident_ / block_.threads / register_step * register_step * groups;
  const int most = std::min((all - 3 * register_step) / (groups - 1) / register_step * register_step,
                            most_registers - register_step);
  start_barriers();
  const Lanes group = block_.uniform(block_.thread / group_threads);
  block_.either(
      group == groups - 1,
      [&] {
        const int rest = std::min(all - most * (groups - 1), all / groups);
        block_.ptx(std::format("setmaxnreg.dec.sync.aligned.u32 {};", rest));
        const Lanes thread = block_.thread % group_threads;
        const auto fetch = [&](bool by_tma) {
          by_tma_ = by_tma;
          produce(thread);
        };
        block_.either(
            has_maps_, [&] { block_.when(block_.uniform(thread / warp_threads) == 0, [&] { fetch(true); }); },
            [&] { fetch(false); });
      },
      [&] {
        block_.ptx(std::format("setmaxnreg.inc.sync.aligned.u32 {};", most));
        const auto team_groups = team_threads_ / group_threads;
        consume(block_.thread % team_threads_, group / team_groups);
      });
  // A block must outlast the other's arrivals at its barriers.
  if (is_paired_) join();
}

Value StageRing::map_of(const Slice& slice) const {
  const std::uint64_t number = tile::MatrixOp(slice.matrix).getMap().value_or(0);
  return block_.bytes_after(maps_, static_cast<double>(number * sizeof(AxleTensorMap)));
}

// `copy` takes the box's number, its offset in the stage, and its corner.
void StageRing::for_each_box(const Slice& slice, llvm::ArrayRef<Lanes> corner,
                             llvm::function_ref<void(int, int, llvm::ArrayRef<Lanes>)> copy) const {
  for (const int box : llvm::seq(slice.lines / side * slice.length / side)) {
    llvm::SmallVector<Lanes> moved(corner);
    const auto along = box * side / slice.lines * side;
    moved[0] = corner[0] + along;
    moved[1] = corner[1] + box * side % slice.lines;
    copy(box, slice.start + box * side * line_bytes, moved);
  }
}

// The two blocks of a cluster each fetch half of what they share, for both.
void StageRing::copy_by_tma(const Slice& slice, llvm::ArrayRef<Lanes> corner, Lanes count, bool is_shared) const {
  std::string text =
      std::format("cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes{} [$0], [$2, {{$3",
                  corner.size(), is_shared ? ".multicast::cluster" : "");
  for (std::size_t axis = 1; axis < corner.size(); ++axis) text += std::format(", ${}", 3 + axis);
  text += is_shared ? "}], [$1], 3;" : "}], [$1];";
  const Lanes rank =
      is_shared ? count.with(block_.ptx("mov.u32 $0, %cluster_ctarank;", {}, count.element())[0]) : count;
  for_each_box(slice, corner, [&](int box, int offset, llvm::ArrayRef<Lanes> first) {
    Registers operands = {(base_ + count % stages_ * stage_bytes_ + offset).value(), full(count).value(),
                          map_of(slice)};
    for (const Lanes& coordinate : first) operands.push_back(coordinate.value());
    if (!is_shared) return static_cast<void>(block_.ptx(text, operands));
    block_.when(rank == box % 2, [&] { block_.ptx(text, operands); });
  });
}

// What TMA would do, from the AxleTensorMap itself. It is written to need few registers.
void StageRing::copy_by_element(const Slice& slice, llvm::ArrayRef<Lanes> corner, Lanes count) const {
  TileLowering& lowering = block_.lowering;
  mlir::ImplicitLocOpBuilder& b = count.builder();
  const auto field = [&](std::size_t offset, std::size_t axis = 0) {
    const Value address = block_.bytes_after(map_of(slice), static_cast<double>(offset + axis * sizeof(std::int64_t)));
    return count.with(lowering.load_if({}, b.getI64Type(), address));
  };
  const auto pieces = slice.lines * slice.length / piece_length;
  block_.repeat(count.constant(pieces), group_threads, [&](Lanes first) {
    block_.ptx(".pragma \"nounroll\";");
    const Lanes piece = first + block_.thread % group_threads;
    const Lanes line = piece / piece_length;
    llvm::SmallVector<Lanes> point(corner);
    point[0] = corner[0] + line / slice.lines * side + (piece ^ line) % piece_length * piece_length;
    point[1] = corner[1] + line % slice.lines;
    Lanes offset = field(offsetof(AxleTensorMap, offset));
    Lanes left = to_integer(field(offsetof(AxleTensorMap, extents)), 32) - point[0];
    for (const auto [axis, index] : llvm::enumerate(point)) {
      offset = offset + to_integer(index, 64) * field(offsetof(AxleTensorMap, strides), axis);
      left = select(index < to_integer(field(offsetof(AxleTensorMap, extents), axis), 32), left, 0);
    }
    const Value from =
        LLVM::IntToPtrOp::create(b, LLVM::LLVMPointerType::get(b.getContext(), global_memory),
                                 (field(offsetof(AxleTensorMap, buffer)) + offset * element_bytes).value());
    const auto elements = llvm::map_to_vector(llvm::seq(piece_length), [&](int i) {
      return lowering.load_if((left > i).value(), b.getI16Type(), block_.bytes_after(from, i * element_bytes));
    });
    const Lanes place = count % stages_ * stage_bytes_ + slice.start + piece * widest_access_bytes;
    lowering.store_if(
        {}, mlir::vector::FromElementsOp::create(b, mlir::VectorType::get(piece_length, b.getI16Type()), elements),
        block_.bytes_after(block_.shared, place), widest_access_bytes);
  });
}

void StageRing::fill(const ThreadBlock& producer, mlir::ValueRange matrices, llvm::ArrayRef<Lanes> point) {
  const auto corner_of = [&](std::size_t number) {
    auto corner = llvm::map_to_vector(matrix_of(matrices[number]).getCorner(),
                                      [&](Value index) { return to_integer(producer.lowered(index), 32); });
    for (const auto [i, index] : llvm::enumerate(llvm::reverse(point)))
      corner[1 + i] = corner[1 + i] + to_integer(index, 32);
    if (slices_[number].runs_along_depth) std::swap(corner[0], corner[1]);
    return corner;
  };
  const Lanes count = uses_.add(1);
  block_.ptx(".pragma \"nounroll\";");
  wait(empty(count), count / stages_ + 1);
  if (!by_tma_) {
    for (const auto [i, slice] : llvm::enumerate(slices_)) copy_by_element(slice, corner_of(i), count);
    block_.ptx("fence.proxy.async.shared::cta;");
    return arrive(full(count));
  }
  const Value is_elected =
      block_.ptx("{ .reg .pred one; elect.sync _|one, -1; selp.u32 $0, 1, 0, one; }", {}, count.element())[0];
  block_.when(!(count.with(is_elected) == 0), [&] {
    block_.ptx("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;",
               {full(count).value(), count.constant(stage_bytes_).value()});
    for (const auto [i, slice] : llvm::enumerate(slices_))
      copy_by_tma(slice, corner_of(i), count, is_paired_ && i == 1);
  });
  block_.ptx("bar.warp.sync -1;");
}

Lanes StageRing::take() {
  const Lanes count = uses_.add(1);
  wait(full(count), count / stages_);
  return base_ + count % stages_ * stage_bytes_;
}

void StageRing::release(int age) {
  const Lanes barrier = empty(uses_.get() - (1 + age));
  block_.when(lane() < (is_paired_ ? 2 : 1), [&] {
    if (!is_paired_) return arrive(barrier);
    block_.ptx(
        "{ .reg .b32 there; mapa.shared::cluster.u32 there, $0, $1; mbarrier.arrive.shared::cluster.b64 _, [there]; }",
        {barrier.value(), lane().value()});
  });
}

// A phase says only whether it is odd, so a team may not even look at its stages until the other has had its own.
void StageRing::in_turn(Lanes team, Lanes stages, llvm::function_ref<void()> body) {
  if (teams_ == 1) return body();
  const Lanes task = tasks_.add(1);
  block_.either(
      task % teams_ == team,
      [&] {
        wait(turn(task), (task + 1) / teams_ + 1);
        body();
      },
      [&] { uses_.add(stages); });
}

void StageRing::pass_turn() {
  if (teams_ > 1) block_.when(lane() == 0, [&] { arrive(turn(tasks_.get())); });
}

}  // namespace axle::lower
