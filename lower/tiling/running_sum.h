// Carries a nest's running sum through the loop that writes it. For a nest that has none, there are no carries.
#pragma once

#include "lower/tiling/axis_loops.h"

namespace axle::lower {

Carries start_running_sum(KernelBuilder& b, const AxisLoops& loops, const Nest& nest);

// Has the builder remember the sums of the current step, and gives the carries for the next.
Carries advance_running_sum(KernelBuilder& b, AxisLoops& loops, const Nest& nest, const Carries& carries,
                            llvm::function_ref<mlir::Value(mlir::Value)> tile_of);

}  // namespace axle::lower
