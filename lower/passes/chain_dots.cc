// Finds `dot(exp(x - shift) * factors, v)` over the axes of an axle.exp_sum. Factors that are constant along those axes
// move out of the dot, and what is left is one more sum for the same running maximum to rescale.
#include <llvm/ADT/SetVector.h>
#include <mlir/IR/IRMapping.h>

#include "lower/passes/passes.h"
#include "lower/passes/tensor_builder.h"

namespace axle::lower {
namespace {

using mlir::Value;

// Formulas between a sum and its use are short; this bounds the recursion.
constexpr int most_depth = 16;

bool has_any(Value value, mlir::ArrayAttr axes) {
  return llvm::any_of(ir::names_in(axes),
                      [&](std::string_view axis) { return ir::type_of(value).find(axis) != nullptr; });
}

// The weights of a dot, taken apart.
struct Weights {
  ir::ExpSumOp streamed;
  llvm::SmallVector<Value> factors;
  // Each makes the weights zero where it holds.
  llvm::SmallVector<Value> hiders;
};

Weights take_apart(Value value, ir::DotOp dot) {
  const mlir::ArrayAttr axes = dot.getAxes();
  const auto constant_part = [&](Value x) {
    return has_any(without_broadcast(x), axes) ? Value() : without_broadcast(x);
  };
  // If the weights have other uses, the scores are computed again for those. Only a chain skips zeros quickly.
  const ir::DotOp scores = dot_behind(value);
  const bool may_repeat = scores && (is_oversized(scores) || dot.getSkipsZeros());
  Weights weights;
  for (int depth = 0; depth < most_depth; ++depth) {
    auto map = value.getDefiningOp<ir::MapOp>();
    if (!map || (!map->hasOneUse() && !may_repeat)) break;
    const mlir::OperandRange x = map.getInputs();
    if (map.getKind() == ScalarOp::cast && is_float(ir::type_of(x[0]).dtype)) {
      value = x[0];
    } else if (map.getKind() == ScalarOp::multiply && constant_part(x[1])) {
      weights.factors.push_back(constant_part(x[1]));
      value = x[0];
    } else if (map.getKind() == ScalarOp::where && constant_part(x[0]) && is_full_of(x[1], 0)) {
      weights.hiders.push_back(constant_part(x[0]));
      value = x[2];
    } else {
      ir::MapOp difference = map.getKind() == ScalarOp::exp ? match_map(x[0], ScalarOp::subtract) : nullptr;
      auto streamed = difference ? without_broadcast(difference.getInputs()[1]).getDefiningOp<ir::ExpSumOp>() : nullptr;
      if (streamed && streamed.getInput() == difference.getInputs()[0] &&
          streamed.getShift() == without_broadcast(difference.getInputs()[1]) &&
          std::ranges::is_permutation(streamed.getAxes(), axes)) {
        weights.streamed = streamed;
      }
      break;
    }
  }
  return weights;
}

// Computes a function of the old op's results from the new op's, which have the dot's axes. The old op, and its pass
// over the scores, then go unless something else needs them.
class Widener {
 public:
  Widener(TensorBuilder& b, ir::ExpSumOp old, ir::ExpDotOp chained) : b_(b), like_(chained.getSum()) {
    wide_.map(old.getShift(), chained.getShift());
    wide_.map(old.getSum(), chained.getSum());
  }

  Value widen(Value value) {
    const Value rebuilt = rebuild(value, 0);
    return rebuilt ? rebuilt : b_.broadcast_like(value, like_);
  }

 private:
  // Null if the value does not depend on the old op.
  Value rebuild(Value value, int depth) {
    if (wide_.contains(value)) return wide_.lookupOrNull(value);
    auto map = value.getDefiningOp<ir::MapOp>();
    Value result;
    if (map && depth < most_depth &&
        llvm::any_of(map.getInputs(), [&](Value input) { return rebuild(input, depth + 1) != nullptr; })) {
      const auto inputs = llvm::map_to_vector(map.getInputs(), [&](Value input) {
        const Value rebuilt = rebuild(input, depth + 1);
        return rebuilt ? rebuilt : b_.broadcast_like(input, like_);
      });
      result =
          map.getKind() == ScalarOp::cast ? b_.cast(inputs[0], ir::type_of(map).dtype) : b_.map(map.getKind(), inputs);
    }
    wide_.map(value, result);
    return result;
  }

  TensorBuilder& b_;
  Value like_;
  mlir::IRMapping wide_;
};

// Whether the weights are of the values' narrow type, or belong to a layer that only widens them for its own use.
bool may_round(ir::DotOp dot, Value weights, Value values) {
  const DType dtype = ir::type_of(values).dtype;
  if (is_narrow_float(dtype)) return ir::type_of(weights).dtype == dtype;
  ir::MapOp widened = match_map(values, ScalarOp::cast);
  return dot.getSkipsZeros() && widened && is_narrow_float(ir::type_of(widened.getInputs()[0]).dtype) &&
         llvm::all_of(dot->getUsers(), [&](mlir::Operation* user) {
           auto map = mlir::dyn_cast<ir::MapOp>(user);
           return map && map.getKind() == ScalarOp::cast &&
                  ir::type_of(map).dtype == ir::type_of(widened.getInputs()[0]).dtype;
         });
}

bool chain(ir::DotOp dot, Value weighted_by, Value values) {
  Weights weights = take_apart(weighted_by, dot);
  // Without a dot before it there is no large tensor to save, and a plain dot is faster.
  if (!weights.streamed || !dot_behind(weights.streamed.getInput())) return false;
  if (weights.streamed->getBlock() != dot->getBlock() ||
      ir::type_of(weights.streamed.getSum()).dtype != ir::type_of(dot).dtype)
    return false;
  mlir::OpBuilder builder(dot);
  TensorBuilder b(builder, dot);
  const DType dtype = ir::type_of(dot).dtype;
  auto chained = ir::ExpDotOp::create(builder, dot.getLoc(), dot.getType(), dot.getType(), dot.getType(),
                                      weights.streamed.getInput(), b.cast(values, dtype), dot.getAxes());
  if (may_round(dot, weighted_by, values)) chained->setAttr(ir::rounds_attribute, builder.getUnitAttr());
  Widener widener(b, weights.streamed, chained);
  Value result = chained.getWeighted();
  for (const Value factor : weights.factors)
    result = b.map(ScalarOp::multiply, {result, b.cast(widener.widen(factor), dtype)});
  // The factors of a sum with no terms never take part, whatever they are.
  for (const Dim& dim : ir::dims_not_in(ir::type_of(values), ir::type_of(dot))) {
    if (dim.extent.least() == 0) weights.hiders.push_back(b.compare(ScalarOp::equal, b.extent(dim.extent), 0));
  }
  for (const Value hider : weights.hiders)
    result = b.map(ScalarOp::where, {widener.widen(hider), b.full_like(result, 0), result});
  dot.replaceAllUsesWith(result);

  // The same goes for what the program itself does next, such as dividing by the sum.
  llvm::DenseSet<Value> derived = {result};
  mlir::Operation* next = dot->getNextNode();
  for (int i = 0; i < 4 * most_depth && next != nullptr; ++i, next = next->getNextNode()) {
    if (!mlir::isa<ir::MapOp>(next) || llvm::none_of(next->getOperands(), [&](Value x) { return derived.contains(x); }))
      continue;
    derived.insert(next->getResult(0));
    builder.setInsertionPoint(next);
    for (mlir::OpOperand& operand : next->getOpOperands()) {
      if (operand.get().getDefiningOp<ir::BroadcastOp>()) operand.set(widener.widen(without_broadcast(operand.get())));
    }
  }
  return true;
}

// Moves each of the ops to just before the first op that uses it, or erases it if there is none.
void delay(mlir::Block& block, const llvm::SetVector<mlir::Operation*>& ops) {
  for (mlir::Operation* op : llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
    if (!ops.contains(op)) continue;
    if (op->use_empty()) {
      op->erase();
      continue;
    }
    const auto users =
        llvm::map_to_vector(op->getUsers(), [&](auto* user) { return block.findAncestorOpInBlock(*user); });
    op->moveBefore(*llvm::min_element(users, [](auto* a, auto* b) { return a->isBeforeInBlock(b); }));
  }
}

}  // namespace

void separate_scores(mlir::ModuleOp module) {
  llvm::SetVector<mlir::Operation*> originals;
  module.walk([&](ir::ExpDotOp chained) {
    mlir::OpBuilder builder(chained);
    mlir::IRMapping copies;
    const auto copy = [&](const auto& self, Value value, int depth) -> void {
      mlir::Operation* op = value.getDefiningOp();
      if (copies.contains(value) || depth > most_depth || op->getBlock() != chained->getBlock() || !dot_behind(value))
        return;
      if (mlir::isa<ir::MapOp>(op)) {
        for (const Value operand : op->getOperands()) self(self, operand, depth + 1);
      }
      builder.clone(*op, copies);
    };
    copy(copy, chained.getInput(), 0);
    if (ir::DotOp dot = dot_behind(chained.getInput())) originals.insert(dot);
    chained.getInputMutable().assign(copies.lookupOrDefault(chained.getInput()));
  });
  // What else needs the scores, such as their gradient, may come much later. They need not be kept until then.
  for (std::size_t i = 0; i < originals.size(); ++i) {
    for (mlir::Operation* user : originals[i]->getUsers()) {
      if (mlir::isa<ir::MapOp, ir::BroadcastOp, ir::ReduceOp, ir::ExpSumOp>(user)) originals.insert(user);
    }
  }
  module.walk([&](mlir::Block* block) { delay(*block, originals); });
}

void chain_dots(mlir::ModuleOp module) {
  module.walk([](ir::DotOp dot) {
    if (!chain(dot, dot.getLeft(), dot.getRight())) chain(dot, dot.getRight(), dot.getLeft());
  });
}

}  // namespace axle::lower
