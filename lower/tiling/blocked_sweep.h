// Writes a fat dot or chain whose sums are too many for registers, as Schedule::blocking describes.
#pragma once

#include "lower/tiling/axis_loops.h"

namespace axle::lower {

// Needs a step of each grid axis but the blocking's rows. Calls `epilogue` for each step along those, when the builder
// remembers the fold's results.
void write_blocked_sweep(KernelBuilder& b, AxisLoops& loops, const Nest& nest, const Schedule& schedule,
                         const Blocking& blocking, llvm::function_ref<mlir::Value(mlir::Value)> tile_of,
                         llvm::function_ref<void()> epilogue);

}  // namespace axle::lower
