#include "lower/pipeline.h"

#include <functional>

#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Transforms/Passes.h>

#include "lower/codegen/launch_programs.h"
#include "lower/fusion/fusion.h"
#include "lower/gradient/gradient.h"
#include "lower/passes/passes.h"
#include "lower/shard/shard.h"
#include "lower/tiling/tiling.h"

namespace axle::lower {
namespace {

class FunctionPass : public mlir::PassWrapper<FunctionPass, mlir::OperationPass<mlir::ModuleOp>> {
 public:
  FunctionPass(llvm::StringRef name, std::function<void(mlir::ModuleOp)> run) : name_(name), run_(std::move(run)) {}

  llvm::StringRef getName() const override { return name_; }
  void runOnOperation() override { run_(getOperation()); }

 private:
  llvm::StringRef name_;
  std::function<void(mlir::ModuleOp)> run_;
};

class Passes {
 public:
  Passes(mlir::ModuleOp module, const Options& options) : module_(module), manager_(module.getContext()) {
    manager_.enableVerifier(options.verify_each);
    if (options.time_passes) manager_.enableTiming();
  }

  template <class Run, class... Arguments>
  void add(llvm::StringRef name, Run run, Arguments&... arguments) {
    manager_.addPass(std::make_unique<FunctionPass>(
        name, [run, &arguments...](mlir::ModuleOp module) { run(module, arguments...); }));
  }
  void add_cse() { manager_.addPass(mlir::createCSEPass()); }

  absl::Status run() {
    return succeeded(manager_.run(module_)) ? absl::OkStatus() : absl::InternalError("a pass failed");
  }

 private:
  mlir::ModuleOp module_;
  mlir::PassManager manager_;
};

}  // namespace

absl::Status Pipeline::to_primitives(mlir::ModuleOp module) const {
  Passes passes(module, options_);
  passes.add("inline-composites", inline_composites);
  passes.add("hoist-from-scans", hoist_from_scans);
  passes.add("expand-gradients", expand_gradients, options_);
  passes.add("prune-scans", prune_scans);
  passes.add("hoist-from-scans", hoist_from_scans);
  passes.add("set-precision", set_precision, options_);
  passes.add("erase-dead-ops", erase_dead_ops);
  return passes.run();
}

absl::Status Pipeline::to_one_rank(mlir::ModuleOp module, Program& program) const {
  Passes passes(module, options_);
  passes.add_cse();
  // Simplifying may remove the elements that would fail, so checks come first.
  passes.add("insert-checks", insert_checks, program);
  passes.add("simplify", simplify);
  passes.add_cse();
  if (absl::Status status = passes.run(); !status.ok() || options_.shard.empty()) return status;

  // Checks that cross the axis fail on all ranks alike, and simplified sums are wide enough to be sent.
  if (absl::Status status = shard(module, options_.shard, program); !status.ok()) return status;
  Passes after(module, options_);
  after.add("simplify", simplify);
  after.add_cse();
  return after.run();
}

absl::Status Pipeline::to_fused(mlir::ModuleOp module, Program& program) const {
  if (absl::Status status = to_one_rank(module, program); !status.ok()) return status;
  Passes passes(module, options_);
  passes.add("stream-exp-sums", stream_exp_sums);
  passes.add("sink-gathers", sink_gathers);
  passes.add("simplify", simplify);
  passes.add_cse();
  passes.add("chain-dots", chain_dots);
  passes.add("simplify", simplify);
  passes.add_cse();
  passes.add("pad-windows", pad_windows, program);
  passes.add("pack-words", pack_words, program);
  passes.add("hoist-conversions", hoist_conversions);
  passes.add_cse();
  passes.add("separate-scores", separate_scores);
  passes.add("erase-dead-ops", erase_dead_ops);
  passes.add("nest-scores", nest_scores, program);
  passes.add("erase-dead-ops", erase_dead_ops);
  passes.add("mine-strips", mine_strips, program);
  passes.add("erase-dead-ops", erase_dead_ops);
  passes.add("gather-messages", gather_messages);
  passes.add("fuse", fuse, program);
  passes.add_cse();
  passes.add("erase-dead-ops", erase_dead_ops);
  passes.add("overwrite-temporaries", overwrite_temporaries);
  passes.add("coalesce-axes", coalesce_axes);
  return passes.run();
}

absl::Status Pipeline::to_final_nests(mlir::ModuleOp module, const Backend& backend) const {
  const Machine machine = backend.machine();
  Passes passes(module, options_);
  passes.add("prepare-dots", prepare_dots, machine);
  passes.add("copy-reused-reads", copy_reused_reads, machine);
  passes.add("hoist-nests", hoist_nests);
  passes.add("coalesce-axes", coalesce_axes);
  passes.add("reuse-gathered-rows", reuse_gathered_rows, machine);
  passes.add("split-reductions", split_reductions, machine);
  return passes.run();
}

absl::Status Pipeline::to_tiles(mlir::ModuleOp module, const Backend& backend) const {
  const Machine machine = backend.machine();
  Passes passes(module, options_);
  passes.add("tile-nests", tile_nests, machine);
  passes.add("place-messages", place_messages);
  passes.add("plan-workspace", plan_workspace);
  return passes.run();
}

absl::Status Pipeline::to_kernels(mlir::ModuleOp module, const Backend& backend) const {
  Passes passes(module, options_);
  passes.add("lower-launch-programs", lower_launch_programs);
  passes.add("lower-kernels", [&](mlir::ModuleOp kernels) { backend.lower_kernels(kernels); });
  return passes.run();
}

}  // namespace axle::lower
