// Launch programs as host functions. The same code serves every target: it computes extents and addresses, and hands
// each launch to the runtime.
#pragma once

#include <string>
#include <vector>

#include "lower/codegen/backend.h"

namespace axle::lower {

// The module's kernels, in the order in which launches number them.
std::vector<KernelCode> describe_kernels(mlir::ModuleOp module);

// Needs a planned workspace, and the kernels still in place. Replaces each tile.program by the two functions of its
// AxleEntry, named as below.
void lower_launch_programs(mlir::ModuleOp module);

inline std::string run_symbol(std::string_view function) { return "run." + std::string(function); }
inline std::string workspace_symbol(std::string_view function) { return "workspace." + std::string(function); }

}  // namespace axle::lower
