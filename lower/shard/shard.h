// Data parallelism: every rank runs the same program on its part of one axis.
#pragma once

#include <string_view>

#include <absl/status/status.h>

#include "lower/dialect/axle.h"
#include "lower/program.h"

namespace axle::lower {

// Needs checked and simplified IR. Makes each function take and give one rank's part of the axis, with an
// axle.all_reduce wherever a reduction crosses it, and describes that in `program`. Weights stay whole. Every rank
// computes the same bits for all that is not cut along the axis, so all fail the same check and make the same updates.
absl::Status shard(mlir::ModuleOp module, std::string_view axis, Program& program);

// Needs no dead ops, and must come just before fusion. Delays what needs an all-reduce for as long as it can, and joins
// all those of one kind and type that are ready by then.
void gather_messages(mlir::ModuleOp module);

// Puts the buffers of each tile.all_reduce end to end at the start of the workspace, and makes it a launch of this.
void place_messages(mlir::ModuleOp module);
inline constexpr llvm::StringLiteral all_reduce_kernel = "all_reduce";

}  // namespace axle::lower
