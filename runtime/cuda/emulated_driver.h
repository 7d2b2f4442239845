// A driver whose one GPU is emulated on the host. Work runs as it is enqueued, but a device fault shows only from the
// next call on. As on hardware, the fault then fails all work until the last user has released the context.
#pragma once

#include <axle/abi.h>

#include "runtime/cuda/driver.h"

namespace axle::runtime::cuda {

// What its module_load takes.
struct EmulatedImage {
  const AxleVariant* variant;
  bool reverse;  // the order in which threads and blocks run
};

// Not const, so that a test can watch or change single functions.
Driver& emulated_driver();

// cuStreamBeginCapture in its global mode, and cuStreamEndCapture, for playing an application that captures.
void begin_emulated_capture(Stream* stream);
Code end_emulated_capture(Stream* stream, Graph** graph);

}  // namespace axle::runtime::cuda
