#include <mlir/IR/PatternMatch.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

#include "lower/passes/passes.h"
#include "lower/passes/tensor_builder.h"

namespace axle::lower {
namespace {

using mlir::failure;
using mlir::LogicalResult;
using mlir::PatternRewriter;
using mlir::success;
using mlir::Value;

// `value` has the axes of the op's result, perhaps in another order.
LogicalResult replace(PatternRewriter& rewriter, mlir::Operation* op, Value value) {
  rewriter.replaceOpWithNewOp<ir::OrderOp>(op, op->getResult(0).getType(), value);
  return success();
}

LogicalResult bypass_order(ir::OrderOp order, PatternRewriter& rewriter) {
  const bool changes_nothing = order.getType() == order.getInput().getType();
  const auto can_bypass = [&](mlir::OpOperand& use) {
    return changes_nothing || !mlir::isa<ir::OutputOp>(use.getOwner());
  };
  if (llvm::none_of(order->getUses(), can_bypass)) return failure();
  rewriter.replaceUsesWithIf(order, order.getInput(), can_bypass);
  return success();
}

LogicalResult merge_broadcast(ir::BroadcastOp op, PatternRewriter& rewriter) {
  if (ir::type_of(op).dims.size() == ir::type_of(op.getInput()).dims.size())
    return replace(rewriter, op, op.getInput());
  if (auto full = op.getInput().getDefiningOp<ir::FullOp>()) {
    rewriter.replaceOpWithNewOp<ir::FullOp>(op, op.getType(), full.getValue());
    return success();
  }
  auto inner = op.getInput().getDefiningOp<ir::BroadcastOp>();
  if (!inner) return failure();
  rewriter.replaceOpWithNewOp<ir::BroadcastOp>(op, op.getType(), inner.getInput());
  return success();
}

// A map is computed only along the axes on which some operand varies.
LogicalResult sink_broadcasts(ir::MapOp map, PatternRewriter& rewriter) {
  const auto varies_along = [](Value input, const Dim& dim) {
    if (auto broadcast = input.getDefiningOp<ir::BroadcastOp>()) input = broadcast.getInput();
    return !input.getDefiningOp<ir::FullOp>() && ir::type_of(input).find(dim.name) != nullptr;
  };
  std::vector<Dim> dims = ir::type_of(map).dims;
  const auto is_constant_along = [&](const Dim& dim) {
    return llvm::none_of(map.getInputs(), [&](Value input) { return varies_along(input, dim); });
  };
  if (std::erase_if(dims, is_constant_along) == 0) return failure();
  const TensorBuilder b(rewriter, map);
  const auto inputs = llvm::map_to_vector(map.getInputs(), [&](Value input) -> Value {
    const ir::NamedType type = b.type(ir::type_of(input).dtype, dims);
    if (auto broadcast = input.getDefiningOp<ir::BroadcastOp>()) input = broadcast.getInput();
    if (auto full = input.getDefiningOp<ir::FullOp>())
      return ir::FullOp::create(rewriter, map.getLoc(), type, full.getValue());
    return ir::BroadcastOp::create(rewriter, map.getLoc(), type, input);
  });
  const Value small =
      ir::MapOp::create(rewriter, map.getLoc(), b.type(ir::type_of(map).dtype, dims), map.getKind(), inputs);
  rewriter.replaceOpWithNewOp<ir::BroadcastOp>(map, map.getType(), small);
  return success();
}

LogicalResult drop_idle_cast(ir::MapOp map, PatternRewriter& rewriter) {
  if (map.getKind() != ScalarOp::cast || ir::type_of(map).dtype != ir::type_of(map.getInputs()[0]).dtype)
    return failure();
  return replace(rewriter, map, map.getInputs()[0]);
}

// Squares and cubes are common in formulas, and a general power costs fifty times as much.
LogicalResult expand_small_power(ir::MapOp map, PatternRewriter& rewriter) {
  if (map.getKind() != ScalarOp::pow) return failure();
  auto full = map.getInputs()[1].getDefiningOp<ir::FullOp>();
  const double exponent = full ? mlir::cast<mlir::FloatAttr>(full.getValue()).getValueAsDouble() : 0;
  if (exponent == 1) return replace(rewriter, map, map.getInputs()[0]);
  if (exponent != 2 && exponent != 3) return failure();
  TensorBuilder b(rewriter, map);
  const DType dtype = ir::type_of(map).dtype;
  const Value x = b.cast(map.getInputs()[0], is_narrow_float(dtype) ? DType::f32 : dtype);
  const Value square = b.map(ScalarOp::multiply, {x, x});
  return replace(rewriter, map, b.cast(exponent == 2 ? square : b.map(ScalarOp::multiply, {square, x}), dtype));
}

LogicalResult drop_factor_of_one(ir::MapOp map, PatternRewriter& rewriter) {
  if (map.getKind() != ScalarOp::multiply) return failure();
  for (const int i : {0, 1}) {
    if (is_full_of(map.getInputs()[i], 1)) return replace(rewriter, map, map.getInputs()[1 - i]);
  }
  return failure();
}

LogicalResult drop_idle_reduce(ir::ReduceOp reduce, PatternRewriter& rewriter) {
  return reduce.getAxes().empty() ? replace(rewriter, reduce, reduce.getInput()) : failure();
}

LogicalResult widen_accumulator(ir::ReduceOp reduce, PatternRewriter& rewriter) {
  if (!is_narrow_float(ir::type_of(reduce.getInput()).dtype)) return failure();
  TensorBuilder b(rewriter, reduce);
  const TensorType& result = ir::type_of(reduce);
  const ir::NamedType wide = b.type(gives_position(reduce.getKind()) ? result.dtype : DType::f32, result.dims);
  const Value reduced = ir::ReduceOp::create(rewriter, reduce.getLoc(), wide, reduce.getKind(),
                                             b.cast(reduce.getInput(), DType::f32), reduce.getAxes());
  return replace(rewriter, reduce, b.cast(reduced, result.dtype));
}

LogicalResult widen_dot(ir::DotOp dot, PatternRewriter& rewriter) {
  const TensorType& result = ir::type_of(dot);
  if (size_of(result.dtype) >= size_of(DType::f32)) return failure();
  TensorBuilder b(rewriter, dot);
  const ir::NamedType wide = b.type(is_float(result.dtype) ? DType::f32 : DType::i32, result.dims);
  const Value sum = ir::DotOp::create(rewriter, dot.getLoc(), wide, dot.getLeft(), dot.getRight(), dot.getAxes(),
                                      dot.getSkipsZeros());
  return replace(rewriter, dot, b.cast(sum, result.dtype));
}

// A product of narrow floats is computed in f32 too.
LogicalResult expand_outer_product(ir::DotOp dot, PatternRewriter& rewriter) {
  if (!dot.getAxes().empty()) return failure();
  TensorBuilder b(rewriter, dot);
  const auto factors = llvm::map_to_vector(
      dot->getOperands(), [&](Value x) { return b.broadcast_like(b.cast(x, ir::type_of(dot).dtype), dot); });
  return replace(rewriter, dot, b.map(ScalarOp::multiply, factors));
}

LogicalResult widen_scatter_add(ir::ScatterOp scatter, PatternRewriter& rewriter) {
  const DType dtype = ir::type_of(scatter).dtype;
  if (!scatter.getAdds() || !is_narrow_float(dtype)) return failure();
  TensorBuilder b(rewriter, scatter);
  const Value base = b.cast(scatter.getBase(), DType::f32);
  const Value updates = b.cast(scatter.getUpdates(), DType::f32);
  const Value wide = ir::ScatterOp::create(rewriter, scatter.getLoc(), base.getType(), base, updates, scatter.getIds(),
                                           scatter.getAxis(), scatter.getOver(), /*adds=*/true);
  return replace(rewriter, scatter, b.cast(wide, dtype));
}

}  // namespace

void simplify(mlir::ModuleOp module) {
  mlir::RewritePatternSet patterns(module.getContext());
  patterns.add(bypass_order).add(merge_broadcast).add(sink_broadcasts).add(drop_idle_cast).add(expand_small_power);
  patterns.add(drop_idle_reduce).add(widen_accumulator).add(widen_dot).add(expand_outer_product).add(widen_scatter_add);
  patterns.add(drop_factor_of_one);
  const auto config = mlir::GreedyRewriteConfig()
                          .setUseTopDownTraversal()
                          .setMaxIterations(mlir::GreedyRewriteConfig::kNoLimit)
                          .setRegionSimplificationLevel(mlir::GreedySimplifyRegionLevel::Disabled);
  (void)mlir::applyPatternsGreedily(module, std::move(patterns), config);
}

}  // namespace axle::lower
