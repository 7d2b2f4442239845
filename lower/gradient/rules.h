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

// Whether the op is a maximum on whose value the loss does not depend, as when it is subtracted to keep exp in range.
// `leads_to_loss` has the ops through which it might.
bool is_cancelled_shift(mlir::Operation* op, mlir::Value loss, const llvm::DenseSet<mlir::Operation*>& leads_to_loss);

}  // namespace axle::lower
