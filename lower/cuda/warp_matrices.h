// The matrix instructions of one warp, and tiles in the layout that all tensor cores share.
#pragma once

#include <array>

#include "lower/cuda/thread_block.h"

namespace axle::lower {

// One ldmatrix.x4 loads a square of this side, as four matrices of half of it.
inline constexpr int fragment_side = 16;
inline constexpr int matrix_side = 8;

// ldmatrix.x4, for which each eight threads name the lines of one register's matrix.
Registers load_square(const ThreadBlock& block, mlir::Value line, bool is_transposed);
// mma.sync of 16 rows by 8 columns, 32 bytes deep.
Registers multiply_square(const ThreadBlock& block, DType operands, llvm::ArrayRef<mlir::Value> left,
                          llvm::ArrayRef<mlir::Value> right, llvm::ArrayRef<mlir::Value> sums);

// A thread's part of a tile of a tile.slice_dot. A band is 16 rows of the warp's.
class Fragments {
 public:
  Fragments(const ThreadBlock& block, mlir::Value tile);

  int bands() const { return rows_ / 2; }
  int columns() const { return pairs_ * matrix_side; }
  // The four words of a left operand from this column on, rounded to `dtype`.
  Registers operand(int band, int column, DType dtype) const;
  // Four floats for each eight columns.
  Registers sums(int band) const;
  void set_sums(int band, llvm::ArrayRef<mlir::Value> sums);
  // Makes it the value of a tile of the same type.
  void bind(mlir::Value tile) const { block_.lowering.bind_all(tile, registers_); }

 private:
  int number(int row, int pair) const { return is_row_major_ ? row * pairs_ + pair : pair * rows_ + row; }

  const ThreadBlock& block_;
  DType dtype_;
  Registers registers_;
  int rows_ = 0;
  int pairs_ = 0;
  bool is_row_major_ = false;
};

}  // namespace axle::lower
