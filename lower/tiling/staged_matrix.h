// The operands that a GPU's dots and chains take through shared memory.
#pragma once

#include "lower/tiling/axis_loops.h"

namespace axle::lower {

struct StagedMatrix {
  // Whether TMA can copy it, if its buffer and its dynamic strides turn out to be aligned.
  bool can_be_mapped(const Nest& nest) const;
  // The tile.matrix for the current task.
  mlir::Value write(KernelBuilder& b, AxisLoops& loops, const Nest& nest, std::int64_t width, bool is_mapped) const;

  Access read;  // with no indices but axes and constants
  int across;
  llvm::SmallVector<int> depths;  // the innermost last
};

}  // namespace axle::lower
