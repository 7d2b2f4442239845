// One operand of a tile.block_dot on its way through shared memory, a slice of the depth at a time.
#pragma once

#include "lower/codegen/tile_lowering.h"
#include "lower/math/lanes.h"

namespace axle::lower {

// The threads of a block, as the code that one of them runs sees them.
struct ThreadBlock {
  using Body = llvm::function_ref<Registers(lanes::Lanes, const Registers&)>;

  lanes::Lanes lowered(mlir::Value scalar) const { return thread.with(lowering.scalar(scalar)); }
  mlir::Value bytes_after(mlir::Value pointer, lanes::Operand bytes) const;
  // `first` plus each index times its stride, of which only the indices are lowered yet.
  lanes::Lanes offset_of(mlir::Value first, llvm::ArrayRef<lanes::Lanes> indices, mlir::ValueRange strides) const;
  Registers repeat(lanes::Lanes end, int step, const Registers& carries, Body body) const;
  // What `body` gives if the condition holds, and else `otherwise`.
  Registers when(lanes::Lanes condition, const Registers& otherwise, llvm::function_ref<Registers()> body) const;
  void when(lanes::Lanes condition, llvm::function_ref<void()> body) const;

  TileLowering& lowering;
  lanes::Lanes thread;
  int threads;
  mlir::Value shared;
};

// Operands of the tile.block_dot, not yet lowered. The "width" is the rows of the left one or the columns of the right.
struct DotOperand {
  mlir::Value buffer;
  mlir::Value offset;
  mlir::Value count;
  mlir::Value stride;
  mlir::ValueRange depth_strides;
  int width;
};

// A slice is kept in lines that run as those of global memory do, so that it can be copied 16 bytes at a time.
class StagedOperand {
 public:
  // The slice starts `start` bytes into each stage. `for_matrices` says that ldmatrix will read it.
  StagedOperand(const ThreadBlock& block, const DotOperand& source, int depth, int start, bool for_matrices);

  DType dtype() const { return tile::dtype_of(source_.buffer); }
  mlir::Type element() const { return element_; }
  int bytes() const { return source_.width * depth_ * element_bytes_; }
  bool runs_along_depth() const { return runs_along_depth_; }
  // ldmatrix transposes only pairs of bytes, so a thread receives those of two neighbours across the width. The lines
  // are then ordered so that what it receives of two matrices in a row is four depths in a row.
  bool is_transposed_in_pairs() const { return is_transposed_in_pairs_; }

  // Starts to copy the slice whose first point is `indices`, and of whose depth `count` elements exist. What does not
  // exist becomes zero.
  void fetch(mlir::Value stage, llvm::ArrayRef<lanes::Lanes> indices, lanes::Lanes count) const;
  // Of the element at `across + further` in the width and `depth` in the depth.
  mlir::Value address(mlir::Value stage, lanes::Lanes across, int further, lanes::Lanes depth) const;

 private:
  // The 16 bytes that a thread copies in one round.
  struct Piece {
    mlir::Value to;
    mlir::Value from;
    lanes::Lanes count;  // of the elements that exist
  };

  int line_length() const { return runs_along_depth_ ? depth_ : source_.width; }
  mlir::Value line_stride() const { return runs_along_depth_ ? source_.stride : source_.depth_strides.back(); }
  mlir::Value element_stride() const { return runs_along_depth_ ? source_.depth_strides.back() : source_.stride; }
  mlir::Value place(mlir::Value stage, lanes::Lanes line, lanes::Lanes position) const;
  Piece piece(mlir::Value stage, mlir::Value first, lanes::Lanes depth_count, lanes::Lanes round) const;
  void copy_whole(const Piece& piece, mlir::Value first) const;
  void copy_by_element(const Piece& piece) const;

  const ThreadBlock& block_;
  DotOperand source_;
  int depth_;
  int start_;
  int element_bytes_;
  int piece_length_;
  mlir::Type element_;
  bool runs_along_depth_;
  bool is_swizzled_;
  bool is_transposed_in_pairs_;
};

}  // namespace axle::lower
