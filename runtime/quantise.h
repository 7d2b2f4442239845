// Rounds a matrix to i8, as AXLE_QUANTISED and AXLE_CENTRED describe.
#pragma once

#include <cstddef>
#include <span>

#include <axle/abi.h>

namespace axle::runtime {

// `parts` starts at the matrix, and `out` has a place for each. All are row-major. It changes `values`.
void quantise(const AxleTensorInfo* parts, float* values, std::span<std::byte* const> out);

// How many weights a param is stored as.
inline std::size_t part_count(const AxleTensorInfo& param) {
  return (param.flags & AXLE_CENTRED) != 0 ? 4 : (param.flags & AXLE_QUANTISED) != 0 ? 2 : 1;
}

}  // namespace axle::runtime
