#include "lower/tiling/reuse.h"

#include "lower/tiling/reducer.h"
#include "lower/tiling/schedule.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

// Storing a value and loading it again, in additions.
constexpr std::int64_t keep_cost = 8;

tile::MapOp user_of_kind(Value value, ScalarOp kind, mlir::ValueRange inputs) {
  for (Operation* user : value.getUsers()) {
    auto map = mlir::dyn_cast<tile::MapOp>(user);
    if (map && map.getKind() == kind && llvm::equal(map.getInputs(), inputs)) return map;
  }
  return nullptr;
}

}  // namespace

llvm::SmallVector<Value> values_worth_keeping(const Nest& nest) {
  llvm::SetVector<Value> kept;
  llvm::DenseMap<Operation*, AxisSet> computed_along;
  for (const Sweep& sweep : llvm::concat<const Sweep>(nest.folds, nest.writes)) {
    const auto is_known = [&](Operation* op) {
      return computed_along.lookup(op) == sweep.axes && (nest.axes_of(op) & ~nest.grid) == sweep.axes &&
             sweep.axes != 0;
    };
    const auto is_kept = [&](Operation* op) { return op->getNumResults() == 1 && kept.contains(op->getResult(0)); };
    const llvm::SetVector<Operation*> cone = nest.cone_of(sweep.ops, sweep.axes, is_known);
    for (Operation* op : llvm::make_filter_range(cone, is_known)) {
      std::int64_t cost = 0;
      for (Operation* part : nest.cone_of(op, sweep.axes, is_kept)) cost += is_kept(part) ? 0 : element_cost(part);
      if (cost > keep_cost) kept.insert(op->getResult(0));
    }
    for (Operation* op : cone) computed_along.try_emplace(op, sweep.axes);
  }
  return llvm::to_vector(kept);
}

void unstream_exp_sums(tile::NestOp nest) {
  for (tile::FoldOp fold : llvm::to_vector(nest.getOps<tile::FoldOp>())) {
    if (std::string_view(fold.getReducer()) != exp_sum_reducer) continue;
    const Value x = fold.getInputs()[0];
    tile::MapOp difference = user_of_kind(x, ScalarOp::subtract, {x, fold.getResult(0)});
    tile::MapOp term = difference ? user_of_kind(difference, ScalarOp::exp, difference.getResult()) : nullptr;
    if (!term) continue;
    tile::Builder b(fold.getLoc(), fold);
    const Value shift = clamp_to_finite(b, create_fold(b, name_of(Reduction::max), x, fold.getAxes()).getResult(0));
    difference->moveBefore(fold);
    term->moveBefore(fold);
    const Value sum = create_fold(b, name_of(Reduction::sum), term.getResult(), fold.getAxes()).getResult(0);
    fold->replaceAllUsesWith(mlir::ValueRange{shift, sum});
    fold.erase();
  }
}

}  // namespace axle::lower
