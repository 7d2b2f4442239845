// A tile.matrix on its way through shared memory by cp.async, a slice of the depth at a time.
#pragma once

#include "lower/cuda/thread_block.h"

namespace axle::lower {

// The operands of a tile.matrix, not yet lowered.
struct DotOperand {
  DotOperand(tile::MatrixOp matrix)
      : buffer(matrix.getBuffer()),
        offset(matrix.getOffset()),
        count(matrix.getCount()),
        stride(matrix.getStride()),
        depth_strides(matrix.getDepthStrides()),
        width(static_cast<int>(matrix.getWidth())) {}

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
  StagedOperand(const ThreadBlock& block, tile::MatrixOp source, int depth, int start, bool for_matrices);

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
