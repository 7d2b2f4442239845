// Keeps a loop off the keys that a mask hides.
#pragma once

#include "lower/tiling/axis_loops.h"

namespace axle::lower {

// Narrows `range` of the axis to where `scores` may be other than -inf for some element of the current tile, as far as
// comparisons of the axis's index show. That halves causal attention, and skips the empty part of a cache.
Range unmasked_range(KernelBuilder& b, AxisLoops& loops, const Nest& nest, int axis, Range range, mlir::Value scores,
                     llvm::function_ref<mlir::Value(mlir::Value)> tile_of);

// What the comparisons in a chain's masks show of its keys, for the current tile of the grid.
struct MaskBounds {
  // Outside these, all scores are -inf, or all weights zero.
  Range seen;
  // Within these, each of the conditions has the value beside it throughout.
  Range clear;
  llvm::SmallVector<std::pair<mlir::Value, bool>> conditions;
};

// `input` is the scores of a softmax, or else the weights of a sum, as in the backward pass of attention.
MaskBounds mask_bounds(KernelBuilder& b, AxisLoops& loops, const Nest& nest, int axis, mlir::Value input,
                       bool is_scores, llvm::function_ref<mlir::Value(mlir::Value)> tile_of);

}  // namespace axle::lower
