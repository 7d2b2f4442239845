#include <llvm/ADT/StringMap.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/Dominance.h>
#include <mlir/IR/PatternMatch.h>
#include <mlir/Transforms/CSE.h>
#include <mlir/Transforms/LoopInvariantCodeMotionUtils.h>

#include "lower/dialect/tile_builder.h"
#include "lower/passes/passes.h"
#include "lower/tiling/kernel_writer.h"
#include "lower/tiling/reuse.h"
#include "lower/tiling/tiling.h"

namespace axle::lower {
namespace {

// A load may leave a loop that never runs, since its own mask keeps it in bounds; and what a kernel stores it loads
// only in another loop over the same axes.
void hoist_invariants(mlir::scf::ForOp loop) {
  mlir::moveLoopInvariantCode(
      loop.getLoopRegions(), [&](mlir::Value value, mlir::Region*) { return loop.isDefinedOutsideOfLoop(value); },
      [](mlir::Operation* op, mlir::Region*) {
        return mlir::isa<tile::LoadOp>(op) || (op->getNumRegions() == 0 && mlir::isPure(op));
      },
      [&](mlir::Operation* op, mlir::Region*) { loop.moveOutOfLoop(op); });
}

void tidy(tile::KernelOp kernel) {
  kernel.walk(hoist_invariants);
  mlir::IRRewriter rewriter(kernel.getContext());
  mlir::DominanceInfo dominance;
  mlir::eliminateCommonSubExpressions(rewriter, dominance, kernel);
  erase_dead_ops(kernel);
}

bool rows_fit_scratch(const Nest& nest, const Machine& machine) {
  if (nest.folds.empty()) return false;
  const Sweep& sweep = nest.folds.back();
  const std::int64_t points = schedule_nest(nest, machine).tile_points(nest, nest.grid | sweep.axes);
  return points * size_of(tile::dtype_of(sweep.ops.front()->getResult(0))) <= machine.scratch_bytes;
}

// The least traffic and arithmetic of a nest, from which the runtime judges whether threads will pay.
std::pair<Extent, Extent> bytes_and_operations(const Nest& nest) {
  Extent bytes = 0;
  for (const Access& access : nest.accesses) bytes = bytes + nest.bytes_of(access);
  Extent operations = 0;
  for (mlir::Operation& op : *tile::NestOp(nest.op).getBody()) {
    if (mlir::isa<tile::ReadOp, tile::WriteOp>(op) && !Access(&op).is_scattered()) continue;
    operations = operations + nest.points(working_axes(nest, &op)) * element_cost(&op);
  }
  return {bytes, operations};
}

}  // namespace

void tile_nests(mlir::ModuleOp module, const Machine& machine) {
  llvm::StringMap<std::string> name_by_text;
  for (tile::ProgramOp program : module.getOps<tile::ProgramOp>()) {
    mlir::OpBuilder b = mlir::OpBuilder::atBlockBegin(program.getBody());
    auto faults = program.getOps<tile::FaultOp>();
    const mlir::Value fault = faults.empty() ? tile::Builder(program.getLoc(), b).fault() : *faults.begin();
    program.walk([&](tile::NestOp op) {
      if (rows_fit_scratch(Nest(op), machine)) unstream_exp_sums(op);
      const Nest nest(op);
      WrittenKernel written = write_kernel(nest, schedule_nest(nest, machine), machine, fault);
      tidy(*written.kernel);
      std::string text;
      llvm::raw_string_ostream stream(text);
      written.kernel->print(stream, mlir::OpPrintingFlags().assumeVerified());
      const auto [entry, is_new] = name_by_text.try_emplace(text, "kernel_" + std::to_string(name_by_text.size()));
      if (is_new) {
        written.kernel->setSymName(entry->second);
        mlir::OpBuilder(program).insert(written.kernel.release());
      }
      const auto [bytes, operations] = bytes_and_operations(nest);
      b.setInsertionPoint(op);
      tile::LaunchOp::create(b, op.getLoc(), entry->second, written.tasks, bytes, operations, written.arguments);
      op.erase();
    });
  }
}

}  // namespace axle::lower
