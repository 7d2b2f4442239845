// What the passes on whole tensors need to know of a scan, and how they change its results.
#pragma once

#include <llvm/ADT/SetVector.h>

#include "lower/dialect/axle.h"

namespace axle::lower {

inline bool is_within(ir::ScanOp scan, mlir::Value x) { return scan.getRegion().isAncestor(x.getParentRegion()); }

// The op's operands, or all that a scan uses from before it.
llvm::SmallVector<mlir::Value> inputs_of(mlir::Operation* op);

// The gather by which `x` is the current step's part of a sequence from before the scan, or null.
ir::GatherOp as_step(ir::ScanOp scan, mlir::Value x);

// The roots, and what they need in this step or in earlier ones through the operands that `follows` allows. It looks no
// further than the first value before the scan.
llvm::DenseSet<mlir::Value> needed_by(ir::ScanOp scan, llvm::ArrayRef<mlir::Value> roots,
                                      llvm::function_ref<bool(mlir::Operation*, mlir::Value)> follows);

// The scan's axis, under a name that no value in a step has.
Dim free_axis(ir::ScanOp scan);

// The result that stacks `y`, or null.
mlir::Value stack_of(ir::ScanOp scan, mlir::Value y);

struct ScanResults {
  explicit ScanResults(ir::ScanOp scan);

  // Each carry, and what it becomes.
  llvm::SmallVector<std::pair<mlir::Value, mlir::Value>> carries;
  llvm::SetVector<mlir::Value> stacked;
};

// Replaces the scan by one with these results, which must include those in use. New stacks lie along the free axis.
ir::ScanOp with_results(ir::ScanOp scan, const ScanResults& results);

}  // namespace axle::lower
