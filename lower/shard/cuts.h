// Which tensors of a function are cut into the ranks' parts, and the ways between a part and the whole.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lower/passes/tensor_builder.h"

namespace axle::lower {

// The positions along a tensor's `axis` are [outer, the sharded axis, inner] in row-major order, as after a merge.
// A rank holds those whose middle is in its part.
struct Cut {
  std::string axis;
  Extent outer = 1;
  Extent inner = 1;

  bool operator==(const Cut&) const = default;
};

// Whether the op treats each position alike along every axis that it neither reduces nor works along.
bool has_cut_rule(mlir::Operation* op);
// Whether it moves, picks or regroups elements along this axis.
bool works_along(mlir::Operation* op, llvm::StringRef axis);

class Cuts {
 public:
  Cuts(mlir::MLIRContext* context, const Extent& whole) : builder_(context), whole_(whole) {}

  // Nothing if every rank holds all of x.
  std::optional<Cut> cut_of(mlir::Value x) const;
  // Notes that x is a part, and gives it that type.
  void set(mlir::Value x, const Cut& cut);

  // This rank's part of x, however x is held.
  mlir::Value part_of(mlir::Value x, const Cut& cut) { return part_of(x, cut, 0); }
  mlir::Value whole_of(mlir::Value x);
  // The part if x has the cut's axis, and otherwise the whole.
  mlir::Value fit(mlir::Value x, const Cut& cut) {
    return ir::type_of(x).find(cut.axis) != nullptr ? part_of(x, cut) : whole_of(x);
  }

  Extent whole_extent(const Cut& cut) const { return cut.outer * whole_ * cut.inner; }

 private:
  mlir::Value part_of(mlir::Value x, const Cut& cut, int depth);
  mlir::Value make_part(mlir::Value x, const Cut& cut, int depth);
  mlir::Value slice(mlir::Value x, const Cut& cut);
  mlir::Value gather(mlir::Value x, const Cut& cut);
  // What is made there serves every use of x.
  TensorBuilder after(mlir::Value x);

  mlir::OpBuilder builder_;
  Extent whole_;
  llvm::DenseMap<mlir::Value, Cut> cuts_;
  llvm::DenseMap<mlir::Value, std::vector<mlir::Value>> parts_;
  llvm::DenseMap<mlir::Value, mlir::Value> wholes_;
};

// The name that a rename's input or result, `to`, has for an axis of the other.
std::string renamed(const std::string& axis, mlir::Value from, mlir::Value to);

}  // namespace axle::lower
