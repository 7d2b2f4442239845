#include <mlir/IR/PatternMatch.h>

#include "lower/passes/passes.h"

namespace axle::lower {

void inline_composites(mlir::ModuleOp module) {
  mlir::IRRewriter rewriter(module.getContext());
  module.walk([&](ir::CompositeOp composite) {
    auto yield = mlir::cast<ir::YieldOp>(composite.getBody()->back());
    const mlir::Value result = yield.getValues()[0];
    rewriter.eraseOp(yield);
    rewriter.inlineBlockBefore(composite.getBody(), composite);
    rewriter.replaceOp(composite, result);
  });
}

}  // namespace axle::lower
