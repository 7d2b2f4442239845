// Ids repeat, in text most of all, and a reduction of a gathered row gives the same whoever asks for it. So a quick
// kernel lists the distinct ids, the reductions run over that list, and the rest of the nest looks its results up.
#include <axle/limits.h>

#include "lower/passes/passes.h"
#include "lower/tiling/kernel_writer.h"
#include "lower/tiling/rewrite_nest.h"
#include "lower/tiling/schedule.h"
#include "lower/tiling/tiling.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

// Listing costs a few nanoseconds for each id, so rows must cost far more, in additions, and be enough to repeat.
constexpr std::int64_t least_row_cost = 2048;
constexpr std::int64_t least_rows = 256;

// The index through which alone the folds vary along the grid, if there is one.
Value row_id(const Nest& nest) {
  for (const Access& access : nest.accesses) {
    for (const Value index : access.indices()) {
      if (nest.axes_of(index) != nest.grid || index.getDefiningOp<tile::AxisOp>() || nest.depth_of(index) > 0) continue;
      llvm::DenseSet<Operation*> varies_otherwise;
      for (Operation& op : *tile::NestOp(nest.op).getBody()) {
        const bool is_grid_axis = mlir::isa<tile::AxisOp>(op) && (nest.axes_of(&op) & nest.grid) != 0;
        const auto varies = [&](Value operand) {
          return operand != index && varies_otherwise.contains(operand.getDefiningOp());
        };
        if (is_grid_axis || llvm::any_of(op.getOperands(), varies)) varies_otherwise.insert(&op);
      }
      if (llvm::none_of(varies_otherwise, llvm::IsaPred<tile::FoldOp>)) return index;
    }
  }
  return {};
}

void reuse_rows(tile::NestOp op, const Machine& machine) {
  const Nest nest(op);
  if (nest.folds.empty() || nest.writes.back().axes != 0) return;
  const Extent rows = nest.points(nest.grid);
  const Schedule schedule = schedule_nest(nest, machine);
  if (rows.bound() < least_rows || rows.bound() > limits::extent ||
      nest.points(nest.folds.front().axes).bound() < least_row_cost / schedule.cost) {
    return;
  }
  const Value id = row_id(nest);
  if (!id) return;

  tile::Builder b(op.getLoc(), op.getContext());
  b.setInsertionPointAfterValue(id);
  const Value narrow_id = b.cast(id, DType::i32);
  const Layout each_row(llvm::map_to_vector(schedule.in_order(nest.grid), [&](int axis) { return nest.axes[axis]; }));
  const Value ids = Producer(op).store(narrow_id, each_row);
  b.setInsertionPoint(op);
  const Value list = b.temporary(DType::i32, rows);
  const Value places = b.temporary(DType::i32, rows);
  const Value count = b.temporary(DType::i64, 1);
  tile::DistinctOp::create(b, ids, rows, list, places, count);

  b.setInsertionPointToStart(op.getBody());
  auto listed = tile::AxisOp::create(b, b.getI64Type(), "distinct", rows, Value(), ir::ExtentAttr());
  listed.getLimitMutable().assign(count);
  const Value listed_id = b.cast(b.read(list, listed.getResult(), rows), DType::i64);
  {
    Producer producer(op);
    producer.copy_of(id).replaceAllUsesWith(producer.copy_of(listed_id));
    for (tile::FoldOp fold : op.getOps<tile::FoldOp>()) {
      b.setInsertionPoint(fold);
      const Value place = b.cast(b.read(places, each_row.indices, each_row.extents), DType::i64);
      for (Value state : fold.getStates())
        state.replaceAllUsesWith(b.read(producer.store(state, Layout(listed)), place, rows));
    }
  }
  erase_dead_ops(op);
}

}  // namespace

void reuse_gathered_rows(mlir::ModuleOp module, const Machine& machine) {
  if (machine.is_gpu()) return;
  module.walk([&](tile::NestOp nest) { reuse_rows(nest, machine); });
}

// A table remembers where the last id with each hash is listed. A collision only lists an id twice.
WrittenKernel write_kernel(tile::DistinctOp op, const Machine& machine) {
  KernelBuilder b(op, 1, 1);
  const auto wanted = static_cast<std::int64_t>(llvm::PowerOf2Ceil(4 * op.getLength().bound()));
  const std::int64_t slots = std::min(wanted, machine.scratch_bytes / size_of(DType::i32));
  const Value table = b.scratch(DType::i32, slots);
  const tile::TileDim lanes = {b.getStringAttr("slot"), machine.vector_bytes / size_of(DType::i32),
                               tile::TileDim::Kind::lanes};
  b.repeat(b.integer(0), b.integer(slots), lanes.size, {}, [&](Value slot, const Carries&) {
    b.store(b.spread(b.integer(0, DType::i32), lanes), {table, slot, lanes});
    return Carries();
  });
  const Value list = b.capture(op.getList());
  const Carries total =
      b.repeat(b.integer(0), b.extent(op.getLength()), 1, {b.integer(0)}, [&](Value i, const Carries& count) {
        const Value id = b.load({b.capture(op.getIds()), i});
        const Value slot = b.cast(b.map(ScalarOp::remainder, {id, b.integer(slots, DType::i32)}), DType::i64);
        b.store(id, {list, count[0]});
        const Value guess = b.cast(b.load({table, slot}), DType::i64);
        const Value place = b.where(b.map(ScalarOp::equal, {b.load({list, guess}), id}), guess, count[0]);
        b.store(b.cast(place, DType::i32), {table, slot});
        b.store(b.cast(place, DType::i32), {b.capture(op.getPlaces()), i});
        return Carries{b.add(count[0], b.cast(b.map(ScalarOp::equal, {place, count[0]}), DType::i64))};
      });
  b.store(total[0], {b.capture(op.getCount()), b.integer(0)});
  constexpr std::int64_t operations_per_id = 64;
  return std::move(b).finish(op.getLength() * 3 * size_of(DType::i32), op.getLength() * operations_per_id);
}

}  // namespace axle::lower
