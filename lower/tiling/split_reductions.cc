#include <axle/abi.h>
#include <mlir/IR/IRMapping.h>

#include "lower/passes/passes.h"
#include "lower/tiling/axis_loops.h"
#include "lower/tiling/block_contraction.h"
#include "lower/tiling/contraction.h"
#include "lower/tiling/reducer.h"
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

constexpr std::int64_t small_result = 1 << 17;
// A part of a dot this deep pays for storing its sums.
constexpr std::int64_t deep_chunk = 256;
constexpr std::int64_t most_deep_parts = 64;
// Likewise on a GPU, whose parts are whole slices.
constexpr std::int64_t deep_gpu_chunk = 512;

class Splitter {
 public:
  explicit Splitter(const Machine& machine) : machine_(machine) {}

  void split_if_useful(tile::NestOp op) const {
    const Nest nest(op);
    if (nest.serial != 0) return split_scatter(nest);
    if (nest.folds.empty() && !nest.running_sum) return separate_writes(op);
    const std::optional<Chain> chain = as_chain(nest);
    if (op.getFat()) {
      if (!chain) return split_deep_dot(nest);
      // Its parts would be large.
      if (chain->values != 0) return;
    }
    const Schedule schedule = schedule_nest(nest, machine_);
    const Extent tiles = row_tiles(nest, schedule);
    Extent longest = 0;
    for (const AxisSet loops : nest.inner_loops()) longest = Extent::max(longest, nest.points(loops));
    const std::int64_t long_row = is_latency_bound(nest) ? machine_.serial_groups * group_points(nest, schedule) + 1
                                                         : 2 * part_points(nest, schedule);
    // Sweeping a narrow strip of columns again and again from memory is slower than reading whole rows.
    const bool has_outer_lanes =
        llvm::any_of(axes_in(nest.grid), [&](int axis) { return schedule.axes[axis].has_lanes; });
    const bool sweeps_again = nest.folds.size() > 1 || (nest.writes.back().axes != 0 && !nest.running_sum);
    if (!machine_.is_gpu() && has_outer_lanes && sweeps_again && !schedule.keeps_rows_cached) return split(op);
    const tile::NestOp needy = choose_at_call(op, {{machine_.few_tasks - 1, tiles}, {longest, long_row}}).first;
    if (needy) split(needy);
  }

 private:
  static Extent row_tiles(const Nest& nest, const Schedule& schedule) {
    Extent tiles = 1;
    for (const int axis : axes_in(nest.grid))
      tiles = tiles * Extent::ceil_div(nest.extent(axis), schedule.axes[axis].step());
    return tiles;
  }

  // Tasks that shared out a small result would each read all of a long operand.
  void split_deep_dot(const Nest& nest) const {
    if (sums_blocks(nest)) return;
    const Extent depth = nest.points(nest.folds.front().axes);
    if (machine_.is_gpu()) {
      if (gpu_parts(nest) == 1) return;
      if (const tile::NestOp needy = choose_at_call(nest.op, {{depth, 2 * deep_gpu_chunk}}).first) split_sweep(needy);
      return;
    }
    const Extent results = nest.points(nest.grid);
    const std::optional<Contraction> dot = as_contraction(nest);
    // The depth of a convolution counts each element of its image many times.
    if (dot && std::popcount(dot->depth) > 1 && dot->columns != 0 &&
        is_packed_weight(nest, dot->right, lane_axis(nest, *dot))) {
      return;
    }
    // Where the depth is outermost, as in a weight's gradient, a part also finds its rows where earlier tasks left
    // them.
    const bool is_outermost = dot && lies_along(nest, dot->left, dot->rows);
    const tile::NestOp needy =
        choose_at_call(nest.op, {{small_result, results}, {depth, (is_outermost ? 4 : 16) * deep_chunk}}).first;
    if (needy) split_sweep(needy);
  }

  // A GPU's block that has a row to itself mostly waits for memory, whatever its arithmetic.
  bool is_latency_bound(const Nest& nest) const { return machine_.is_gpu() && nest.nested.empty(); }

  // The points of a row that all threads read at once.
  static std::int64_t group_points(const Nest& nest, const Schedule& schedule) {
    std::int64_t most = 1;
    for (const AxisSet loops : nest.inner_loops()) {
      std::int64_t points = 1;
      for (const int axis : axes_in(loops)) points *= schedule.axes[axis].group();
      most = std::max(most, points);
    }
    return most;
  }

  std::int64_t gpu_parts(const Nest& nest) const {
    const std::optional<BlockContraction> dot = BlockContraction::plan(nest, machine_);
    return dot ? depth_parts(dot->shape(), deep_gpu_chunk) : 1;
  }

  // The least part of a row that is worth a task. Starting and merging parts costs about as much as a plain task.
  std::int64_t part_points(const Nest& nest, const Schedule& schedule) const {
    if (is_latency_bound(nest)) return machine_.serial_groups / 8 * group_points(nest, schedule);
    const std::int64_t least_points = schedule.key_lanes > 0 ? 256 : 64;
    return std::max(4 * machine_.task_cost / schedule.cost / schedule.tile_points(nest, nest.grid), least_points);
  }

  // How to divide one of the inner `loops`.
  std::pair<Extent, Extent> chunk_and_parts(const Nest& nest, const Schedule& schedule, int axis, AxisSet loops) const {
    const std::int64_t step = schedule.axes[axis].step();
    const Extent rest = Extent::max(nest.points(loops & ~axis_bit(axis)), 1);
    if (tile::NestOp(nest.op).getFat() && nest.nested.empty()) {
      const std::int64_t most = machine_.is_gpu() ? gpu_parts(nest) : most_deep_parts;
      Extent chunk = Extent::max(Extent::ceil_div(nest.extent(axis), most),
                                 Extent::ceil_div(machine_.is_gpu() ? deep_gpu_chunk : deep_chunk, rest));
      if (machine_.is_gpu() && nest.length(axis) >= deep_gpu_chunk)
        chunk = Extent::ceil_div(chunk, AXLE_BOX_SIDE) * AXLE_BOX_SIDE;
      return {chunk, Extent::min(Extent::ceil_div(nest.extent(axis), chunk), most)};
    }
    const Extent least_steps = Extent::ceil_div(part_points(nest, schedule), rest * step);
    const Extent steps = Extent::ceil_div(nest.extent(axis) * row_tiles(nest, schedule), machine_.many_tasks * step);
    const Extent chunk = Extent::max(steps, least_steps) * step;
    return {chunk, Extent::min(Extent::ceil_div(nest.extent(axis), chunk), machine_.many_tasks)};
  }

  // Each sweep of folds that more work waits for becomes a nest of its own, since only that work can merge its parts.
  void split(tile::NestOp op) const {
    while (true) {
      const Nest nest(op);
      if (nest.running_sum) return split_running_sum(nest);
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

    const auto [chunk, parts] = chunk_and_parts(nest, schedule, axis, sweep.axes);
    if (parts.bound() < 2) return;

    tile::Builder b(op.getLoc(), op.getContext());
    b.setInsertionPointToStart(op.getBody());
    auto part = tile::AxisOp::create(b, b.getI64Type(), "part", parts, Value(), ir::ExtentAttr());
    Producer producer(op);
    auto divided = producer.copy_of(nest.variable(axis)).getDefiningOp<tile::AxisOp>();
    divided.getPartMutable().assign(producer.copy_of(part));
    divided.setChunk(chunk);

    auto layout = llvm::map_to_vector(schedule.in_order(nest.grid), [&](int row) { return nest.axes[row]; });
    const bool has_inner_parts = schedule.axes[loops.back()].has_lanes && !(machine_.is_gpu() && op.getFat());
    layout.insert(has_inner_parts ? layout.end() : layout.begin(), part);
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
    op.setFat(false);
    erase_dead_ops(op);
  }

  // A new nest sums each part, and in this one each part starts from the sum of those before it.
  void split_running_sum(const Nest& nest) const {
    const Schedule schedule = schedule_nest(nest, machine_);
    tile::NestOp op = nest.op;
    tile::RunningSumOp running = nest.running_sum;
    auto divided = running.getAxis().getDefiningOp<tile::AxisOp>();
    const auto [chunk, parts] = chunk_and_parts(nest, schedule, nest.number_of(divided), 0);
    if (parts.bound() < 2) return;

    tile::Builder b(op.getLoc(), op.getContext());
    b.setInsertionPointToStart(op.getBody());
    auto part = tile::AxisOp::create(b, b.getI64Type(), "part", parts, Value(), ir::ExtentAttr());
    auto other = tile::AxisOp::create(b, b.getI64Type(), "other", parts, Value(), ir::ExtentAttr());
    divided.getPartMutable().assign(part.getResult());
    divided.setChunk(chunk);
    b.setInsertionPoint(running);
    const Value total = create_fold(b, name_of(Reduction::sum), running.getInput(), running.getAxis()).getResult(0);
    auto axes = llvm::map_to_vector(schedule.in_order(nest.grid), [&](int row) { return nest.axes[row]; });
    axes.insert(schedule.axes[nest.number_of(divided)].has_lanes ? axes.end() : axes.begin(), part);
    Layout layout(axes);
    const Value totals = Producer(op).store(total, layout);

    b.setInsertionPointAfter(running);
    std::ranges::replace(layout.indices, Value(part), Value(other));
    const Value term = b.read(totals, layout.indices, layout.extents);
    const Value earlier = b.where(b.map(ScalarOp::less, {other, part}), term, b.zero(tile::dtype_of(term)));
    const Value start = create_fold(b, name_of(Reduction::sum), earlier, other.getResult()).getResult(0);
    const Value sum = b.add(running, start);
    running.getResult().replaceAllUsesExcept(sum, sum.getDefiningOp());
    erase_dead_ops(op);
  }

  // A GPU would wait for memory once for each row that it scatters, with few tasks to hide that. So each part looks at
  // all the ids, which is quick, and applies only the rows whose id is its own.
  void split_scatter(const Nest& nest) const {
    constexpr std::int64_t least_rows = 16;
    if (!machine_.is_gpu() || !nest.folds.empty() || nest.parts != 0) return;
    auto write = mlir::cast<tile::WriteOp>(nest.writes.front().ops.front());
    const auto id = llvm::find_if(write.getIndices(), [&](Value index) {
      return nest.axes_of(index) != 0 && (nest.axes_of(index) & ~nest.serial) == 0;
    });
    const std::int64_t columns = nest.points(nest.grid & ~nest.serial).bound();
    if (id == write.getIndices().end() || columns < machine_.warp) return;
    const std::int64_t tasks = AxisLoops::task_count(nest, schedule_nest(nest, machine_)).bound();
    const auto parts = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(std::min(
        machine_.few_tasks / std::max<std::int64_t>(tasks, 1), nest.points(nest.serial).bound() / least_rows)));
    if (parts < 2) return;

    tile::Builder b(write.getLoc(), write.getContext());
    b.setInsertionPointToStart(write->getBlock());
    const Value part = tile::AxisOp::create(b, b.getI64Type(), "part", parts, Value(), ir::ExtentAttr());
    // Without a chunk, every part takes the whole axis.
    tile::AxisOp(nest.axes[std::countr_zero(nest.serial)]).getPartMutable().assign(part);
    b.setInsertionPoint(write);
    const Value is_own = b.map(ScalarOp::equal, {b.map(ScalarOp::remainder, {*id, b.integer(parts)}), part});
    write.getConditionMutable().assign(is_own);
  }

  const Machine& machine_;
};

}  // namespace

void split_reductions(mlir::ModuleOp module, const Machine& machine) {
  for (const tile::NestOp nest : nests_in(module)) Splitter(machine).split_if_useful(nest);
}

}  // namespace axle::lower
