#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/IRMapping.h>

#include "lower/passes/passes.h"
#include "lower/tiling/rewrite_nest.h"
#include "lower/tiling/schedule.h"
#include "lower/tiling/tiling.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

// Without folds, writes along different axes have no loop worth sharing.
void separate_writes(tile::NestOp op) {
  const Nest nest(op);
  if (!nest.folds.empty() || nest.writes.size() < 2) return;
  for (const Sweep& sweep : nest.writes) {
    mlir::IRMapping mapping;
    Operation* copy = mlir::OpBuilder(op).clone(*op, mapping);
    for (Operation* write : op.getOps<tile::WriteOp>()) {
      if (!llvm::is_contained(sweep.ops, write)) mapping.lookup(write)->erase();
    }
    erase_dead_ops(copy);
  }
  op.erase();
}

class Splitter {
 public:
  explicit Splitter(const Machine& machine) : machine_(machine) {}

  void split_if_useful(tile::NestOp op) const {
    const Nest nest(op);
    if (nest.folds.empty()) return separate_writes(op);
    const Schedule schedule = schedule_nest(nest, machine_);
    const Extent tiles = row_tiles(nest, schedule);
    Extent longest = 0;
    for (const AxisSet loops : nest.inner_loops()) longest = Extent::max(longest, nest.points(loops));
    const std::int64_t long_row = 2 * part_points(nest, schedule);
    // Sweeping a narrow strip of columns again and again from memory is slower than reading whole rows.
    const bool has_outer_lanes =
        llvm::any_of(axes_in(nest.grid), [&](int axis) { return schedule.axes[axis].has_lanes; });
    const bool sweeps_again = nest.folds.size() > 1 || nest.writes.back().axes != 0;
    if (!machine_.is_gpu() && has_outer_lanes && sweeps_again && !schedule.keeps_rows_cached) return split(op);
    if (tiles.least() >= machine_.few_tasks || longest.bound() < long_row) return;
    if (tiles.bound() < machine_.few_tasks && longest.least() >= long_row) return split(op);

    tile::Builder b(op.getLoc(), op);
    const Value has_few_rows = b.map(ScalarOp::less, {b.extent(tiles), b.integer(machine_.few_tasks)});
    const Value has_long_rows = b.map(ScalarOp::greater_equal, {b.extent(longest), b.integer(long_row)});
    auto choice = mlir::scf::IfOp::create(b, b.both(has_few_rows, has_long_rows), /*withElseRegion=*/true);
    op->moveBefore(choice.elseYield());
    split(mlir::cast<tile::NestOp>(choice.getThenBodyBuilder().clone(*op)));
  }

 private:
  static Extent row_tiles(const Nest& nest, const Schedule& schedule) {
    Extent tiles = 1;
    for (const int axis : axes_in(nest.grid))
      tiles = tiles * Extent::ceil_div(nest.extent(axis), schedule.axes[axis].step());
    return tiles;
  }

  // The least part of a row that is worth a task. Starting and merging parts costs about as much as a plain task.
  std::int64_t part_points(const Nest& nest, const Schedule& schedule) const {
    constexpr std::int64_t least_points = 64;
    return std::max(4 * machine_.task_cost / schedule.cost / schedule.tile_points(nest, nest.grid), least_points);
  }

  // Each sweep of folds that more work waits for becomes a nest of its own, since only that work can merge its parts.
  void split(tile::NestOp op) const {
    while (true) {
      const Nest nest(op);
      if (nest.folds.empty()) return separate_writes(op);
      if (nest.folds.size() == 1 && nest.writes.back().axes == 0) return split_sweep(op);
      const Layout rows(llvm::map_to_vector(schedule_nest(nest, machine_).in_order(nest.grid),
                                            [&](int axis) { return nest.axes[axis]; }));
      const tile::NestOp first = [&] {
        Producer producer(op);
        for (Operation* fold : nest.folds.front().ops) {
          for (Value state : fold->getResults()) state.replaceAllUsesWith(producer.pass(state, rows));
        }
        return producer.nest;
      }();
      erase_dead_ops(op);
      split_sweep(first);
    }
  }

  // The nest has one sweep of folds. A new nest reduces parts of one of its axes, and this one reduces the parts.
  void split_sweep(tile::NestOp op) const {
    const Nest nest(op);
    const Schedule schedule = schedule_nest(nest, machine_);
    const Sweep& sweep = nest.folds.front();
    if (sweep.axes == 0) return;
    const llvm::SmallVector<int> loops = schedule.in_order(sweep.axes);
    const int longest = *std::ranges::max_element(loops, {}, [&](int axis) { return nest.length(axis); });
    const int axis = nest.length(loops.front()) >= machine_.few_tasks ? loops.front() : longest;

    const std::int64_t step = schedule.axes[axis].step();
    const Extent rest = Extent::max(nest.points(sweep.axes & ~axis_bit(axis)), 1);
    const Extent least_steps = Extent::ceil_div(part_points(nest, schedule), rest * step);
    const Extent steps = Extent::ceil_div(nest.extent(axis) * row_tiles(nest, schedule), machine_.many_tasks * step);
    const Extent chunk = Extent::max(steps, least_steps) * step;
    const Extent parts = Extent::min(Extent::ceil_div(nest.extent(axis), chunk), machine_.many_tasks);
    if (parts.bound() < 2) return;

    tile::Builder b(op.getLoc(), op.getContext());
    b.setInsertionPointToStart(op.getBody());
    auto part = tile::AxisOp::create(b, b.getI64Type(), "part", parts, Value(), ir::ExtentAttr());
    Producer producer(op);
    auto divided = producer.copy_of(nest.variable(axis)).getDefiningOp<tile::AxisOp>();
    divided.getPartMutable().assign(producer.copy_of(part));
    divided.setChunk(chunk);

    auto layout = llvm::map_to_vector(schedule.in_order(nest.grid), [&](int row) { return nest.axes[row]; });
    layout.insert(schedule.axes[loops.back()].has_lanes ? layout.end() : layout.begin(), part);
    for (Operation* inner : sweep.ops) {
      auto fold = mlir::cast<tile::FoldOp>(inner);
      const Layout places(layout);
      b.setInsertionPoint(fold);
      const auto partial = llvm::map_to_vector(fold.getStates(), [&](Value state) {
        return b.read(producer.store(state, places), places.indices, places.extents);
      });
      fold.getInputsMutable().assign(partial);
      fold.getAxesMutable().assign(part.getResult());
    }
    erase_dead_ops(op);
  }

  const Machine& machine_;
};

}  // namespace

void split_reductions(mlir::ModuleOp module, const Machine& machine) {
  for (tile::ProgramOp program : module.getOps<tile::ProgramOp>()) {
    for (const tile::NestOp nest : llvm::to_vector(program.getOps<tile::NestOp>()))
      Splitter(machine).split_if_useful(nest);
  }
}

}  // namespace axle::lower
