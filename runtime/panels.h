// Moves a param between row-major order and the panels that AxleTensorInfo describes.
#pragma once

#include <cstddef>

#include <axle/abi.h>
#include <axle/dtype.h>

namespace axle::runtime {

i64 packed_bytes(const AxleTensorInfo& param);
void pack_panels(const AxleTensorInfo& param, const std::byte* row_major, std::byte* packed);
void unpack_panels(const AxleTensorInfo& param, const std::byte* packed, std::byte* row_major);

}  // namespace axle::runtime
