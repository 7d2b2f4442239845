// Lowers a tile.block_dot: to mma.sync for two operands of i8 or of the same narrow float, and else to multiply-adds.
#pragma once

#include "lower/cuda/staged_operand.h"

namespace axle::lower {

// Gives the bytes of shared memory that it uses.
std::int64_t lower_block_dot(const ThreadBlock& block, tile::BlockDotOp dot);

}  // namespace axle::lower
