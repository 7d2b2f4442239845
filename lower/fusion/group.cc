#include "lower/fusion/group.h"

#include "lower/passes/passes.h"

namespace axle::lower {

llvm::SmallVector<Position> Group::operand_positions(mlir::Operation* op, const Position& position) {
  const auto [entry, is_new] = operand_positions_.try_emplace({op, position});
  if (is_new && op->getNumOperands() > 0) entry->second = find_operand_positions(op, position);
  return entry->second;
}

llvm::SmallVector<Position> Group::find_operand_positions(mlir::Operation* op, const Position& position) {
  const TensorType& result = ir::type_of(op->getResult(0));
  const TensorType& input = ir::type_of(op->getOperand(0));
  // The result's axes, and then those of the first operand as they are found.
  llvm::SmallDenseMap<llvm::StringRef, int> at;
  for (const auto [dim, index] : llvm::zip(result.dims, position)) at[dim.name] = index;
  const auto along = [&](const std::vector<Dim>& dims) {
    return llvm::map_to_vector<4>(dims, [&](const Dim& dim) { return at.at(dim.name); });
  };

  if (mlir::isa<ir::GatherOp, ir::SliceOp>(op)) {
    const Dim& axis = *input.find(op->getAttrOfType<mlir::StringAttr>("axis").getValue());
    const mlir::Value start = op->getOperand(1);
    const Position start_position = along(ir::type_of(start).dims);
    const bool is_slice = mlir::isa<ir::SliceOp>(op);
    const Extent length = is_slice ? result.find(axis.name)->extent : 1;
    at[axis.name] = displaced(is_slice ? at.at(axis.name) : zero_index, length, start, start_position, axis);
    return {along(input.dims), start_position};
  }
  if (auto split = mlir::dyn_cast<ir::SplitOp>(op)) {
    const std::vector<Dim> parts = ir::dims_named(result, split.getParts());
    at[split.getAxis()] = add_index(row_major(along(parts), parts), *input.find(split.getAxis()));
  } else if (auto window = mlir::dyn_cast<ir::WindowOp>(op)) {
    Index index;
    add_multiple(index, indices[at.at(window.getAxis())], window.slide().stride);
    add_multiple(index, indices[at.at(window.getTap())], window.slide().dilation);
    if (window.slide().stride > 1 || result.find(window.getTap())->extent != 1) at[window.getAxis()] = add_index(index);
  } else if (auto merge = mlir::dyn_cast<ir::MergeOp>(op)) {
    const Position parts = take_apart(at.at(merge.getAxis()), ir::dims_named(input, merge.getParts()));
    for (const auto [name, index] : llvm::zip(ir::names_in(merge.getParts()), parts)) at[name] = index;
  } else {
    LoopSet taken = loops_of(position) | rows.value_or(0);
    for (const Dim& dim : input.dims) {
      if (result.find(dim.name) != nullptr) continue;
      const int index = is_reduction(op) ? loop_index(dim, taken) : at.at(ir::dims_not_in(result, input)[0].name);
      // The loop now stands for the axis under its old name too.
      if (indices[index].is_whole && !llvm::is_contained(indices[index].axes, dim)) indices[index].axes.push_back(dim);
      at[dim.name] = index;
      taken |= loops_of(indices[index]);
    }
  }
  return llvm::map_to_vector(op->getOperands(), [&](mlir::Value operand) { return along(ir::type_of(operand).dims); });
}

// A constant that needs a check stays a variable, so that the access is seen to rely on the check.
int Group::displaced(int along, const Extent& length, mlir::Value start, const Position& position, const Dim& axis) {
  Index index = {indices[along].terms, indices[along].offset};
  if (const std::optional<std::int64_t> constant = constant_in_range(start, length, axis.extent)) {
    index.offset = index.offset + *constant;
  } else if (auto extent = start.getDefiningOp<ir::ExtentOp>();
             extent && mlir::isa<ir::StripsOp>(extent->getParentOp())) {
    index.offset = index.offset + extent.getExtent();
  } else if (ir::ScanOp scan = ir::scan_of_position(start); scan && length == 1 && scan.getExtent() == axis.extent) {
    index.offset = index.offset + ir::step_position(scan);
  } else {
    index.terms.insert(index.terms.begin(), {add_variable(Variable::Element{start, position}, loops_of(position)), 1});
  }
  return add_index(index);
}

bool is_view(mlir::Operation* op) { return mlir::isa<ir::RenameOp, ir::OrderOp, ir::BroadcastOp>(op); }

bool is_reindexing(mlir::Operation* op) {
  return mlir::isa<ir::GatherOp, ir::SliceOp, ir::SplitOp, ir::MergeOp, ir::WindowOp>(op);
}

mlir::Operation* loop_around(mlir::Operation* op) {
  return mlir::isa<ir::FuncOp>(op->getParentOp()) ? nullptr : op->getParentOp();
}

bool is_serial(mlir::Operation* op) { return mlir::isa<ir::ScatterOp, ir::CumsumOp, ir::TopKOp>(op); }

bool is_reduction(mlir::Operation* op) { return mlir::isa<ir::ReduceOp, ir::ExpSumOp>(op) || is_dot(op); }

bool is_dot(mlir::Operation* op) { return mlir::isa<ir::DotOp, ir::WordDotOp, ir::ExpDotOp>(op); }

}  // namespace axle::lower
