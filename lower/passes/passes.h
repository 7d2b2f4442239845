// The passes on whole tensors. pipeline.cc gives their order.
#pragma once

#include "lower/compiler.h"
#include "lower/dialect/axle.h"
#include "lower/program.h"

namespace axle::lower {

// Replaces each composite by its body, so that no later pass can tell a layer from the same formula spelled by hand.
void inline_composites(mlir::ModuleOp module);

// Erases each op that has no effect and whose results nothing uses, in any dialect.
void erase_dead_ops(mlir::Operation* root);

// Erases dead ops, and the carries and stacks of scans that nothing needs. It needs no checks.
void prune_scans(mlir::ModuleOp module);
// Needs no composites and no checks. Moves out of each scan what is the same in all steps. A thin dot or a gather that
// waits for no carry is done for all steps at once, before the loop.
void hoist_from_scans(mlir::ModuleOp module);
// Moves out of each scan the casts and packed words that later passes make of its weights.
void hoist_conversions(mlir::ModuleOp module);

// Needs no composites and no gradients. Narrows read-only matrices, the operands of dots and a GPU's caches, and adds
// the weights that hold an i8 matrix's scales.
void set_precision(mlir::ModuleOp module, const Options& options);

// Needs no composites and no dead ops. Puts an axle.check before each op that can fail, unless it provably cannot, and
// describes the checks in `program`. Later passes may then assume that indices are in range.
void insert_checks(mlir::ModuleOp module, Program& program);
// The integer that `start` holds everywhere, if `length` elements from there lie within the extent in every call.
std::optional<std::int64_t> constant_in_range(mlir::Value start, const Extent& length, const Extent& extent);

// Needs no composites. Guarantees that only outputs use an axle.order, that broadcasts come as late as they can, that
// no reduction accumulates in a narrow float, and that each dot names an axis and gives a type of 32 bits or more.
void simplify(mlir::ModuleOp module);

// Needs simplified IR without common subexpressions. A maximum m of x and the sum of exp(x - m) become one pass over x.
void stream_exp_sums(mlir::ModuleOp module);

// Where a gather picks few elements of a dot, or of a function of one, picks from the operands instead. The target's
// logit then no longer needs the whole dot to be stored.
void sink_gathers(mlir::ModuleOp module);

// Needs streamed sums, simplified again. A dot of values with the terms of such a sum joins its pass, as an
// axle.exp_dot, if the sum is over the scores of another dot. This is flash attention.
void chain_dots(mlir::ModuleOp module);
// Gives each axle.exp_dot scores that nothing else uses. Merging common subexpressions would undo that.
void separate_scores(mlir::ModuleOp module);

// Needs simplified IR. Guarantees that no window has padding, and that a dot finds overlapping windows over memory.
void pad_windows(mlir::ModuleOp module, const Program& program);

// A GPU stores the scores of a deeper dot, since no registers would hold its operand.
inline constexpr std::int64_t deepest_gpu_chain = 256;

// Needs separate scores and no dead ops. Where only reductions and narrow dots need oversized, shallow and narrow dots,
// as in the backward pass of attention, a GPU gives each a copy to run inside itself.
void nest_scores(mlir::ModuleOp module, const Program& program);

// Needs chained dots, simplified again and without dead ops. Puts loops over strips of rows around oversized dots whose
// results only reductions and other dots need, so that no more than a strip of them is ever stored.
void mine_strips(mlir::ModuleOp module, const Program& program);
// Whether the dot's result is so much larger than its operands that it is better computed again than kept.
bool is_oversized(ir::DotOp dot);

}  // namespace axle::lower
