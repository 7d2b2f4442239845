// The order of the passes.
#pragma once

#include "lower/codegen/backend.h"
#include "lower/compiler.h"

namespace axle::lower {

// Each function takes a module from one stage to the next.
class Pipeline {
 public:
  explicit Pipeline(const Options& options) : options_(options) {}

  // All that the reference target shares with the others.
  absl::Status to_primitives(mlir::ModuleOp module) const;
  // From those to the checked and simplified ops that one rank runs, which is the first part of to_fused.
  absl::Status to_one_rank(mlir::ModuleOp module, Program& program) const;
  // From the primitives. The result serves every CPU variant.
  absl::Status to_fused(mlir::ModuleOp module, Program& program) const;
  // Each of these nests becomes one launch.
  absl::Status to_final_nests(mlir::ModuleOp module, const Backend& backend) const;
  absl::Status to_tiles(mlir::ModuleOp module, const Backend& backend) const;
  absl::Status to_kernels(mlir::ModuleOp module, const Backend& backend) const;

 private:
  const Options& options_;
};

}  // namespace axle::lower
