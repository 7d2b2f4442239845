// Reductions over the ranks, spelled in the few all-reduces on which MPI and NCCL agree.
#pragma once

#include "lower/passes/tensor_builder.h"

namespace axle::lower {

// The sum, maximum or minimum of all ranks' x.
mlir::Value combine_ranks(TensorBuilder& b, Reduction kind, mlir::Value x);

// The argmax or argmin of all ranks' x along the one axis of `positions`, which numbers this rank's elements.
mlir::Value position_among_ranks(TensorBuilder& b, Reduction kind, mlir::Value x, mlir::Value positions);

// If x is a sum over the ranks, or a view of one, that only one op needs: this rank's term. Otherwise null.
// Adding such terms up first saves sending each.
mlir::Value term_of(TensorBuilder& b, mlir::Value x);

}  // namespace axle::lower
