#include <mlir/IR/Iterators.h>

#include "lower/passes/passes.h"

namespace axle::lower {

void erase_dead_ops(mlir::Operation* root) {
  root->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([](mlir::Operation* op) {
    if (op->getNumResults() > 0 && mlir::isOpTriviallyDead(op)) op->erase();
  });
}

}  // namespace axle::lower
