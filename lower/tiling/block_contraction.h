// The strategy for a fat contraction on a GPU: each task is one tile.block_dot, with the rest of the nest as its
// region.
#pragma once

#include <array>
#include <optional>

#include "lower/tiling/axis_loops.h"

namespace axle::lower {

class BlockContraction {
 public:
  // Nothing unless this is a fat dot on a GPU.
  static std::optional<BlockContraction> plan(const Nest& nest, const Machine& machine);

  const Schedule& schedule() const { return schedule_; }
  // The one axis of the grid whose loop `write` makes itself.
  int rows() const { return rows_.axis; }

  // Inside the grid's loops, writes the product, and runs `write_results` on each step of it with the fold's result
  // remembered.
  void write(KernelBuilder& b, AxisLoops& loops, llvm::function_ref<void()> write_results) const;

 private:
  // An operand, and the one of its own axes that a tile spans. Tasks take the others one value at a time.
  struct Side {
    Access read;
    int axis;
  };

  BlockContraction(const Nest& nest, const Machine& machine, tile::FoldOp fold, const std::array<Side, 2>& sides,
                   AxisSet depth);

  void choose_tile(const Machine& machine);
  void share_results(const Machine& machine);

  const Nest& nest_;
  mlir::Value sum_;
  Side rows_;
  Side columns_;
  llvm::SmallVector<int> depths_;  // the innermost last
  std::int64_t restart_ = 0;
  Schedule schedule_;
};

}  // namespace axle::lower
