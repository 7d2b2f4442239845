// Writes the loops and tile ops of one scheduled nest.
#pragma once

#include "lower/tiling/schedule.h"

namespace axle::lower {

struct WrittenKernel {
  mlir::OwningOpRef<tile::KernelOp> kernel;
  // Values of the launch program, created before the nest if need be.
  llvm::SmallVector<mlir::Value> arguments;
  Extent tasks;
};

// `fault` is the launch program's tile.fault.
WrittenKernel write_kernel(const Nest& nest, const Schedule& schedule, const Machine& machine, mlir::Value fault);

}  // namespace axle::lower
