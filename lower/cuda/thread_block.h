// The threads of a GPU task, as the code that one of them runs sees them.
#pragma once

#include <string>

#include "lower/codegen/tile_lowering.h"
#include "lower/math/lanes.h"

namespace axle::lower {

struct ThreadBlock {
  using Body = llvm::function_ref<Registers(lanes::Lanes, const Registers&)>;

  lanes::Lanes lowered(mlir::Value scalar) const { return thread.with(lowering.scalar(scalar)); }
  mlir::Value bytes_after(mlir::Value pointer, lanes::Operand bytes) const;
  // `first` plus each index times its stride, of which only the indices are lowered yet.
  lanes::Lanes offset_of(mlir::Value first, llvm::ArrayRef<lanes::Lanes> indices, mlir::ValueRange strides) const;

  Registers repeat(lanes::Lanes end, int step, const Registers& carries, Body body) const;
  void repeat(lanes::Lanes end, int step, llvm::function_ref<void(lanes::Lanes)> body) const;
  // What `body` gives if the condition holds, and else `otherwise`.
  Registers when(lanes::Lanes condition, const Registers& otherwise, llvm::function_ref<Registers()> body) const;
  void when(lanes::Lanes condition, llvm::function_ref<void()> body) const;
  void either(lanes::Lanes condition, llvm::function_ref<void()> yes, llvm::function_ref<void()> no) const;

  // Inline PTX, whose operands are numbered from the results on. With `before`, the results start as those values.
  Registers ptx(const std::string& text, mlir::ValueRange inputs = {}, mlir::TypeRange results = {},
                mlir::ValueRange before = {}) const;

  // The same value, of which ptxas can see that a whole warp shares it.
  lanes::Lanes uniform(lanes::Lanes x) const {
    return x.with(ptx("shfl.sync.idx.b32 $0, $1, 0, 31, -1;", x.value(), x.element())[0]);
  }

  TileLowering& lowering;
  lanes::Lanes thread;
  int threads;
  mlir::Value shared;
};

inline tile::MatrixOp matrix_of(mlir::Value operand) { return operand.getDefiningOp<tile::MatrixOp>(); }

// The steps of a dot through its summed axes: the last is cut into slices, and they run through those for each point of
// the others.
class DepthSteps {
 public:
  DepthSteps(const ThreadBlock& block, mlir::ValueRange depths, int slice);

  lanes::Lanes count() const;
  llvm::SmallVector<lanes::Lanes> first_point(lanes::Lanes step) const;

 private:
  llvm::SmallVector<lanes::Lanes> extents_;
  int slice_;
};

}  // namespace axle::lower
