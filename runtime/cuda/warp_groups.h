// What the instructions of sm_90a that kernels have as inline PTX do, as the PTX manual defines them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string_view>

#include <axle/dtype.h>

#include "runtime/cuda/driver.h"

namespace axle::runtime::cuda {

// One or two blocks, with their barriers.
class Cluster {
 public:
  struct Thread {
    i64 block;  // within the cluster
    i64 number;
    std::uint64_t* operands;
  };

  // A warp goes on when this holds for all of its threads.
  using Condition = std::function<bool()>;

  Cluster(std::span<std::byte* const> shared, i64 threads) : shared_(shared), threads_(threads) {}

  static bool is_wgmma(std::string_view ptx) { return ptx.starts_with("wgmma.mma_async"); }
  // Runs any other instruction. It gives what the thread then waits for, if anything: forever, if the instruction is
  // unknown. `check` is told of each line that TMA reads.
  Condition execute(std::string_view ptx, const Thread& thread, const std::function<void(Address, i64)>& check);
  // One warp's 16 rows.
  void multiply(std::string_view ptx, std::span<const Thread> warp) const;

 private:
  struct Barrier {
    void arrive(i64 arrivals, i64 more_bytes);

    i64 count = 0;
    i64 arrived = 0;
    i64 bytes = 0;
    i64 phase = 0;
  };

  Condition meet(i64 block, i64 name, i64 count);
  void copy_box(std::string_view ptx, const Thread& thread, const std::function<void(Address, i64)>& check);

  std::span<std::byte* const> shared_;
  i64 threads_;
  // By block and address. Barriers that have a name instead have addresses below 0.
  std::map<std::pair<i64, i64>, Barrier> barriers_;
};

}  // namespace axle::runtime::cuda
