// Turns an initialiser into a distribution.
#pragma once

#include <axle/abi.h>
#include <axle/init.h>

namespace axle::detail {

// For a tensor of this type. An initialiser that does not suit it is the current trace's error.
AxleInitial resolve(const Call& call, const init::Initialiser& initialiser, const TensorType& type);

}  // namespace axle::detail
