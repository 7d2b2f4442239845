// Writes the loops that carry the states of one sweep of folds.
#pragma once

#include "lower/tiling/axis_loops.h"

namespace axle::lower {

// `tile_of` gives a scalar of the nest at the current steps. The builder remembers the folds' results.
void write_fold_sweep(KernelBuilder& b, AxisLoops& loops, const Nest& nest, const Schedule& schedule,
                      const Sweep& sweep, llvm::function_ref<mlir::Value(mlir::Value)> tile_of);

}  // namespace axle::lower
