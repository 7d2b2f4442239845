// The strategy for a fat contraction on a GPU: each task is one tile.block_dot or tile.group_dot, with the rest of the
// nest as its region.
#pragma once

#include <array>
#include <optional>

#include "lower/tiling/axis_loops.h"
#include "lower/tiling/contraction.h"
#include "lower/tiling/gpu_tiles.h"
#include "lower/tiling/staged_matrix.h"

namespace axle::lower {

// An operand that is i8 levels, widened, times f32 steps that are constant along some of the depth.
struct ScaledLevels {
  mlir::Value levels;
  mlir::Value steps;
};

// Nothing unless the dot's other operand is widened from i8 too, so that a block can be summed in integers.
std::optional<ScaledLevels> as_scaled_levels(const Nest& nest, const Contraction& dot, mlir::Value operand);

// The strided read that is the value itself, as steps must be.
std::optional<Access> plain_read_of(mlir::Value value);

class BlockContraction {
 public:
  // Nothing unless this is a fat dot on a GPU.
  static std::optional<BlockContraction> plan(const Nest& nest, const Machine& machine);

  const Schedule& schedule() const { return schedule_; }
  DotShape shape() const;
  // Whether warp groups would take it, if only its operands lay well.
  bool suits_groups() const { return suits_groups_; }
  std::array<StagedMatrix, 2> operands() const { return {matrix(rows_.read, rows_), matrix(columns_.read, columns_)}; }
  // The axes of the grid whose steps `write` takes itself.
  AxisSet own_axes() const { return axis_bit(rows_.axis) | (groups_ ? axis_bit(columns_.axis) : 0); }

  // Inside the grid's loops, writes the product, and runs `write_results` on each step of it with the fold's result
  // remembered.
  void write(KernelBuilder& b, AxisLoops& loops, llvm::function_ref<void()> write_results) const;

 private:
  // An operand, and the one of its own axes that a tile spans. Tasks take the others one value at a time.
  struct Side {
    Access read;
    int axis;
    std::optional<Access> steps;
  };

  BlockContraction(const Nest& nest, const Machine& machine, tile::FoldOp fold, const std::array<Side, 2>& sides,
                   AxisSet depth);

  StagedMatrix matrix(const Access& read, const Side& side) const { return {read, side.axis, depths_}; }
  void choose_tile(const Machine& machine);
  void share_results(const Machine& machine);
  void write_for_groups(KernelBuilder& b, AxisLoops& loops, tile::GroupDotOp dot,
                        llvm::function_ref<void()> write_results) const;

  const Nest& nest_;
  mlir::Value sum_;
  Side rows_;
  Side columns_;
  llvm::SmallVector<int> depths_;  // the innermost last
  std::int64_t restart_ = 0;
  bool suits_groups_ = false;
  std::optional<GroupTile> groups_;
  Schedule schedule_;
};

}  // namespace axle::lower
