// Reverse-mode differentiation of whole tensors.
#pragma once

#include "lower/compiler.h"
#include "lower/dialect/axle.h"

namespace axle::lower {

// Needs no composites, and equal ops still apart, since a gradient is by one of them. Replaces each axle.grad by
// ordinary ops, and each stop_gradient by its operand.
void expand_gradients(mlir::ModuleOp module, const Options& options);

}  // namespace axle::lower
