// The derivative of each op.
#pragma once

#include <llvm/ADT/DenseSet.h>

#include "lower/passes/tensor_builder.h"

namespace axle::lower {

// Each gives what `g`, the gradient of the op's result, adds to that of a float operand; or null for nothing.
mlir::Value scalar_rule(TensorBuilder& b, ir::MapOp map, unsigned operand, mlir::Value g);
mlir::Value tensor_rule(TensorBuilder& b, mlir::OpOperand& operand, mlir::Value g);
mlir::Value window_rule(TensorBuilder& b, ir::WindowOp op, mlir::Value g);

// What is added to the gradient of `x`.
struct Term {
  mlir::Value x;
  mlir::Value value;
};
// For a dot's operand that is windows: a dot that leads past them, so that their own gradient never exists. It stops at
// any value whose gradient is `wanted`.
std::optional<Term> convolution_rule(TensorBuilder& b, mlir::OpOperand& operand, mlir::Value g,
                                     const llvm::DenseSet<mlir::Value>& wanted);

// Whether the op is a maximum on whose value no loss depends, as when it is subtracted to keep exp in range.
// `leads_to_loss` has the ops through which one might.
bool is_cancelled_shift(mlir::Operation* op, llvm::ArrayRef<mlir::Value> losses,
                        const llvm::DenseSet<mlir::Operation*>& leads_to_loss);

// What adds up to each value's gradient.
using Terms = llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value>>;

// The gradient of x, or null if it has no term.
mlir::Value total_of(TensorBuilder& b, mlir::Value x, llvm::SmallVector<mlir::Value>& terms);

struct SweptOps {
  // In the order in which they run.
  std::vector<mlir::Operation*> ops;
  llvm::DenseSet<mlir::Value> inputs;
  llvm::SmallVector<mlir::Value> losses;
  bool is_gpu = false;
};

// From the terms of the losses, finds those of the inputs. The new ops go before `place`.
void sweep_back(const SweptOps& swept, mlir::Operation* place, Terms& terms);

// Replaces the scan, and each one inside it, by one that also stacks what its gradient reads.
void stack_for_gradient(ir::ScanOp outermost);
// Needs those stacks. From the gradients of the results, which may be null, adds terms to those of the wanted inputs.
void scan_rule(ir::ScanOp scan, llvm::ArrayRef<mlir::Value> gradients, mlir::Operation* place,
               llvm::function_ref<bool(mlir::Value)> is_wanted, Terms& terms);

}  // namespace axle::lower
