// The cuda and cuda-emulated targets, which differ only in their driver and in what it loads.
#pragma once

#include <memory>

#include "runtime/cuda/driver.h"
#include "runtime/device.h"

namespace axle::runtime::cuda {

std::unique_ptr<Device> make_device(const AxleProgram& program, const Driver& driver, i64 ordinal);

}  // namespace axle::runtime::cuda
