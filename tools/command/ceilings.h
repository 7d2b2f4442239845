// Measures what this machine's CPU can do at best, which is what a kernel's speed is held against.
#pragma once

#include <cstdint>

namespace axle::command {

struct Ceilings {
  double bytes_per_second;
  double operations_per_second;

  // The time below which no program can do that work.
  double floor_ms(std::int64_t bytes, std::int64_t operations) const;
};

// The read bandwidth over `working_set` bytes, so from the cache if they fit in it, and the f32 multiply-add peak.
Ceilings measure_ceilings(std::int64_t working_set, int threads);

}  // namespace axle::command
