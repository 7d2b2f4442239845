// Keeps a loop off the keys that a mask hides.
#pragma once

#include "lower/tiling/axis_loops.h"

namespace axle::lower {

// Narrows `range` of the axis to where `scores` may be other than -inf for some element of the current tile, as far as
// comparisons of the axis's index show. That halves causal attention, and skips the empty part of a cache.
Range unmasked_range(KernelBuilder& b, AxisLoops& loops, const Nest& nest, int axis, Range range, mlir::Value scores,
                     llvm::function_ref<mlir::Value(mlir::Value)> tile_of);

}  // namespace axle::lower
