// What a GPU's kernel may assume of its buffers, because Axle itself placed them.
#pragma once

#include "lower/tiling/kernel_builder.h"
#include "lower/tiling/nest.h"

namespace axle::lower {

struct ArgumentFacts {
  // To AXLE_ALIGNMENT, which a caller's buffer need not be.
  bool is_aligned = false;
  // How many bytes at its start are weights that the kernel reads, if they are worth fetching early.
  std::int64_t early_bytes = 0;
};

void note_argument_facts(const Nest& nest, WrittenKernel& written);
ArgumentFacts argument_facts(tile::KernelOp kernel, std::size_t argument);

}  // namespace axle::lower
