// Which nodes a loss has a gradient for.
#pragma once

#include <vector>

#include <axle/tensor.h>

namespace axle::detail {

// For each node up to the loss, whether floats lead from it to the loss without passing a stop_gradient.
std::vector<bool> nodes_with_gradient(Value loss);

}  // namespace axle::detail
