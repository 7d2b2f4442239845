// The loops of one kernel, and positions in tensors as sums of their variables.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "lower/dialect/axle.h"

namespace axle::lower {

// Bit i stands for loop i.
using LoopSet = std::uint64_t;

// One element of a tensor: for each of its axes, an entry of LoopSpace::indices.
using Position = llvm::SmallVector<int, 4>;

struct Variable {
  struct Loop {
    int number;
    bool operator==(const Loop&) const = default;
  };
  // Of an integer tensor.
  struct Element {
    mlir::Value ids;
    Position position;
    bool operator==(const Element&) const = default;
  };
  // The quotient or the remainder of an index.
  struct Digit {
    ScalarOp op;
    int index;
    Extent divisor;
    bool operator==(const Digit&) const = default;
  };
  using Kind = std::variant<Loop, Element, Digit>;

  Kind kind;
  LoopSet loops;  // all that it depends on
};

// Where along one axis: the offset, plus variables times strides.
struct Index {
  struct Term {
    int variable;
    Extent stride;
    bool operator==(const Term&) const = default;
  };

  std::vector<Term> terms = {};
  Extent offset = 0;
  // Whether it visits each element of its axis once as its loops run.
  bool is_whole = false;
  // If so, the axes that it has been used for.
  std::vector<Dim> axes = {};
};

void add_multiple(Index& sum, const Index& part, const Extent& factor);
bool is_multiple_of(const Index& index, std::int64_t n);

class LoopSpace {
 public:
  // With a loop for each axis that is longer than 1.
  explicit LoopSpace(const std::vector<Dim>& dims);

  LoopSet loops_of(const Index& index) const;
  LoopSet loops_of(const Position& position) const;
  // The position that visits each element of these axes once, if there are loops like them.
  std::optional<Position> covering(const std::vector<Dim>& dims) const;
  // Whether the position visits each element once as its loops run.
  bool is_plain(const Position& position) const;
  // The product of the loops' bounds.
  double points(LoopSet set) const;
  // The variable of the index's last term, if that is a loop with stride 1 which either starts at a multiple of
  // `width` or stays between two.
  std::optional<int> run_within(Index index, std::int64_t width) const;
  // How many elements precede the position if the axes are row-major.
  Index row_major(const Position& position, const std::vector<Dim>& dims) const;

  std::vector<Dim> loops;
  std::vector<Variable> variables;
  std::vector<Index> indices = {Index{.is_whole = true}};
  // The loops of the tensor that the space was made for.
  LoopSet root = 0;
  // The loops likely to end up innermost.
  LoopSet innermost = 0;
  // The loops around all reductions. Everything that is stored has these loops.
  std::optional<LoopSet> rows;
  // Whether each axis of the root must stay one loop.
  bool keeps_loops = false;

  static constexpr int zero_index = 0;

 protected:
  // A whole index that has none of the loops `taken`, and is one that the same axis already has if possible.
  int loop_index(const Dim& dim, LoopSet taken);
  int add_variable(const Variable::Kind& kind, LoopSet depends_on);
  // Equal indices have one number.
  int add_index(Index index, const std::optional<Dim>& axis = std::nullopt);
  // The position along `parts` of an index along the axis that they make up. It splits loops where that spares a
  // division, so that the axis of a merge, say, is run as one loop for each part.
  Position take_apart(int index, const std::vector<Dim>& parts);

 private:
  std::optional<int> find_loop(const Dim& dim, LoopSet taken) const;
  int add_loop(const Dim& dim);
  void split_loop(int variable, const Extent& outer, const Dim& inner);
  // The quotient and the remainder, if each term can go to one of them.
  std::optional<std::pair<Index, Index>> divide_terms(int dividend, const Dim& divisor);
  bool rejoin_digits(Index& index) const;
};

}  // namespace axle::lower
