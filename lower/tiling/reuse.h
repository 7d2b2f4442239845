// Keeps a CPU from computing in one sweep over a row what it computed in an earlier one.
#pragma once

#include "lower/tiling/nest.h"

namespace axle::lower {

// The costly values that more than one sweep needs, each varying along all of the inner axes of its sweeps.
llvm::SmallVector<mlir::Value> values_worth_keeping(const Nest& nest);

// Turns each one-pass exp_sum whose terms are needed again, as in softmax, back into a maximum and a sum. A sweep more
// over a row in cache costs less than its exponentials, and with the maximum known they can be kept.
void unstream_exp_sums(tile::NestOp nest);

}  // namespace axle::lower
