// The ops that one kernel computes, and the positions at which it computes them.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "lower/fusion/loop_space.h"

namespace axle::lower {

class Group : public LoopSpace {
 public:
  using LoopSpace::LoopSpace;

  // The elements of the operands that `op` reads for its element at `position`. A reduction reads along loops that it
  // shares with every other use of the same axis, so that equal reads are one read. Asking again changes no loop.
  llvm::SmallVector<Position> operand_positions(mlir::Operation* op, const Position& position);

  // The checks that it makes and the ops whose results it stores, the last first.
  std::vector<std::pair<mlir::Operation*, Position>> effects;
  // The ops that it computes; it reads the others from memory.
  llvm::DenseSet<mlir::Operation*> computed;
  int reductions = 0;
  // A dot is then its only reduction, and that and everything that it stores have exactly the loops `root`.
  bool has_dot = false;
  // A hash set of the large tensors behind what it stores.
  std::uint64_t sources = 0;

 private:
  llvm::SmallVector<Position> find_operand_positions(mlir::Operation* op, const Position& position);
  // Along `axis`: the index `along`, which stays below `length`, counted from the element of `start` at `position`.
  int displaced(int along, const Extent& length, mlir::Value start, const Position& position, const Dim& axis);

  std::map<std::pair<mlir::Operation*, Position>, llvm::SmallVector<Position>> operand_positions_;
};

// Whether it only names its operand's axes anew or repeats it.
bool is_view(mlir::Operation* op);
// Whether it gives elements of its first operand, at positions that take arithmetic.
bool is_reindexing(mlir::Operation* op);
bool is_reduction(mlir::Operation* op);

}  // namespace axle::lower
