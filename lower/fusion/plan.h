// Decides which tensors are stored, and so which ops share a kernel.
#pragma once

#include <vector>

#include "lower/fusion/group.h"

namespace axle::lower {

// The groups in an order in which they can run. They store the value of each output and update, and each check comes
// before all that relies on it.
std::vector<Group> plan_groups(ir::FuncOp function);

// The value that an output stores: its order is a matter of where the elements go.
mlir::Value stored_value(ir::OutputOp output);

}  // namespace axle::lower
