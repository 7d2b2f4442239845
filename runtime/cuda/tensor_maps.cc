#include "runtime/cuda/tensor_maps.h"

#include <cstdint>
#include <cstring>

namespace axle::runtime::cuda {
namespace {

constexpr i64 element_bytes = 2;
constexpr std::array<std::uint32_t, AXLE_MAP_RANK> box = {AXLE_BOX_SIDE, AXLE_BOX_SIDE, 1, 1, 1};
constexpr std::array<std::uint32_t, AXLE_MAP_RANK> steps = {1, 1, 1, 1, 1};

bool encode_one(const Driver& driver, const AxleTensorMap& map, TensorMap* encoded) {
  const Address first = address_of(map.buffer) + map.offset * element_bytes;
  std::array<std::uint64_t, AXLE_MAP_RANK> extents{};
  std::array<std::uint64_t, AXLE_MAP_RANK> strides{};
  for (i64 axis = 0; axis < map.rank; ++axis) {
    extents[axis] = map.extents[axis];
    strides[axis] = map.strides[axis] * element_bytes;
  }
  return driver.encode_tensor_map(encoded, map_of_16_bits, static_cast<std::uint32_t>(map.rank), pointer_to(first),
                                  extents.data(), &strides[1], box.data(), steps.data(), /*interleave=*/0,
                                  map_swizzles_128_bytes, map_fetches_128_bytes, /*fill=*/0) == success;
}

}  // namespace

void TensorMaps::encode(const Driver& driver, const AxleKernel& kernel, void** parameters) {
  if (kernel.tensor_maps == 0) return;
  const i64 position = plain_arguments(kernel);
  encoded_.resize(kernel.tensor_maps);
  for (i64 i = 0; i < kernel.tensor_maps; ++i) {
    AxleTensorMap map;
    std::memcpy(&map, static_cast<const std::byte*>(parameters[position]) + i * sizeof map, sizeof map);
    if (!encode_one(driver, map, &encoded_[i])) return;
  }
  parameters[position - 1] = &one_;
  parameters[position] = encoded_.data();
}

}  // namespace axle::runtime::cuda
