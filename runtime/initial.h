// Fills a weight from its initialiser.
#pragma once

#include <cstddef>
#include <cstdint>

#include <axle/abi.h>

namespace axle::runtime {

// In row-major order. The values depend on nothing but the seed, the name and the initialiser.
void initialise(const AxleTensorInfo& weight, std::uint64_t seed, std::byte* out);

}  // namespace axle::runtime
