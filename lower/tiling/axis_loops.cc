#include "lower/tiling/axis_loops.h"

#include <utility>

#include <axle/abi.h>
#include <llvm/ADT/StringSet.h>

namespace axle::lower {
namespace {

using mlir::Value;
using tile::TileDim;

// Aligning moves the borders between tasks back by less than a run.
Extent block_count(const Nest& nest, const Schedule& schedule, int axis) {
  const AxisTiling& tiling = schedule.axes[axis];
  const std::int64_t extra = tiling.aligned_store != nullptr ? tiling.run - 1 : tiling.slack();
  const std::int64_t together = tiling.is_paired ? 2 : 1;
  return Extent::ceil_div(nest.extent(axis) + extra, tiling.span * together) * together;
}

}  // namespace

Extent AxisLoops::task_count(const Nest& nest, const Schedule& schedule) {
  Extent tasks = 1;
  for (const int axis : axes_in(nest.grid)) tasks = tasks * block_count(nest, schedule, axis);
  return tasks;
}

AxisLoops::AxisLoops(KernelBuilder& b, const Nest& nest, const Schedule& schedule, std::function<Value(int)> row_start)
    : b_(b),
      nest_(nest),
      schedule_(schedule),
      row_start_(std::move(row_start)),
      tilings_(schedule.axes),
      steps_(nest.axes.size()),
      blocks_(nest.axes.size()) {
  llvm::StringSet<> taken;
  for (tile::AxisOp axis : nest.axes) {
    std::string name = axis.getName().str();
    while (!taken.insert(name).second) name += "_";
    names_.push_back(name);
  }
}

void AxisLoops::over_grid(llvm::function_ref<void()> body, AxisSet except) {
  const llvm::SmallVector<int> grid = schedule_.in_order(nest_.grid);
  Value task = b_.task();
  for (const int axis : llvm::reverse(grid)) {
    const Extent count = block_count(nest_, schedule_, axis);
    const Value outer = axis == grid.front() ? b_.integer(0) : b_.map(ScalarOp::divide, {task, b_.extent(count)});
    blocks_[axis] = count == 1 ? b_.integer(0) : b_.subtract(task, b_.multiply(outer, b_.extent(count)));
    task = outer;
  }
  if (schedule_.band > 1) take_in_bands(grid[grid.size() - 2], grid.back());
  over(schedule_.in_order(nest_.grid & ~except), {}, [&](const Carries&) {
    for (const int axis : schedule_.in_order(~nest_.grid)) {
      if (tiling(axis).is_single_step) take_only_step(axis);
    }
    body();
    return Carries();
  });
}

void AxisLoops::take_in_bands(int rows, int columns) {
  const Value width = b_.extent(block_count(nest_, schedule_, columns));
  const Value band = b_.integer(schedule_.band);
  const Value within = b_.map(ScalarOp::remainder, {blocks_[rows], band});
  const Value first = b_.subtract(blocks_[rows], within);
  const Value height = b_.minimum(b_.subtract(b_.extent(block_count(nest_, schedule_, rows)), first), band);
  const Value place = b_.add(b_.multiply(within, width), blocks_[columns]);
  blocks_[columns] = b_.map(ScalarOp::divide, {place, height});
  blocks_[rows] = b_.add(first, b_.subtract(place, b_.multiply(blocks_[columns], height)));
}

Carries AxisLoops::over(llvm::ArrayRef<int> axes, const Carries& carries, Body body) {
  if (axes.empty()) return body(carries);
  const int axis = axes.front();
  const auto inner = [&](const Carries& current) { return over(axes.drop_front(), current, body); };
  if (!tiling(axis).is_single_step) return over_range(axis, range_of(axis), carries, inner);
  if (has_axis(nest_.grid, axis)) take_only_step(axis);
  return inner(carries);
}

Carries AxisLoops::over_range(int axis, const Range& range, Carries carries, Body body) {
  const AxisTiling tiled = tiling(axis);
  const auto run = [&](Value begin, Value end, Value limit, std::int64_t unroll, bool is_main) {
    carries = b_.repeat(begin, end, unroll * tiled.group(), carries, [&](Value position, const Carries& current) {
      take_step(axis, position, unroll, limit, is_main);
      return body(current);
    });
  };
  Value begin = range.begin;
  const Value past_alignment = store_misalignment(axis, begin);
  if (past_alignment) {
    const Value lanes = b_.integer(tiled.run);
    begin =
        b_.minimum(b_.add(begin, b_.map(ScalarOp::remainder, {b_.subtract(lanes, past_alignment), lanes})), range.end);
    run(range.begin, begin, begin, 1, /*is_main=*/false);
  } else if (tiled.slack() > 0 || (range.is_regular && divides(axis, tiled.step()))) {
    run(begin, range.end, tiled.slack() > 0 ? valid_range(axis).end : Value(), tiled.unroll, /*is_main=*/true);
    return carries;
  }
  const auto run_whole = [&](std::int64_t unroll, bool is_main) {
    const Value step = b_.integer(unroll * tiled.group());
    const Value end = b_.add(begin, b_.multiply(b_.map(ScalarOp::divide, {b_.subtract(range.end, begin), step}), step));
    run(std::exchange(begin, end), end, Value(), unroll, is_main);
  };
  run_whole(tiled.unroll, /*is_main=*/true);
  if (tiled.tail_unroll > 1) run_whole(tiled.tail_unroll, /*is_main=*/false);
  const bool is_whole = tiled.group() == 1 || (!past_alignment && range.is_regular && divides(axis, tiled.group()));
  // A tail step as long as the known remainder leaves nothing.
  const bool is_done = is_whole && range.is_regular && tiled.tail_unroll > 1 && nest_.extent(axis).is_static() &&
                       nest_.extent(axis).constant() % tiled.step() == tiled.tail_unroll && has_axis(nest_.grid, axis);
  if (!is_done) run(begin, range.end, is_whole ? Value() : range.end, tiled.masked_unroll, /*is_main=*/false);
  return carries;
}

// The indices that exist along an axis, for this task's part.
Range AxisLoops::valid_range(int axis) {
  tile::AxisOp op = nest_.axes[axis];
  const Value whole = op.getLimit() ? b_.load({b_.capture(op.getLimit()), b_.integer(0)}) : b_.extent(op.getExtent());
  const std::optional<Extent> chunk = op.getChunk();
  if (!chunk) return {b_.integer(0), whole, nest_.length(axis)};
  const Value begin = b_.multiply(steps_[std::countr_zero(nest_.parts)].start, b_.extent(*chunk));
  return {begin, b_.minimum(b_.add(begin, b_.extent(*chunk)), whole), nest_.length(axis)};
}

Range AxisLoops::range_of(int axis) {
  Range range = valid_range(axis);
  range.end = b_.add(range.end, b_.integer(tiling(axis).slack()));
  range.length += tiling(axis).slack();
  if (!has_axis(nest_.grid, axis) || block_count(nest_, schedule_, axis).bound() <= 1) return range;
  const Value span = b_.integer(tiling(axis).span);
  Value begin = b_.multiply(blocks_[axis], span);
  const Value back = store_misalignment(axis, b_.integer(0));
  if (back) begin = b_.subtract(begin, back);
  const Value end = b_.minimum(b_.add(begin, span), range.end);
  if (back) begin = b_.map(ScalarOp::maximum, {begin, b_.integer(0)});
  if (back || nest_.is_limited(axis)) begin = b_.minimum(begin, end);
  return {begin, end, tiling(axis).span};
}

bool AxisLoops::divides(int axis, std::int64_t n) const {
  const Extent chunk = tile::AxisOp(nest_.axes[axis]).getChunk().value_or(0);
  if (n > 1 && nest_.is_limited(axis)) return false;
  return tiling(axis).slack() == 0 && nest_.extent(axis).is_multiple_of(n) && chunk.is_multiple_of(n);
}

// How far past a multiple of the run the aligned access is at `index`.
Value AxisLoops::misalignment(int axis, Value index) {
  return b_.map(ScalarOp::remainder, {b_.add(row_start_(axis), index), b_.integer(tiling(axis).run)});
}

// Null unless stores are being aligned along the axis.
Value AxisLoops::store_misalignment(int axis, Value index) {
  return aligns_stores && tiling(axis).aligned_store != nullptr ? misalignment(axis, index) : Value();
}

// A step that may pass the end of its range is given that end as `limit`.
void AxisLoops::take_step(int axis, Value position, std::int64_t unroll, Value limit, bool repeats) {
  const AxisTiling& tiled = tiling(axis);
  Step step;
  step.repeats = repeats;
  if (unroll > 1) step.dims.push_back({dim(axis, Role::unroll).name, unroll});
  if (tiled.threads > 1) step.dims.push_back(dim(axis, Role::threads));
  step.start = tiled.slack() > 0 ? b_.subtract(position, misalignment(axis, valid_range(axis).begin)) : position;
  step.run_start = b_.add(step.start, relative(axis, step.dims, DType::i64));
  if (tiled.run > 1) step.run = step.dims.emplace_back(dim(axis, Role::run));
  if (limit) {
    // Clamping the limits to the step lets the comparisons be 32 bits wide.
    const Value positions = relative(axis, step.dims, DType::i32);
    const Value end = b_.minimum(b_.subtract(limit, step.start), b_.integer(tiled.step()));
    step.mask = b_.map(ScalarOp::less, {positions, b_.cast(end, DType::i32)});
    if (tiled.slack() > 0) {
      const Value begin = b_.map(ScalarOp::maximum, {b_.subtract(valid_range(axis).begin, step.start), b_.integer(0)});
      step.mask = b_.both(step.mask, b_.map(ScalarOp::greater_equal, {positions, b_.cast(begin, DType::i32)}));
    }
  }
  steps_[axis] = step;
}

void AxisLoops::reverse(int axis) {
  blocks_[axis] = b_.subtract(b_.extent(block_count(nest_, schedule_, axis)), b_.add(blocks_[axis], b_.integer(1)));
  take_only_step(axis);
}

void AxisLoops::take_only_step(int axis, Value position, bool is_whole) {
  // An empty grid has no task, but an empty row still has its step.
  is_whole |= divides(axis, tiling(axis).step()) && (has_axis(nest_.grid, axis) || nest_.extent(axis).least() > 0);
  take_step(axis, position ? position : range_of(axis).begin, tiling(axis).unroll,
            is_whole ? Value() : valid_range(axis).end,
            /*repeats=*/false);
}

TileDim AxisLoops::dim(int axis, Role role) const {
  const AxisTiling& tiled = tiling(axis);
  const auto name = [&](const char* suffix) { return b_.getStringAttr(names_[axis] + suffix); };
  if (role == Role::unroll) return {name(".u"), tiled.unroll};
  if (role == Role::threads) return {name(".t"), tiled.threads, TileDim::Kind::threads, tiled.thread_stride};
  return {name(".r"), tiled.run, tiled.has_lanes ? TileDim::Kind::lanes : TileDim::Kind::unrolled};
}

tile::Dims AxisLoops::dims_of(AxisSet axes) const {
  tile::Dims dims;
  for (const int axis : axes_in(axes)) llvm::append_range(dims, steps_[axis].dims);
  return dims;
}

Value AxisLoops::mask_of(AxisSet axes) {
  Value mask;
  for (const int axis : axes_in(axes)) mask = b_.both(mask, steps_[axis].mask);
  return mask;
}

Value AxisLoops::index(int axis, DType dtype) {
  return b_.add(b_.cast(steps_[axis].start, dtype), relative(axis, steps_[axis].dims, dtype));
}

Value AxisLoops::panel_index(int axis, ScalarOp op) {
  const Step& step = steps_[axis];
  const Value width = b_.integer(AXLE_PANEL);
  // Steps that divide a panel stay within one, and then their runs are at fixed distances.
  if (AXLE_PANEL % tiling(axis).step() != 0) return b_.map(op, {step.run_start, width});
  const Value first = b_.map(op, {step.start, width});
  return op == ScalarOp::divide ? first
                                : b_.add(first, relative(axis, llvm::ArrayRef(step.dims).drop_back(), DType::i64));
}

Value AxisLoops::relative(int axis, llvm::ArrayRef<TileDim> dims, DType dtype) {
  Value sum = b_.integer(0, dtype);
  const auto add = [&](Role role, std::int64_t scale) {
    const auto* found = std::ranges::find(dims, dim(axis, role).name, &TileDim::name);
    if (found != dims.end()) sum = b_.add(sum, b_.multiply(b_.iota(*found, dtype), b_.integer(scale, dtype)));
  };
  add(Role::threads, tiling(axis).run);
  add(Role::run, 1);
  add(Role::unroll, tiling(axis).group());
  return sum;
}

}  // namespace axle::lower
