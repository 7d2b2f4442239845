// The CPU back end.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lower/codegen/backend.h"

namespace axle::lower {

// What every machine of this architecture runs.
Processor baseline_processor();
// Likewise, of the triple's.
Processor baseline_processor(const std::string& triple);

// For that variant, or for a plainer one that runs these nests as fast.
absl::StatusOr<std::unique_ptr<Backend>> cpu_backend(std::string_view variant, mlir::ModuleOp fused);

}  // namespace axle::lower
