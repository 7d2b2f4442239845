#include "lower/tiling/contraction.h"

#include "lower/dialect/tile_builder.h"
#include "lower/tiling/reducer.h"

namespace axle::lower {
namespace {

constexpr std::int64_t widest_vector = 16;

Contraction describe(const Nest& nest, const Sweep& sweep) {
  auto fold = mlir::cast<tile::FoldOp>(sweep.ops.front());
  const AxisSet left = nest.axes_of(fold.getInputs()[0]) & ~sweep.axes;
  const AxisSet right = nest.axes_of(fold.getInputs()[1]) & ~sweep.axes;
  return {fold, fold.getInputs()[0], fold.getInputs()[1], left & right, left & ~right, right & ~left, sweep.axes};
}

Contraction swapped(const Contraction& c) { return {c.fold, c.right, c.left, c.batch, c.columns, c.rows, c.depth}; }

// Whether the operand lies along the axis, or may still be copied so.
bool can_fill_lanes(const Nest& nest, mlir::Value operand, int axis) {
  return lies_along(nest, operand, axis_bit(axis)) || !(tile::NestOp(nest.op).getFat() || is_unfolded(nest, operand));
}

// Greater is better. Of what can be done, reading a weight as it is packed comes first, then filling a tile, then
// storing whole vectors.
std::tuple<bool, bool, std::int64_t, bool, std::int64_t> fitness(const Nest& nest, mlir::Value operand, int axis) {
  const bool is_stored_whole = nest.is_contiguous(Access(nest.writes.front().ops.front()), axis);
  return {can_fill_lanes(nest, operand, axis), is_packed_weight(nest, operand, axis),
          std::min(nest.length(axis), widest_vector), is_stored_whole, nest.length(axis)};
}

}  // namespace

std::optional<Access> read_behind(mlir::Value operand) {
  auto read = tile::before_cast(operand).getDefiningOp<tile::ReadOp>();
  return read ? std::optional(Access(read)) : std::nullopt;
}

std::optional<Access> strided_read_behind(mlir::Value operand) {
  const std::optional<Access> read = read_behind(operand);
  return read && !read->is_indirect() &&
                 llvm::none_of(read->indices(), [](mlir::Value index) { return paneled_axis(index) != nullptr; })
             ? read
             : std::nullopt;
}

bool lies_along(const Nest& nest, mlir::Value operand, AxisSet axes) {
  const std::optional<Access> read = read_behind(operand);
  return read && llvm::any_of(axes_in(axes), [&](int axis) { return nest.is_contiguous(*read, axis); });
}

bool is_unfolded(const Nest& nest, mlir::Value operand) {
  const std::optional<Access> read = read_behind(operand);
  return read && nest.overlaps(*read);
}

bool is_packed_weight(const Nest& nest, mlir::Value operand, int axis) {
  const std::optional<Access> read = read_behind(operand);
  return read && read->buffer().getDefiningOp<tile::WeightOp>() && nest.is_contiguous(*read, axis) &&
         nest.length(axis) >= widest_vector;
}

int lane_axis(const Nest& nest, const Contraction& contraction) {
  return std::ranges::max(axes_in(contraction.columns), {},
                          [&](int axis) { return fitness(nest, contraction.right, axis); });
}

bool sums_blocks(const Nest& nest) {
  return !nest.nested.empty() && multiplies_words(mlir::cast<tile::FoldOp>(nest.nested.front().ops.front()));
}

std::optional<Contraction> as_contraction(const Nest& nest) {
  if (sums_blocks(nest)) {
    Contraction dot = describe(nest, nest.nested.front());
    dot.depth |= std::exchange(dot.batch, dot.batch & nest.grid) & ~nest.grid;
    return dot;
  }
  if (nest.folds.size() != 1 || nest.folds[0].ops.size() != 1 || !is_product(nest.folds[0].ops[0]) ||
      !nest.nested.empty()) {
    return std::nullopt;
  }
  const Contraction given = describe(nest, nest.folds[0]);
  if (given.rows == 0 || given.columns == 0) return given.columns == 0 ? swapped(given) : given;
  const auto quality = [&](const Contraction& c) { return fitness(nest, c.right, lane_axis(nest, c)); };
  const Contraction best = quality(swapped(given)) > quality(given) ? swapped(given) : given;
  // Half a vector of columns wastes less than transposing a long operand for so few uses.
  const std::int64_t rows = nest.length(lane_axis(nest, swapped(best)));
  const bool would_transpose = lies_along(nest, best.right, best.depth) && nest.points(best.columns).bound() > 8 * rows;
  const bool has_few_rows = rows >= widest_vector / 2 && nest.points(best.rows).bound() < widest_vector;
  return would_transpose && has_few_rows && !is_unfolded(nest, best.left) ? swapped(best) : best;
}

std::optional<Chain> as_chain(const Nest& nest) {
  if (nest.nested.empty() || sums_blocks(nest)) return std::nullopt;
  const Contraction scores = describe(nest, nest.nested.front());
  const Sweep& sweep = nest.folds.front();
  mlir::Operation* fold = sweep.ops.front();
  Chain chain = {(scores.rows & sweep.axes) == 0 ? swapped(scores) : scores, sweep.axes, fold->getOperand(0)};
  if (fold->getNumResults() <= 2 && !is_product(fold)) return chain;
  chain.weighed = mlir::cast<tile::FoldOp>(fold).getInputs().back();
  if (is_product(fold) && nest.depth_of(chain.weights) == 0) std::swap(chain.weights, chain.weighed);
  chain.values = nest.grid & ~nest.axes_of(chain.weights);
  return chain;
}

}  // namespace axle::lower
