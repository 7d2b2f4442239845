// What computing each op again would take, which the fusion plan weighs against storing it.
#pragma once

#include "lower/fusion/group.h"

namespace axle::lower {

// What lies between an op and memory.
struct Cone {
  bool may_reduce(llvm::StringRef axis) const;

  // For each element, in additions.
  double cost = 0;
  Sources sources = {};
  // A hash set of the axes of the nearest reductions that give a value for each of the op's elements.
  std::uint64_t reduced_axes = 0;
  // The last dot that only maps lie between.
  mlir::Operation* dot = nullptr;
  // Whether each element comes from another one of a weight or a cache.
  bool reads_weight = false;
  // Whether it uses statistics of rows, as a norm does.
  bool is_normalised = false;
};

class Cones {
 public:
  explicit Cones(ir::FuncOp function);

  Cone of(mlir::Operation* op) const { return cones_.lookup(op); }

 private:
  Sources new_source() { return Sources().set(leaves_++ % Sources().size()); }
  Cone find(mlir::Operation* op);

  llvm::DenseMap<mlir::Operation*, Cone> cones_;
  std::size_t leaves_ = 0;
};

}  // namespace axle::lower
