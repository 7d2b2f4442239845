// Lowers a tile.staged_loop and its tile.slice_dots.
#pragma once

#include <memory>

#include "lower/cuda/thread_block.h"

namespace axle::lower {

class StagedLoop {
 public:
  virtual ~StagedLoop() = default;

  virtual void lower() = 0;
  // For the ops of its region.
  virtual void lower(tile::SliceDotOp dot) = 0;
  // At the start of the block's.
  virtual std::int64_t shared_bytes() const = 0;
};

// By cp.async, ldmatrix and mma.sync.
std::unique_ptr<StagedLoop> loop_of_warps(const ThreadBlock& block, tile::StagedLoopOp loop);

// How often the loop turns.
lanes::Lanes step_count(const ThreadBlock& block, tile::StagedLoopOp loop);
lanes::Lanes position_of(const ThreadBlock& block, tile::StagedLoopOp loop, lanes::Lanes step);
// Lowers the region for one of those turns, and gives its carries.
Registers lower_step(const ThreadBlock& block, tile::StagedLoopOp loop, lanes::Lanes step, const Registers& carries);
// The position among the loop's matrices of the one whose slice the dot takes.
inline unsigned matrix_number(tile::SliceDotOp dot) {
  return mlir::cast<mlir::BlockArgument>(dot.getSlice()).getArgNumber() - 1;
}

}  // namespace axle::lower
