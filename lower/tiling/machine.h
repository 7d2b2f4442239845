// All that the shared strategies know of a target.
#pragma once

#include <cstdint>

namespace axle::lower {

struct Machine {
  // Of a vector register on a CPU, and of the widest access on a GPU.
  std::int64_t vector_bytes = 0;
  // How many vectors of one value a thread can keep live.
  std::int64_t live_vectors = 0;
  // The threads that run one task together: 1 on a CPU. They come in whole warps.
  std::int64_t threads = 1;
  std::int64_t warp = 1;
  // The work, in additions, that makes a task worth starting.
  std::int64_t task_cost = 0;
  // With fewer tasks than `few_tasks`, long reductions are split to make about `many_tasks`. Neither depends on the
  // threads at hand, so neither do results.
  std::int64_t few_tasks = 0;
  std::int64_t many_tasks = 0;
  // On a GPU, a block reads this many groups of runs one after another in the time that one more kernel takes.
  std::int64_t serial_groups = 0;
  // How far ahead a loop asks for memory, or 0.
  std::int64_t prefetch_bytes = 0;

  // What a task may keep on its stack, and the most that it can expect to find in cache again.
  std::int64_t scratch_bytes = 0;
  std::int64_t cache_bytes = 0;
  // Results of at least this size would only push other data out of the caches, so they are stored past them; or 0.
  std::int64_t streaming_bytes = 0;

  // Whether a GPU's tiles may use wgmma and TMA.
  bool has_warp_groups = false;

  bool streams(std::int64_t bytes) const { return streaming_bytes > 0 && bytes >= streaming_bytes; }
  bool is_gpu() const { return threads > 1; }
};

}  // namespace axle::lower
