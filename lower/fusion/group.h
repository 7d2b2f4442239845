// The ops that one kernel computes, and the positions at which it computes them.
#pragma once

#include <bitset>
#include <cstdint>
#include <map>
#include <vector>

#include "lower/fusion/loop_space.h"

namespace axle::lower {

// A hash set of tensors in memory.
using Sources = std::bitset<1024>;

class Group : public LoopSpace {
 public:
  using LoopSpace::LoopSpace;

  // The elements of the operands that `op` reads for its element at `position`. A reduction reads along loops that it
  // shares with every other use of the same axis, so that equal reads are one read. Asking again changes no loop.
  llvm::SmallVector<Position> operand_positions(mlir::Operation* op, const Position& position);

  // The checks that it makes and the ops whose results it stores, the last first.
  std::vector<std::pair<mlir::Operation*, Position>> effects;
  // If the first effect is an op that has pieces, the one that the group stores; the position is then the piece's.
  // If it is a loop's yield, which of the operands.
  std::size_t piece = 0;
  // Whether it stores all the pieces instead, which have one type.
  bool has_all_pieces = false;
  // The ops that it computes; it reads the others from memory.
  llvm::DenseSet<mlir::Operation*> computed;
  int reductions = 0;
  // It then takes no further reduction but the dot of its scores, and all that it stores has exactly the loops `root`.
  bool has_dot = false;
  // The loops of its reductions, if one sweep along them serves all and may have a dot inside it.
  LoopSet sweep = 0;
  // The innermost strips or scan that it runs in, or null.
  mlir::Operation* loop = nullptr;
  // Those behind what it stores.
  Sources sources;
  // It only supplies the operands of its one effect, a serial op, so it takes no reduction and stores nothing else.
  bool feeds_serial_op = false;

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
// The innermost strips or scan, or null.
mlir::Operation* loop_around(mlir::Operation* op);
bool is_reduction(mlir::Operation* op);
bool is_dot(mlir::Operation* op);
// Whether each element of the result depends on others of it. Such an op is always stored, by nests of its own.
bool is_serial(mlir::Operation* op);

}  // namespace axle::lower
