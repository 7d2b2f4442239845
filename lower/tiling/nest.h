// What the strategies need to know of a nest: which values depend on which axes, and what loops that implies.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

#include <llvm/ADT/SetVector.h>

#include "lower/dialect/tile.h"

namespace axle::lower {

// Bit i stands for Nest::axes[i].
using AxisSet = std::uint64_t;

constexpr AxisSet axis_bit(int axis) { return AxisSet{1} << axis; }
constexpr bool has_axis(AxisSet set, int axis) { return (set & axis_bit(axis)) != 0; }
llvm::SmallVector<int> axes_in(AxisSet set);

// A tile.read or tile.write.
class Access {
 public:
  explicit Access(mlir::Operation* op) : op_(op) {}

  mlir::Operation* op() const { return op_; }
  mlir::Value buffer() const;
  mlir::OperandRange indices() const { return mutable_indices(); }
  Extent stride(std::size_t term) const;
  // The stride of an index that occurs exactly once.
  std::optional<Extent> stride_along(mlir::Value index) const;
  // Whether an axis is cut into panels: one index is its quotient by a constant, and the last the remainder.
  bool is_in_panels() const;
  // Whether data decides where it goes.
  bool is_indirect() const;
  // Whether data decides that for each element, and not only for each row.
  bool is_scattered() const { return is_indirect() && !indices().back().getDefiningOp<tile::AxisOp>(); }
  // Whether it writes what outlasts the call.
  bool is_update() const { return mlir::isa<tile::WriteOp>(op_) && buffer().getDefiningOp<tile::WeightOp>(); }
  void erase_index(mlir::Value index);
  // Gives each of the two terms of `sum` an index of its own.
  void split_index(mlir::Value sum, mlir::Value first, mlir::Value second);

 private:
  mlir::MutableOperandRange mutable_indices() const;

  mlir::Operation* op_;
};

// Ops that can share their loops: folds of which none needs another, or writes.
struct Sweep {
  AxisSet axes = 0;  // beyond those of the grid
  llvm::SmallVector<mlir::Operation*> ops;
};

class Nest {
 public:
  explicit Nest(tile::NestOp op);

  // The axes that an op's results, or a write's places, vary along.
  AxisSet axes_of(mlir::Operation* op) const { return varies_.lookup(op); }
  AxisSet axes_of(mlir::Value value) const { return axes_of(value.getDefiningOp()); }
  // How many folds must finish, one after another, before the value is known.
  int depth_of(mlir::Value value) const { return depths_.lookup(value.getDefiningOp()); }
  mlir::Value variable(int axis) const { return axes[axis]->getResult(0); }
  int number_of(tile::AxisOp axis) const { return static_cast<int>(llvm::find(axes, axis) - axes.begin()); }
  Extent extent(int axis) const { return tile::AxisOp(axes[axis]).getExtent(); }
  bool is_limited(int axis) const { return tile::AxisOp(axes[axis]).getLimit() != nullptr; }
  // The most values that the axis takes within one task's rows, and at least 1.
  std::int64_t length(int axis) const;
  // The first of the longest axes.
  int longest(AxisSet set) const;
  Extent points(AxisSet set) const;
  Extent bytes_of(const Access& access) const {
    return points(axes_of(access.op())) * size_of(tile::dtype_of(access.buffer()));
  }
  // Whether the access steps through adjacent elements along the axis.
  bool is_contiguous(const Access& access, int axis) const;
  // Whether steps along one axis come to where a step along another does, as in overlapping windows.
  bool overlaps(const Access& access) const;
  bool reads(mlir::Value buffer) const;
  // The ops that `roots` need on each step along `axes`, the roots included. It looks no further than `is_last`.
  llvm::SetVector<mlir::Operation*> cone_of(llvm::ArrayRef<mlir::Operation*> roots, AxisSet axes,
                                            llvm::function_ref<bool(mlir::Operation*)> is_last = nullptr) const;
  // The distinct sets of axes that run inside the grid.
  llvm::SmallVector<AxisSet> inner_loops() const;

  tile::NestOp op;
  llvm::SmallVector<tile::AxisOp> axes;
  // The axes that tasks can share out: every write has them and no fold reduces them.
  AxisSet grid = 0;
  // The axis that numbers the parts of a split reduction, if any.
  AxisSet parts = 0;
  // The axes of the grid that one task takes whole and in order.
  AxisSet serial = 0;
  tile::RunningSumOp running_sum;  // or null
  std::vector<Sweep> folds;        // in an order in which they can run
  std::vector<Sweep> nested;       // a dot that is summed anew at each step of the folds
  std::vector<Sweep> writes;
  std::vector<Access> accesses;

 private:
  void find_dependences();
  void find_sweeps();
  AxisSet reduced_by(tile::FoldOp fold) const;

  AxisSet reduced_ = 0;
  llvm::DenseMap<mlir::Operation*, AxisSet> varies_;
  llvm::DenseMap<mlir::Operation*, int> depths_;
};

// The axis of which an index is the quotient or remainder by a constant, or null.
mlir::Value paneled_axis(mlir::Value index);

// All of them, in the order in which they run.
llvm::SmallVector<tile::NestOp> nests_in(mlir::ModuleOp module);

}  // namespace axle::lower
