#include "lower/tiling/block_contraction.h"

#include <axle/abi.h>

namespace axle::lower {
namespace {

using mlir::Value;

// Of a tile. A warp takes half of its rows and, of its columns, at most 32 and at most half.
constexpr std::int64_t least_side = 32;
constexpr std::int64_t middle_side = 64;
constexpr std::int64_t greatest_side = 128;
// Tasks that run together share operands best if they make up a square of results, and not a few long rows.
constexpr std::int64_t band_rows = 16;
// Of a warp's piece of a tile.group_dot.
constexpr std::int64_t piece_rows = 16;
// The multiply-adds of a multiprocessor in a cycle, with mma.sync and without.
constexpr double matrix_products = 1024;
constexpr double plain_products = 100;
// What a thread writes in one step of the region.
constexpr std::int64_t step_results = 16;
constexpr std::int64_t longest_run = 8;
// A second set of sums takes many registers, so only a long sum of floats has one.
constexpr std::int64_t longest_plain_sum = 4096;
constexpr std::int64_t restart_terms = 1024;
// Each block of levels is padded to whole slices of 64.
constexpr std::int64_t least_block = 16;
// The sum of a block is exact, and counts as one term.
constexpr std::int64_t longest_scaled_sum = longest_plain_sum * least_block;

// The axis that fills a tile best, with a preference for each of these accesses that runs along it.
int best_axis(const Nest& nest, AxisSet candidates, llvm::ArrayRef<Access> accesses) {
  return std::ranges::max(axes_in(candidates), {}, [&](int axis) {
    const auto runs = llvm::count_if(accesses, [&](const Access& access) { return nest.is_contiguous(access, axis); });
    return std::min(nest.length(axis), greatest_side) << (2 * runs);
  });
}

Access first_write(const Nest& nest) { return Access(nest.writes.front().ops.front()); }

bool is_widened_byte(Value value) {
  return tile::dtype_of(tile::before_cast(value)) == DType::i8 && tile::dtype_of(value) == DType::f32;
}

}  // namespace

std::optional<ScaledLevels> as_scaled_levels(const Nest& nest, const Contraction& dot, Value operand) {
  auto product = operand.getDefiningOp<tile::MapOp>();
  if (!product || product.getKind() != ScalarOp::multiply || !is_widened_byte(product.getInputs()[0]) ||
      !is_widened_byte(operand == dot.left ? dot.right : dot.left)) {
    return std::nullopt;
  }
  const ScaledLevels scaled = {product.getInputs()[0], product.getInputs()[1]};
  const auto is_long = [&](int axis) { return nest.length(axis) >= least_block; };
  return llvm::any_of(axes_in(dot.depth & ~nest.axes_of(scaled.steps)), is_long) ? std::optional(scaled) : std::nullopt;
}

std::optional<Access> plain_read_of(Value value) {
  return value.getDefiningOp<tile::ReadOp>() ? strided_read_behind(value) : std::nullopt;
}

std::optional<BlockContraction> BlockContraction::plan(const Nest& nest, const Machine& machine) {
  const std::optional<Contraction> dot = as_contraction(nest);
  if (!dot || !machine.is_gpu() || !tile::NestOp(nest.op).getFat()) return std::nullopt;
  const auto side = [&](Value operand, AxisSet axes) -> std::optional<Side> {
    const std::optional<ScaledLevels> scaled = as_scaled_levels(nest, *dot, operand);
    const std::optional<Access> read = strided_read_behind(scaled ? scaled->levels : operand);
    const std::optional<Access> steps = scaled ? plain_read_of(scaled->steps) : std::nullopt;
    if (!read || (scaled && !steps)) return std::nullopt;
    return Side{*read, best_axis(nest, axes, {*read, first_write(nest)}), steps};
  };
  std::optional<Side> rows = side(dot->left, dot->rows);
  std::optional<Side> columns = side(dot->right, dot->columns);
  if (!rows || !columns) return std::nullopt;
  // Results leave in runs along the columns.
  if (nest.is_contiguous(first_write(nest), rows->axis)) std::swap(*rows, *columns);
  return BlockContraction(nest, machine, dot->fold, {*rows, *columns}, dot->depth);
}

BlockContraction::BlockContraction(const Nest& nest, const Machine& machine, tile::FoldOp fold,
                                   const std::array<Side, 2>& sides, AxisSet depth)
    : nest_(nest), sum_(fold.getResult(0)), rows_(sides[0]), columns_(sides[1]) {
  const std::optional<Access>& steps = rows_.steps ? rows_.steps : columns_.steps;
  const int innermost =
      best_axis(nest, steps ? depth & ~nest.axes_of(steps->op()) : depth, {rows_.read, columns_.read});
  depths_ = axes_in(depth & ~axis_bit(innermost));
  depths_.push_back(innermost);
  const bool is_narrow = is_narrow_float(tile::dtype_of(rows_.read.buffer()));
  const std::int64_t longest_float_sum = is_narrow ? longest_narrow_sum : longest_plain_sum;
  suits_groups_ = machine.has_warp_groups && is_narrow && tile::dtype_of(sum_) == DType::f32 &&
                  rows_.read.buffer().getType() == columns_.read.buffer().getType() &&
                  std::max(nest.length(rows_.axis), nest.length(columns_.axis)) >= middle_side;
  if (suits_groups_ &&
      llvm::all_of(operands(), [&](const StagedMatrix& operand) { return operand.can_be_mapped(nest); })) {
    groups_.emplace();
    groups_ = group_tile(shape());
  }
  if (is_float(tile::dtype_of(sum_)) && shape().depth > (steps ? longest_scaled_sum : longest_float_sum))
    restart_ = restart_terms;

  schedule_.axes.resize(nest.axes.size());
  for (const int axis : axes_in(nest.grid)) schedule_.axes[axis] = {.is_single_step = axis != rows_.axis, .span = 1};
  schedule_.order = axes_in(nest.grid & ~axis_bit(rows_.axis) & ~axis_bit(columns_.axis));
  schedule_.order.append({rows_.axis, columns_.axis});
  llvm::append_range(schedule_.order, depths_);
  choose_tile(machine);
  share_results(machine);
  const bool is_wide = nest.length(columns_.axis) > band_rows * greatest_side;
  const bool is_paired = schedule_.axes[rows_.axis].is_paired;
  // The tasks of a pair are neighbours in a band.
  if (is_paired || (is_wide && nest.length(rows_.axis) > greatest_side)) schedule_.band = is_wide ? band_rows : 2;
}

DotShape BlockContraction::shape() const {
  std::int64_t depth = 1;
  for (const int axis : depths_) depth *= nest_.length(axis);
  const double results = static_cast<double>(std::max<std::int64_t>(nest_.points(nest_.grid).bound(), 1));
  double operations = 0;
  double bytes = 0;
  for (mlir::Operation& op : *tile::NestOp(nest_.op).getBody()) {
    if (nest_.axes_of(&op) != nest_.grid) continue;
    operations += static_cast<double>(element_cost(&op));
    if (mlir::isa<tile::ReadOp, tile::WriteOp>(op))
      bytes += static_cast<double>(nest_.bytes_of(Access(&op)).bound()) / results;
  }
  const bool has_matrices = size_of(tile::dtype_of(rows_.read.buffer())) <= 2;
  return {nest_.points(nest_.grid & ~axis_bit(rows_.axis) & ~axis_bit(columns_.axis)).bound(),
          nest_.length(rows_.axis),
          nest_.length(columns_.axis),
          depth,
          operations,
          bytes,
          groups_.has_value(),
          has_matrices ? matrix_products : plain_products};
}

// The largest that the extents fill and the registers hold, unless that leaves much of the GPU without a task.
void BlockContraction::choose_tile(const Machine& machine) {
  if (groups_) {
    schedule_.axes[rows_.axis].span = GroupTile::rows;
    schedule_.axes[rows_.axis].is_paired = groups_->is_paired;
    schedule_.axes[columns_.axis].span = groups_->columns;
    schedule_.threads = machine.threads / groups_->teams;
    return;
  }
  const bool has_three_sets = restart_ > 0 && (rows_.steps || columns_.steps);
  const std::int64_t most = size_of(tile::dtype_of(sum_)) == 8 || has_three_sets ? middle_side : greatest_side;
  for (const int axis : {rows_.axis, columns_.axis}) {
    schedule_.axes[axis].span =
        std::clamp(static_cast<std::int64_t>(llvm::PowerOf2Ceil(nest_.length(axis))), least_side, most);
  }
  for (const int axis : {columns_.axis, rows_.axis}) {
    std::int64_t& span = schedule_.axes[axis].span;
    if (AxisLoops::task_count(nest_, schedule_).bound() < machine.few_tasks / 2) span = std::min(span, middle_side);
  }
  schedule_.threads = machine.warp * (schedule_.axes[columns_.axis].span == greatest_side ? 8 : 4);
}

// A step is a warp's piece, or spans the tile's columns and some of the rows in one half of it.
void BlockContraction::share_results(const Machine& machine) {
  AxisTiling& columns = schedule_.axes[columns_.axis];
  columns.has_lanes = true;
  columns.run = std::min(machine.vector_bytes / size_of(tile::dtype_of(first_write(nest_).buffer())), longest_run);
  if (groups_) columns.run = std::max(columns.run, longest_run / 2);
  columns.threads = (groups_ ? AXLE_BOX_SIDE : columns.span) / columns.run;
  columns.thread_stride = 1;
  AxisTiling& rows = schedule_.axes[rows_.axis];
  rows.threads = std::min((groups_ ? machine.warp : schedule_.threads) / columns.threads, rows.span / 2);
  rows.thread_stride = columns.threads;
  rows.unroll =
      groups_ ? piece_rows / rows.threads : std::min(step_results / columns.run, rows.span / 2 / rows.threads);
}

void BlockContraction::write(KernelBuilder& b, AxisLoops& loops, llvm::function_ref<void()> write_results) const {
  const auto span = [&](const Side& side) { return schedule_.axes[side.axis].span; };
  const auto operand = [&](const Access& read, const Side& side) {
    return matrix(read, side).write(b, loops, nest_, span(side), groups_.has_value());
  };
  const Value left = operand(rows_.read, rows_);
  const Value right = operand(columns_.read, columns_);
  const Side& scaled = columns_.steps ? columns_ : rows_;
  const Value steps = scaled.steps ? operand(*scaled.steps, scaled) : Value();
  const auto depths = llvm::map_to_vector(depths_, [&](int axis) {
    const Range range = loops.range_of(axis);
    return b.subtract(range.end, range.begin);
  });
  if (groups_) {
    b.kernel().setTeams(groups_->teams);
    b.kernel().setCluster(groups_->is_paired ? 2 : 1);
    return write_for_groups(b, loops, tile::GroupDotOp::create(b, left, right, depths, restart_), write_results);
  }
  auto dot = tile::BlockDotOp::create(b, left, right, depths, restart_, steps, columns_.steps.has_value());

  const mlir::OpBuilder::InsertionGuard guard(b);
  mlir::Block* body =
      b.createBlock(&dot.getRegion(), {}, {b.getI64Type(), tile::BufferType::get(b.getContext(), sum_.getType())},
                    {b.getLoc(), b.getLoc()});
  const Range tile = loops.range_of(rows_.axis);
  const Value begin = b.minimum(b.add(tile.begin, body->getArgument(0)), tile.end);
  const Range half = {begin, b.minimum(b.add(begin, b.integer(span(rows_) / 2)), tile.end), span(rows_) / 2};
  loops.over_range(rows_.axis, half, {}, [&](const Carries&) {
    const Value row = b.subtract(loops.index(rows_.axis, DType::i64), begin);
    const Value column = loops.relative(columns_.axis, loops.dim(columns_.axis, AxisLoops::Role::threads), DType::i64);
    const Value place = b.add(b.multiply(row, b.integer(dot.pitch())), column);
    b.remember(sum_, b.load({body->getArgument(1), place, loops.step(columns_.axis).run}));
    write_results();
    return Carries();
  });
}

void BlockContraction::write_for_groups(KernelBuilder& b, AxisLoops& loops, tile::GroupDotOp dot,
                                        llvm::function_ref<void()> write_results) const {
  const mlir::OpBuilder::InsertionGuard guard(b);
  mlir::Block* body = b.createBlock(&dot.getRegion(), {}, {b.getI64Type(), b.getI64Type()}, {b.getLoc(), b.getLoc()});
  Value exists;
  for (const auto [axis, first] : llvm::zip(std::array{rows_.axis, columns_.axis}, body->getArguments())) {
    const Range range = loops.range_of(axis);
    const Value position = b.add(range.begin, first);
    loops.take_only_step(axis, position);
    exists = b.both(exists, b.map(ScalarOp::less, {position, range.end}));
  }
  const tile::Dims dims = loops.dims_of(own_axes());
  const Value sums = body->addArgument(tile::value_type(b.getContext(), DType::f32, dims), b.getLoc());
  b.when(exists, [&] {
    b.remember(sum_, sums);
    write_results();
  });
}

}  // namespace axle::lower
