// From whole tensors to loop nests.
#pragma once

#include "lower/dialect/tile.h"
#include "lower/program.h"

namespace axle::lower {

// Needs simplified and checked IR. Replaces each axle.func by a tile.program of nests, in an order in which they can
// run, and adds the constants that they read to `program`.
void fuse(mlir::ModuleOp module, Program& program);

// Joins two axes of a nest into one wherever every access is contiguous across both, so that short rows make one long
// loop.
void coalesce_axes(mlir::ModuleOp module);
// Makes `inner` run through both. What is not contiguous across them takes its quotient and remainder.
void join_axes(tile::AxisOp outer, tile::AxisOp inner);

// Needs simplified IR. On a CPU, makes an axle.word_dot of each dot of bf16 or i8 that gains by it, and has the runtime
// pack its weight. On a GPU, does so only for dots of scaled levels, which keeps those apart from their steps.
void pack_words(mlir::ModuleOp module, Program& program);

// Needs no common subexpressions. A nest that is the last to read a temporary, element by element, writes its result
// there, which spares workspace and cache.
void overwrite_temporaries(mlir::ModuleOp module);

}  // namespace axle::lower
