#include <mlir/IR/PatternMatch.h>
#include <mlir/Transforms/GreedyPatternRewriteDriver.h>

#include "lower/passes/passes.h"
#include "lower/passes/tensor_builder.h"

namespace axle::lower {
namespace {

using mlir::Value;

// Picking at most one element in this many costs little, even if the whole dot is computed too.
constexpr std::int64_t sparsity = 16;

Value gather_from(TensorBuilder& b, ir::GatherOp gather, Value x) {
  return ir::type_of(x).find(gather.getAxis()) == nullptr ? x : b.gather(x, gather.getIds(), gather.getAxis());
}

mlir::LogicalResult sink(ir::GatherOp gather, mlir::PatternRewriter& rewriter) {
  const Value table = gather.getTable();
  if (ir::type_of(gather).element_count().bound() > ir::type_of(table).element_count().bound() / sparsity ||
      table.getDefiningOp()->getBlock() != gather->getBlock() || !dot_behind(table)) {
    return mlir::failure();
  }
  TensorBuilder b(rewriter, gather);
  if (auto map = table.getDefiningOp<ir::MapOp>()) {
    // Following both sides of a residual connection would copy the layers below it, twice as often with each.
    if (llvm::count_if(map.getInputs(), dot_behind) > 1) return mlir::failure();
    const auto inputs = llvm::map_to_vector(map.getInputs(), [&](Value x) {
      return b.broadcast_like(gather_from(b, gather, without_broadcast(x)), gather);
    });
    rewriter.replaceOpWithNewOp<ir::MapOp>(gather, gather.getType(), map.getKind(), inputs);
    return mlir::success();
  }
  auto dot = table.getDefiningOp<ir::DotOp>();
  const auto is_an_axis_of_ids = [&](std::string_view axis) {
    return ir::type_of(gather.getIds()).find(axis) != nullptr;
  };
  if (llvm::any_of(ir::names_in(dot.getAxes()), is_an_axis_of_ids)) return mlir::failure();
  const Value left = gather_from(b, gather, dot.getLeft());
  const Value right = gather_from(b, gather, dot.getRight());
  rewriter.replaceOpWithNewOp<ir::DotOp>(gather, gather.getType(), left, right, dot.getAxes(), dot.getSkipsZeros());
  return mlir::success();
}

}  // namespace

void sink_gathers(mlir::ModuleOp module) {
  mlir::RewritePatternSet patterns(module.getContext());
  patterns.add(sink);
  (void)mlir::applyPatternsGreedily(module, std::move(patterns));
}

}  // namespace axle::lower
