// Such a dot is over in a microsecond or two if all of the GPU takes part and no thread waits for memory twice. So the
// threads of a block share out the depth until each has a few runs of it, for a few tokens and a few outputs.
#include "lower/tiling/few_rows.h"

#include <algorithm>
#include <bit>

#include <llvm/Support/MathExtras.h>

#include "lower/tiling/contraction.h"

namespace axle::lower {
namespace {

// Of one thread.
constexpr std::int64_t most_tokens = 4;
constexpr std::int64_t most_outputs = 2;
constexpr std::int64_t most_runs = 4;

constexpr std::int64_t least_depth = 128;
// Plain multiply-adds do about this many in the time that one tile takes to fill its pipeline and drain it.
constexpr std::int64_t brief_products = 32 << 20;
constexpr std::int64_t most_thin_tokens = 64;

}  // namespace

std::optional<FewRows> FewRows::of(const Nest& nest) {
  const std::optional<Contraction> dot = as_contraction(nest);
  if (!dot || !nest.nested.empty() || nest.parts != 0 || !std::has_single_bit(dot->depth)) return std::nullopt;
  const int depth = std::countr_zero(dot->depth);
  if (dot->rows == 0 || dot->columns == 0 || nest.length(depth) < least_depth) return std::nullopt;
  if (!lies_along(nest, dot->left, dot->depth) || !lies_along(nest, dot->right, dot->depth)) return std::nullopt;
  for (const mlir::Value operand : {dot->right, dot->left}) {
    const std::optional<Access> read = strided_read_behind(operand);
    if (!read || !read->buffer().getDefiningOp<tile::WeightOp>()) continue;
    const AxisSet outputs = operand == dot->right ? dot->columns : dot->rows;
    if (nest.points(outputs).is_static())
      return FewRows(nest, *read, (dot->rows | dot->columns) & ~outputs, outputs, depth);
  }
  return std::nullopt;
}

std::int64_t FewRows::tokens_for_tiles() const {
  const std::int64_t weights = nest_.points(outputs_ | axis_bit(depth_)).bound();
  return std::min(brief_products / std::max<std::int64_t>(weights, 1), most_thin_tokens);
}

Schedule FewRows::schedule(const Machine& machine) const {
  Schedule schedule;
  schedule.axes.resize(nest_.axes.size());
  const int tokens = nest_.longest(tokens_);
  const int outputs = nest_.longest(outputs_);
  const auto power = [](std::int64_t n) { return static_cast<std::int64_t>(llvm::PowerOf2Ceil(n)); };

  AxisTiling& depth = schedule.axes[depth_];
  depth.has_lanes = true;
  depth.run = std::min<std::int64_t>(machine.vector_bytes / size_of(tile::dtype_of(weight_.buffer())), 8);
  const std::int64_t runs = llvm::divideCeilSigned(nest_.length(depth_), depth.run);
  depth.threads = std::min(power(llvm::divideCeilSigned(runs, most_runs)), machine.threads);
  depth.thread_stride = 1;
  const std::int64_t groups = llvm::divideCeilSigned(runs, depth.threads);
  depth.is_single_step = groups <= most_runs;
  depth.unroll = std::min(groups, most_runs);

  AxisTiling& across = schedule.axes[outputs];
  across.threads = std::min(machine.threads / depth.threads, power(nest_.length(outputs)));
  across.thread_stride = depth.threads;
  across.unroll = nest_.length(outputs) >= most_outputs * across.threads ? most_outputs : 1;
  schedule.axes[tokens].unroll = std::min(most_tokens, nest_.length(tokens));

  // Neighbouring tasks read the same weights.
  schedule.order = axes_in(nest_.grid & ~axis_bit(tokens));
  schedule.order.append({tokens, depth_});
  for (const int axis : axes_in(nest_.grid)) {
    schedule.axes[axis].span = schedule.axes[axis].step();
    schedule.axes[axis].is_single_step = true;
  }
  schedule.threads = std::max(depth.threads * across.threads, machine.warp);
  return schedule;
}

}  // namespace axle::lower
