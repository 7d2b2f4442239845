#include "lower/tiling/block_contraction.h"

namespace axle::lower {
namespace {

using mlir::Value;

// Of a tile. A warp takes half of its rows and, of its columns, at most 32 and at most half.
constexpr std::int64_t least_side = 32;
constexpr std::int64_t middle_side = 64;
constexpr std::int64_t greatest_side = 128;
// What a thread writes in one step of the region.
constexpr std::int64_t step_results = 16;
constexpr std::int64_t longest_run = 8;
// A second set of sums takes many registers, so only a long sum of floats has one. mma.sync adds 16 terms at a time.
constexpr std::int64_t longest_plain_sum = 4096;
constexpr std::int64_t longest_narrow_sum = 16384;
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
  auto cast = value.getDefiningOp<tile::MapOp>();
  return cast && cast.getKind() == ScalarOp::cast && tile::dtype_of(cast.getInputs()[0]) == DType::i8 &&
         tile::dtype_of(value) == DType::f32;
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
  if (is_float(tile::dtype_of(sum_)) && nest.points(depth).bound() > (steps ? longest_scaled_sum : longest_float_sum))
    restart_ = restart_terms;

  schedule_.axes.resize(nest.axes.size());
  for (const int axis : axes_in(nest.grid)) schedule_.axes[axis] = {.is_single_step = axis != rows_.axis, .span = 1};
  schedule_.order = axes_in(nest.grid & ~axis_bit(rows_.axis) & ~axis_bit(columns_.axis));
  schedule_.order.append({rows_.axis, columns_.axis});
  llvm::append_range(schedule_.order, depths_);
  choose_tile(machine);
  share_results(machine);
}

// The largest that the extents fill and the registers hold, unless that leaves much of the GPU without a task.
void BlockContraction::choose_tile(const Machine& machine) {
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

// A step spans the tile's columns, and some of the rows in one half of it.
void BlockContraction::share_results(const Machine& machine) {
  AxisTiling& columns = schedule_.axes[columns_.axis];
  columns.has_lanes = true;
  columns.run = std::min(machine.vector_bytes / size_of(tile::dtype_of(first_write(nest_).buffer())), longest_run);
  columns.threads = columns.span / columns.run;
  columns.thread_stride = 1;
  AxisTiling& rows = schedule_.axes[rows_.axis];
  rows.threads = std::min(schedule_.threads / columns.threads, rows.span / 2);
  rows.thread_stride = columns.threads;
  rows.unroll = std::min(step_results / columns.run, rows.span / 2 / rows.threads);
}

void BlockContraction::write(KernelBuilder& b, AxisLoops& loops, llvm::function_ref<void()> write_results) const {
  const auto span = [&](const Side& side) { return schedule_.axes[side.axis].span; };
  const auto count = [&](int axis) {
    const Range range = loops.range_of(axis);
    const bool is_whole = has_axis(nest_.grid, axis) && !nest_.is_limited(axis) &&
                          nest_.extent(axis).is_multiple_of(schedule_.axes[axis].span);
    return is_whole ? b.integer(schedule_.axes[axis].span) : b.subtract(range.end, range.begin);
  };
  const auto stride = [&](const Access& read, int axis) {
    Extent sum = 0;
    for (const auto [term, index] : llvm::enumerate(read.indices())) {
      if (index == nest_.variable(axis)) sum = sum + read.stride(term);
    }
    return b.extent(sum);
  };
  const auto depth_strides = [&](const Access& read) {
    return llvm::map_to_vector(depths_, [&](int axis) { return stride(read, axis); });
  };
  const auto offset = [&](const Access& read) {
    Value sum = b.integer(0);
    for (const auto [term, index] : llvm::enumerate(read.indices())) {
      auto axis = index.getDefiningOp<tile::AxisOp>();
      const Value first =
          axis ? loops.range_of(nest_.number_of(axis)).begin : b.clone(*index.getDefiningOp())->getResult(0);
      sum = b.add(sum, b.multiply(first, b.extent(read.stride(term))));
    }
    return sum;
  };
  // Braces fix the order in which the ops are made.
  const auto operands = [&](const Access& read, int axis) {
    return std::tuple{b.capture(read.buffer()), offset(read), stride(read, axis), depth_strides(read)};
  };
  const auto [left, left_offset, row_stride, left_strides] = operands(rows_.read, rows_.axis);
  const auto [right, right_offset, column_stride, right_strides] = operands(columns_.read, columns_.axis);
  const Side& scaled = columns_.steps ? columns_ : rows_;
  const auto [steps, steps_offset, steps_stride, steps_strides] =
      scaled.steps ? operands(*scaled.steps, scaled.axis) : decltype(operands(scaled.read, scaled.axis))();
  const Value rows = count(rows_.axis);
  const Value columns = count(columns_.axis);
  auto dot = tile::BlockDotOp::create(b, left, left_offset, rows, row_stride, left_strides, right, right_offset,
                                      columns, column_stride, right_strides, llvm::map_to_vector(depths_, count),
                                      span(rows_), span(columns_), restart_, steps, steps_offset, steps_stride,
                                      steps_strides, columns_.steps.has_value());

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

}  // namespace axle::lower
