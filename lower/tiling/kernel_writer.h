// Writes the loops and tile ops of a kernel.
#pragma once

#include "lower/tiling/kernel_builder.h"
#include "lower/tiling/schedule.h"

namespace axle::lower {

// `fault` is the launch program's tile.fault.
WrittenKernel write_kernel(const Nest& nest, const Schedule& schedule, const Machine& machine, mlir::Value fault);

WrittenKernel write_kernel(tile::DistinctOp op, const Machine& machine);

}  // namespace axle::lower
