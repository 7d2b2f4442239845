// A depthwise filter lies along its taps, and a tile wants its channels in lanes. Transposing it at every pixel would
// take longer than the arithmetic.
#include <mlir/Dialect/SCF/IR/SCF.h>

#include "lower/passes/passes.h"
#include "lower/tiling/rewrite_nest.h"
#include "lower/tiling/schedule.h"
#include "lower/tiling/tiling.h"

namespace axle::lower {
namespace {

// Of each element, which pay for the copy: in every call, or else in the largest.
constexpr std::int64_t sure_uses = 32;
constexpr std::int64_t likely_uses = 512;

bool is_reused(const Nest& nest, const Access& read) {
  const Extent uses = nest.points(nest.grid & ~nest.axes_of(read.op()));
  // The thin variant of a dot gets only the calls with few rows.
  const bool gets_large_calls = !mlir::isa<mlir::scf::IfOp>(nest.op->getParentOp());
  return uses.factors().front().constant() >= sure_uses || (gets_large_calls && uses.bound() >= likely_uses);
}

void copy_reads(tile::NestOp op, const Machine& machine) {
  const Nest nest(op);
  if (op.getFat() || !nest.nested.empty() || nest.serial != 0) return;
  const auto candidates = llvm::filter_to_vector(nest.accesses, [&](const Access& access) {
    return mlir::isa<tile::ReadOp>(access.op()) && nest.depth_of(access.op()->getResult(0)) == 0 &&
           nest.bytes_of(access).bound() <= machine.cache_bytes && is_reused(nest, access);
  });
  if (candidates.empty()) return;
  const Schedule schedule = schedule_nest(nest, machine);
  for (const Access& read : candidates) {
    llvm::SmallVector<int> axes = schedule.in_order(nest.axes_of(read.op()));
    if (axes.empty() || !schedule.axes[axes.back()].has_lanes || nest.is_contiguous(read, axes.back())) continue;
    mlir::Value value = read.op()->getResult(0);
    const Layout layout(llvm::map_to_vector(axes, [&](int axis) { return nest.axes[axis]; }));
    value.replaceAllUsesWith(Producer(op).pass(value, layout));
  }
  erase_dead_ops(op);
}

}  // namespace

void copy_reused_reads(mlir::ModuleOp module, const Machine& machine) {
  if (machine.is_gpu()) return;
  for (const tile::NestOp nest : nests_in(module)) copy_reads(nest, machine);
}

}  // namespace axle::lower
