// What a function does with the dynamic extents of state. All state with the same dynamic extent shares its value.
#pragma once

#include <optional>
#include <vector>

#include "lower/dialect/axle.h"

namespace axle::ir {

struct StateExtentUse {
  Extent extent;
  // Whether the function depends on the value from before the call, by reading state or by leaving some as it is.
  bool is_needed = false;
  // The value after the call, if the function updates any state that has the extent.
  std::optional<Extent> after;
};

// One for each of state_extents(module). The function's updates must match their weights.
std::vector<StateExtentUse> state_extent_uses(FuncOp function);

// Whether the function's updates leave each extent with one value.
mlir::LogicalResult verify_state_extents(FuncOp function);

}  // namespace axle::ir
