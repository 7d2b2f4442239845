#include <map>

#include <llvm/ADT/StringMap.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/Dominance.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/IR/PatternMatch.h>
#include <mlir/Transforms/CSE.h>
#include <mlir/Transforms/LoopInvariantCodeMotionUtils.h>

#include "lower/dialect/tile_builder.h"
#include "lower/passes/passes.h"
#include "lower/tiling/argument_facts.h"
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
  if (nest.folds.empty() || !nest.nested.empty()) return false;
  const Sweep& sweep = nest.folds.back();
  const std::int64_t points = schedule_nest(nest, machine).tile_points(nest, nest.grid | sweep.axes);
  return points * size_of(tile::dtype_of(sweep.ops.front()->getResult(0))) <= machine.scratch_bytes;
}

// All that a nest's kernel depends on, which is equal for the same nest in another layer.
struct Form {
  Form(mlir::Operation* root, mlir::Value fault) : arguments{fault} {
    llvm::DenseMap<mlir::Value, std::uintptr_t> numbers;
    const auto add = [&](auto handle) { key.push_back(reinterpret_cast<std::uintptr_t>(handle.getAsOpaquePointer())); };
    root->walk([&](mlir::Operation* op) {
      add(op->getName());
      add(op->getAttrDictionary());
      for (const mlir::Value value : llvm::concat<mlir::Value>(op->getOperands(), op->getResults())) {
        const auto [entry, is_new] = numbers.try_emplace(value, numbers.size());
        key.push_back(entry->second);
        if (!is_new) continue;
        add(value.getType());
        add(value.getDefiningOp()->getName());
        if (!root->isAncestor(value.getDefiningOp())) arguments.push_back(value);
      }
    });
  }

  std::vector<std::uintptr_t> key;
  // What it takes from the launch program.
  llvm::SmallVector<mlir::Value> arguments;
};

class Tiler {
 public:
  explicit Tiler(const Machine& machine) : machine_(machine) {}

  void replace(mlir::Operation* op, mlir::Value fault) {
    const Form form(op, fault);
    mlir::OpBuilder b(op);
    const auto known = launches_.find(form.key);
    if (known == launches_.end()) {
      launches_.try_emplace(form.key, launch_new(op, fault), form.arguments);
    } else {
      auto [launch, arguments] = known->second;
      mlir::IRMapping mapping;
      mapping.map(arguments, form.arguments);
      for (const mlir::Value argument : launch.getArguments()) {
        if (!mapping.contains(argument)) b.clone(*argument.getDefiningOp(), mapping);
      }
      b.clone(*launch, mapping)->setLoc(op->getLoc());
    }
    op->erase();
  }

 private:
  WrittenKernel write(mlir::Operation* op, mlir::Value fault) const {
    if (auto distinct = mlir::dyn_cast<tile::DistinctOp>(op)) return write_kernel(distinct, machine_);
    auto fused = mlir::cast<tile::NestOp>(op);
    if (rows_fit_scratch(Nest(fused), machine_)) unstream_exp_sums(fused);
    const Nest nest(fused);
    WrittenKernel written = write_kernel(nest, schedule_nest(nest, machine_), machine_, fault);
    if (machine_.is_gpu()) note_argument_facts(nest, written);
    return written;
  }

  // Nests of different forms may still come to one kernel.
  tile::LaunchOp launch_new(mlir::Operation* op, mlir::Value fault) {
    WrittenKernel written = write(op, fault);
    tidy(*written.kernel);
    std::string text;
    llvm::raw_string_ostream stream(text);
    written.kernel->print(stream, mlir::OpPrintingFlags().assumeVerified());
    const auto [entry, is_new] = name_by_text_.try_emplace(text, "kernel_" + std::to_string(name_by_text_.size()));
    if (is_new) {
      written.kernel->setSymName(entry->second);
      mlir::OpBuilder(op->getParentOfType<tile::ProgramOp>()).insert(written.kernel.release());
    }
    mlir::OpBuilder b(op);
    return tile::LaunchOp::create(b, op->getLoc(), entry->second, written.tasks, written.bytes, written.operations,
                                  written.arguments);
  }

  const Machine& machine_;
  std::map<std::vector<std::uintptr_t>, std::pair<tile::LaunchOp, llvm::SmallVector<mlir::Value>>> launches_;
  llvm::StringMap<std::string> name_by_text_;
};

}  // namespace

void tile_nests(mlir::ModuleOp module, const Machine& machine) {
  Tiler tiler(machine);
  for (tile::ProgramOp program : module.getOps<tile::ProgramOp>()) {
    mlir::OpBuilder b = mlir::OpBuilder::atBlockBegin(program.getBody());
    auto faults = program.getOps<tile::FaultOp>();
    const mlir::Value fault = faults.empty() ? tile::Builder(program.getLoc(), b).fault() : *faults.begin();
    program.walk([&](mlir::Operation* op) {
      if (mlir::isa<tile::DistinctOp, tile::NestOp>(op)) tiler.replace(op, fault);
    });
  }
}

}  // namespace axle::lower
