// Owned memory, on the host or on a device.
#pragma once

#include <cstddef>
#include <memory>

#include <axle/dtype.h>

namespace axle::runtime {

// Aligned to AXLE_ALIGNMENT, and not initialised.
struct Buffer {
  std::shared_ptr<std::byte> memory;
  i64 size = 0;

  std::byte* data() const { return memory.get(); }
};

Buffer allocate_host(i64 bytes);

constexpr i64 round_up(i64 value, i64 multiple) { return (value + multiple - 1) / multiple * multiple; }

}  // namespace axle::runtime
