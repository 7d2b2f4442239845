// Host memory.
#include "runtime/buffer.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include <axle/limits.h>

#include "runtime/error.h"

namespace axle::runtime {

Buffer allocate_host(i64 bytes) {
  // Huge pages save most of the page faults of a load, and most of the TLB misses of streaming through weights.
  constexpr i64 huge_page = i64{2} << 20;
  const bool huge = bytes >= huge_page / 2;
  const i64 alignment = huge ? huge_page : AXLE_ALIGNMENT;
  const i64 capacity = round_up(std::clamp<i64>(bytes, 1, limits::tensor_bytes), alignment);
#ifdef __SANITIZE_ADDRESS__
  // Padding would hide a small overrun.
  void* data = bytes > capacity ? nullptr : memalign(alignment, bytes);
#else
  void* data = bytes > capacity ? nullptr : std::aligned_alloc(alignment, capacity);
#endif
  if (data == nullptr) fail(AXLE_OUT_OF_MEMORY, {"cannot allocate ", bytes, " bytes of host memory"});
  if (huge) madvise(data, capacity, MADV_HUGEPAGE);
  return {{static_cast<std::byte*>(data), [](std::byte* memory) { std::free(memory); }}, bytes};
}

}  // namespace axle::runtime
