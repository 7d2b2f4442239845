#include "lower/tiling/fold_sweep.h"

#include "lower/tiling/mask_bounds.h"
#include "lower/tiling/reducer.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;
using tile::TileDim;

// A sum starts afresh after this many steps, so its error grows with the logarithm of its length.
constexpr std::int64_t block_steps = 128;
// A tile of dots has no registers to spare for a second set of sums.
constexpr std::int64_t dot_steps = 1024;

// The carries are the states of all the folds, end to end.
struct FoldWriter {
  KernelBuilder& b;
  AxisLoops& loops;
  const Nest& nest;
  const Schedule& schedule;
  const Sweep& sweep;
  llvm::function_ref<Value(Value)> tile_of;
  // The dims that are dear to combine, so that loops keep a state for each of their elements.
  tile::Dims kept = {};
  Carries identity = {};

  Carries write() {
    const auto axes = llvm::filter_to_vector(schedule.in_order(sweep.axes),
                                             [&](int axis) { return !schedule.axes[axis].is_single_step; });
    if (axes.empty()) return absorb_step({});
    for (const int axis : axes_in(sweep.axes)) {
      const AxisTiling& tiling = schedule.axes[axis];
      if (tiling.threads > 1) kept.push_back(loops.dim(axis, AxisLoops::Role::threads));
      // The lanes of a GPU thread are separate registers.
      if (tiling.has_lanes && schedule.threads == 1) kept.push_back(loops.dim(axis, AxisLoops::Role::run));
    }
    identity = for_each_state([&](tile::FoldOp fold, std::size_t) {
      Tuple state = identity_of(b, fold);
      for (const auto [member, value] : llvm::enumerate(state)) {
        AxisSet varies = 0;
        for (const Value input : inputs_behind(fold, member)) varies |= nest.axes_of(input);
        value = b.spread(b.spread(value, loops.dims_of(varies & ~sweep.axes)), kept);
      }
      return state;
    });
    const Carries states = fold_range(axes, range_of(axes.front()));
    return kept.empty() ? states : merge({}, states, kept);
  }

  Range range_of(int axis) {
    auto fold = mlir::cast<tile::FoldOp>(sweep.ops.front());
    const bool has_scores = !nest.nested.empty() && sweep.ops.size() == 1 && is_exp_sum(fold);
    return has_scores ? unmasked_range(b, loops, nest, axis, loops.range_of(axis), fold.getInputs()[0], tile_of)
                      : loops.range_of(axis);
  }

  // `update` is given a fold and the position of its state.
  Carries for_each_state(llvm::function_ref<Tuple(tile::FoldOp, std::size_t)> update) const {
    Carries result;
    for (Operation* fold : sweep.ops) llvm::append_range(result, update(mlir::cast<tile::FoldOp>(fold), result.size()));
    return result;
  }

  static Tuple state_at(const Carries& carries, tile::FoldOp fold, std::size_t first) {
    return carries.empty() ? Tuple() : Tuple(llvm::ArrayRef(carries).slice(first, fold.getNumResults()));
  }

  Carries absorb_step(const Carries& states) {
    tile::Dims dims = loops.dims_of(sweep.axes);
    llvm::erase_if(dims, [&](const TileDim& dim) { return llvm::is_contained(kept, dim); });
    return for_each_state([&](tile::FoldOp fold, std::size_t first) {
      const Tuple elements = llvm::map_to_vector<2>(fold.getInputs(), tile_of);
      return absorb(b, fold, state_at(states, fold, first), elements, dims, loops.mask_of(sweep.axes));
    });
  }

  Carries merge(const Carries& states, const Carries& others, llvm::ArrayRef<TileDim> dims = {}) {
    return for_each_state([&](tile::FoldOp fold, std::size_t first) {
      return absorb(b, fold, state_at(states, fold, first), state_at(others, fold, first), dims);
    });
  }

  // The states of `range` along the first axis, and of all of the others.
  Carries fold_range(llvm::ArrayRef<int> axes, const Range& range) {
    const bool is_fat_dot = is_product(sweep.ops.front()) && tile::NestOp(nest.op).getFat();
    if (is_fat_dot && axes.size() > 1 && nest.points(sweep.axes).bound() <= dot_steps)
      return loops.over(axes, identity, [&](const Carries& states) { return absorb_step(states); });
    const bool is_blocked =
        llvm::any_of(sweep.ops, [](Operation* op) { return accumulates_error(mlir::cast<tile::FoldOp>(op)); });
    std::int64_t block = schedule.axes[axes.front()].step() * (is_fat_dot ? dot_steps : block_steps);
    if (is_blocked && range.length > block) {
      while (block * block_steps < range.length) block *= block_steps;
      return b.repeat(range.begin, range.end, block, identity, [&](Value begin, const Carries& states) {
        return merge(states, fold_range(axes, {begin, b.minimum(b.add(begin, b.integer(block)), range.end), block,
                                               range.is_regular}));
      });
    }
    return loops.over_range(axes.front(), range, identity, [&](const Carries& states) {
      return axes.size() == 1 ? absorb_step(states) : merge(states, fold_range(axes.drop_front(), range_of(axes[1])));
    });
  }
};

}  // namespace

void write_fold_sweep(KernelBuilder& b, AxisLoops& loops, const Nest& nest, const Schedule& schedule,
                      const Sweep& sweep, llvm::function_ref<Value(Value)> tile_of) {
  const Carries states = FoldWriter{b, loops, nest, schedule, sweep, tile_of}.write();
  const Value* state = states.begin();
  for (Operation* fold : sweep.ops) {
    for (const Value result : fold->getResults()) b.remember(result, *state++);
  }
}

}  // namespace axle::lower
