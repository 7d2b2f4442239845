// Runs a CUDA kernel on the host, with one fiber for each thread of a block.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include <axle/abi.h>
#include <axle/dtype.h>

#include "runtime/cuda/driver.h"

namespace axle::runtime::cuda {

// Fills fresh device and shared memory. It reads as NaN or as -1.
inline constexpr std::byte poison{0xff};

struct AddressRange {
  Address begin = 0;
  Address end = 0;

  bool holds(Address address, Address bytes) const {
    return address >= begin && address < end && bytes <= end - address;
  }
};

struct DeviceFault {
  Code code;
  std::string text;
};

// Whether a GPU would launch it: whole warps, and no more threads or shared memory than a block may have.
bool fits_a_block(const AxleKernel& kernel);

// Runs at most three blocks or two pairs, so that any larger grid exercises the kernel's stride over its tasks.
// `allocation_at` gives the only allocation that may hold an address.
std::optional<DeviceFault> run_emulated_kernel(const AxleKernel& kernel, const i64* arguments, i64 grid, bool reverse,
                                               AddressRange (*allocation_at)(Address));

}  // namespace axle::runtime::cuda
