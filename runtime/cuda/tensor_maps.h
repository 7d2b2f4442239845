// Turns the AxleTensorMaps among a launch's arguments into the descriptors that TMA reads.
#pragma once

#include <array>
#include <vector>

#include <axle/abi.h>
#include <axle/dtype.h>

#include "runtime/cuda/driver.h"

namespace axle::runtime::cuda {

struct alignas(128) TensorMap {
  std::array<std::byte, sizeof(AxleTensorMap)> opaque;
};

// How many of a kernel's arguments are parameters by themselves.
inline i64 plain_arguments(const AxleKernel& kernel) {
  return kernel.argument_count - kernel.tensor_maps * i64{sizeof(AxleTensorMap) / sizeof(i64)};
}

class TensorMaps {
 public:
  // `parameters` points to each argument, and may point into this object until the next call. Where TMA cannot read a
  // tensor, such as a misaligned one, they stay as they are and the kernel copies by itself.
  void encode(const Driver& driver, const AxleKernel& kernel, void** parameters);

 private:
  std::vector<TensorMap> encoded_;
  i64 one_ = 1;
};

}  // namespace axle::runtime::cuda
