// The ops that one kernel computes, and the loop variables at which it computes them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lower/dialect/axle.h"

namespace axle::lower {

// Bit i stands for loop i.
using LoopSet = std::uint64_t;

// One element of a tensor: for each of its axes, an entry of Group::indices.
using Position = llvm::SmallVector<int, 4>;

// Where along one axis: at a loop variable, at an element of an integer tensor, or else at zero.
struct Index {
  int loop = -1;
  mlir::Value ids;
  Position position;
  LoopSet loops = 0;  // all that it depends on
};

struct Group {
  // A group with a loop for each axis that is longer than 1.
  explicit Group(const std::vector<Dim>& dims);

  LoopSet loops_of(const Position& position) const;
  // The position that visits each element of these axes once, if the group has loops like them.
  std::optional<Position> covering(const std::vector<Dim>& dims) const;
  // Whether the position visits each element once as its loops run.
  bool is_plain(const Position& position) const;
  // The product of the loops' bounds.
  double points(LoopSet set) const;

  // The elements of the operands that `op` reads for its element at `position`. A reduction reads along loops that it
  // shares with every other use of the same axis, so that equal reads are one read.
  llvm::SmallVector<Position> operand_positions(mlir::Operation* op, const Position& position);

  std::vector<Dim> loops;
  std::vector<Index> indices = {Index{}};
  // The loops of the tensor that the group was started for.
  LoopSet root = 0;
  // The loops likely to end up innermost.
  LoopSet innermost = 0;
  // The loops around all the group's reductions. Everything that it stores has these loops.
  std::optional<LoopSet> rows;

  // The checks that it makes and the ops whose results it stores, the last first.
  std::vector<std::pair<mlir::Operation*, Position>> effects;
  // The ops that it computes; it reads the others from memory.
  llvm::DenseSet<mlir::Operation*> computed;
  int reductions = 0;
  // It then takes no further reduction but the dot of its scores, and all that it stores has exactly the loops `root`.
  bool has_dot = false;
  // The loops of its reductions, if one sweep along them serves all and may have a dot inside it.
  LoopSet sweep = 0;
  // A hash set of the large tensors behind what it stores.
  std::uint64_t sources = 0;
  // It only supplies the operands of its one effect, a serial op, so it takes no reduction and stores nothing else.
  bool feeds_serial_op = false;

 private:
  std::optional<int> find_loop(const Dim& dim, LoopSet taken) const;
  int loop_index(const Dim& dim, LoopSet taken);
  int element_index(mlir::Value ids, const Position& position);
};

bool is_view(mlir::Operation* op);
bool is_reduction(mlir::Operation* op);
bool is_dot(mlir::Operation* op);
// Whether each element of the result depends on others of it. Such an op is always stored, by nests of its own.
bool is_serial(mlir::Operation* op);

}  // namespace axle::lower
