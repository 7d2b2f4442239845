// From nests to kernels and a complete launch program. These passes serve every target.
#pragma once

#include "lower/dialect/tile.h"
#include "lower/tiling/machine.h"

namespace axle::lower {

// Gives each dot, alone or in a chain, a fat variant, a thin one, or both and a choice at each call. Operands that
// would be computed many times, or that lie badly for a fat dot, are first stored by nests of their own.
void prepare_dots(mlir::ModuleOp module, const Machine& machine);

// A small operand that a CPU's nest uses many times, and that does not lie along its lanes, is first copied so that it
// does.
void copy_reused_reads(mlir::ModuleOp module, const Machine& machine);

// Moves out of each scan the nests that give the same in every step, such as those that lay out a dot's weight.
void hoist_nests(mlir::ModuleOp module);

// Where a nest's reductions vary from row to row only through a gathered id, a CPU reduces each distinct row once.
void reuse_gathered_rows(mlir::ModuleOp module, const Machine& machine);

// Gives more tasks to each nest that has few rows and long reductions, by reducing parts of each row in a nest of their
// own. Where that depends on dynamic extents, the launch program chooses at each call.
void split_reductions(mlir::ModuleOp module, const Machine& machine);

// Replaces each nest by the launch of a kernel on tiles. Equal kernels are one kernel.
void tile_nests(mlir::ModuleOp module, const Machine& machine);

// Gives each temporary an offset, and each program the size of its workspace. Temporaries share memory when no launch
// lies within the lives of both.
void plan_workspace(mlir::ModuleOp module);

}  // namespace axle::lower
