#include "lower/tiling/hoist_nests.h"

#include "lower/tiling/tiling.h"

namespace axle::lower {
namespace {

using mlir::Operation;

bool mentions(Operation* op, const Extent& variable) {
  const auto visit = [&](ir::ExtentAttr extent) {
    return mlir::WalkResult(mlir::failure(llvm::is_contained(extent.getValue().variables(), variable)));
  };
  return op->getAttrDictionary().walk(visit).wasInterrupted();
}

// Whether the nest alone fills temporaries of the step, with the same elements in every step.
bool is_invariant(tile::NestOp op, tile::ScanOp scan) {
  const auto allows = [&](const Access& access) {
    return is_same_in_each_step(access) &&
           (mlir::isa<tile::ReadOp>(access.op()) || scan->isAncestor(access.buffer().getDefiningOp()));
  };
  return llvm::none_of(op.getOps(), [&](Operation& inner) { return mentions(&inner, scan.getPosition()); }) &&
         llvm::all_of(Nest(op).accesses, allows);
}

}  // namespace

bool is_same_in_each_step(const Access& access) {
  auto scan = access.op()->getParentOfType<tile::ScanOp>();
  const auto writes_in_scan = [&](Operation* user) {
    return !mlir::isa<tile::ReadOp>(user) && user != access.op() && scan->isAncestor(user);
  };
  // An index from data may rely on a check in the loop.
  return scan && !access.op()->getParentOfType<tile::StripsOp>() && !mentions(access.op(), scan.getPosition()) &&
         !access.is_indirect() && llvm::none_of(access.buffer().getUsers(), writes_in_scan);
}

void hoist_nests(mlir::ModuleOp module) {
  module.walk([](tile::ScanOp scan) {
    scan.walk([&](tile::NestOp nest) {
      if (nest->getParentOfType<tile::ScanOp>() != scan || !is_invariant(nest, scan)) return;
      for (tile::WriteOp write : nest.getOps<tile::WriteOp>()) write.getBuffer().getDefiningOp()->moveBefore(scan);
      nest->moveBefore(scan);
    });
  });
}

}  // namespace axle::lower
