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

// A load may leave a loop that never runs, since its own mask keeps it in bounds, but not one that stores to its
// buffer.
void hoist_invariants(mlir::scf::ForOp loop) {
  const auto is_movable = [&](mlir::Operation* op, mlir::Region*) {
    auto load = mlir::dyn_cast<tile::LoadOp>(op);
    if (!load) return op->getNumRegions() == 0 && mlir::isPure(op);
    return llvm::none_of(load.getBuffer().getUsers(), [&](mlir::Operation* user) {
      return mlir::isa<tile::StoreOp>(user) && loop->isAncestor(user);
    });
  };
  mlir::moveLoopInvariantCode(
      loop.getLoopRegions(), [&](mlir::Value value, mlir::Region*) { return loop.isDefinedOutsideOfLoop(value); },
      is_movable, [&](mlir::Operation* op, mlir::Region*) { loop.moveOutOfLoop(op); });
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

}  // namespace

void tile_nests(mlir::ModuleOp module, const Machine& machine) {
  llvm::StringMap<std::string> name_by_text;
  for (tile::ProgramOp program : module.getOps<tile::ProgramOp>()) {
    mlir::OpBuilder b = mlir::OpBuilder::atBlockBegin(program.getBody());
    auto faults = program.getOps<tile::FaultOp>();
    const mlir::Value fault = faults.empty() ? tile::Builder(program.getLoc(), b).fault() : *faults.begin();
    const auto replace = [&](mlir::Operation* op, WrittenKernel written) {
      tidy(*written.kernel);
      std::string text;
      llvm::raw_string_ostream stream(text);
      written.kernel->print(stream, mlir::OpPrintingFlags().assumeVerified());
      const auto [entry, is_new] = name_by_text.try_emplace(text, "kernel_" + std::to_string(name_by_text.size()));
      if (is_new) {
        written.kernel->setSymName(entry->second);
        mlir::OpBuilder(program).insert(written.kernel.release());
      }
      b.setInsertionPoint(op);
      tile::LaunchOp::create(b, op->getLoc(), entry->second, written.tasks, written.bytes, written.operations,
                             written.arguments);
      op->erase();
    };
    program.walk([&](mlir::Operation* op) {
      if (auto distinct = mlir::dyn_cast<tile::DistinctOp>(op)) {
        replace(op, write_kernel(distinct, machine));
      } else if (auto fused = mlir::dyn_cast<tile::NestOp>(op)) {
        if (rows_fit_scratch(Nest(fused), machine)) unstream_exp_sums(fused);
        const Nest nest(fused);
        replace(op, write_kernel(nest, schedule_nest(nest, machine), machine, fault));
      }
    });
  }
}

}  // namespace axle::lower
