// Attention for a few queries on a CPU, as in a decoding step.
#pragma once

#include "lower/tiling/axis_loops.h"

namespace axle::lower {

// For a chain with values and one axis of keys, which it puts in vectors of `lanes`. It leaves the results of the fold
// with the builder.
void write_sweep_for_few_queries(KernelBuilder& b, AxisLoops& loops, const Nest& nest, const Schedule& schedule,
                                 std::int64_t lanes, llvm::function_ref<mlir::Value(mlir::Value)> tile_of);

}  // namespace axle::lower
