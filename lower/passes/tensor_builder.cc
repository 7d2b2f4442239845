#include "lower/passes/tensor_builder.h"

#include <axle/infer.h>
#include <llvm/ADT/SetVector.h>

namespace axle::lower {
namespace {

using mlir::Value;

template <class Attribute>
Attribute number_everywhere(Value value) {
  auto full = mlir::dyn_cast<ir::FullOp>(behind_views(value));
  return full ? mlir::dyn_cast<Attribute>(full.getValue()) : nullptr;
}

// Follows a view that changes at most one name. Gives whether that is among the axes.
bool rename_axes(std::vector<Dim>& axes, Value from, Value to) {
  for (const Dim& old : ir::dims_not_in(ir::type_of(from), ir::type_of(to))) {
    const auto found = std::ranges::find(axes, old.name, &Dim::name);
    if (found == axes.end()) return false;
    found->name = ir::dims_not_in(ir::type_of(to), ir::type_of(from)).front().name;
    return true;
  }
  return false;
}

ir::WindowOp window_behind(Value value) {
  mlir::Operation* op = behind_views(value);
  while (op->getNumResults() == 1 && match_map(op->getResult(0), ScalarOp::cast)) op = behind_views(op->getOperand(0));
  return mlir::dyn_cast<ir::WindowOp>(op);
}

}  // namespace

mlir::ArrayAttr TensorBuilder::names_of(const std::vector<Dim>& dims) const {
  return b_.getStrArrayAttr(llvm::map_to_vector(dims, [](const Dim& dim) { return llvm::StringRef(dim.name); }));
}

Value TensorBuilder::map(ScalarOp op, mlir::ValueRange operands) {
  const TensorType& last = ir::type_of(operands.back());
  return create<ir::MapOp>(type(info_of(op).gives_bool ? DType::boolean : last.dtype, last.dims), op, operands);
}

Value TensorBuilder::cast(Value x, DType dtype) {
  if (ir::type_of(x).dtype == dtype) return x;
  return create<ir::MapOp>(type(dtype, ir::type_of(x).dims), ScalarOp::cast, x);
}

mlir::Attribute TensorBuilder::number(DType dtype, double value) const {
  if (is_float(dtype)) return b_.getF64FloatAttr(value);
  return b_.getI64IntegerAttr(static_cast<std::int64_t>(value));
}

Value TensorBuilder::full(DType dtype, const std::vector<Dim>& dims, double value) {
  return create<ir::FullOp>(type(dtype, dims), number(dtype, value));
}

Value TensorBuilder::broadcast(Value x, const std::vector<Dim>& dims) {
  return create<ir::BroadcastOp>(type(ir::type_of(x).dtype, dims), x);
}

Value TensorBuilder::gather(Value table, Value ids, llvm::StringRef axis) {
  const auto result = std::get<TensorType>(infer_gather(ir::type_of(table), ir::type_of(ids), axis));
  return create<ir::GatherOp>(type(result.dtype, result.dims), table, ids, axis);
}

Value TensorBuilder::rename_like(Value x, Value view) {
  llvm::SmallVector<mlir::Operation*> steps;
  for (mlir::Operation* op = view.getDefiningOp(); op->getNumOperands() > 0; op = op->getOperand(0).getDefiningOp())
    steps.push_back(op);
  for (mlir::Operation* op : llvm::reverse(steps)) {
    TensorType result = ir::type_of(x);
    if (rename_axes(result.dims, op->getOperand(0), op->getResult(0)))
      x = create<ir::RenameOp>(type(result.dtype, result.dims), x);
  }
  return x;
}

Value TensorBuilder::reduce_to(Reduction reduction, Value x, const std::vector<Dim>& kept) {
  const TensorType result = {ir::type_of(x).dtype, kept};
  return create<ir::ReduceOp>(type(result.dtype, kept), reduction, x,
                              names_of(ir::dims_not_in(ir::type_of(x), result)));
}

ir::MapOp match_map(Value value, ScalarOp kind) {
  auto map = value.getDefiningOp<ir::MapOp>();
  return map && map.getKind() == kind ? map : nullptr;
}

Value without_broadcast(Value value) {
  auto broadcast = value.getDefiningOp<ir::BroadcastOp>();
  return broadcast ? broadcast.getInput() : value;
}

mlir::Operation* behind_views(Value value) {
  mlir::Operation* op = value.getDefiningOp();
  while (mlir::isa<ir::RenameOp, ir::OrderOp, ir::BroadcastOp, ir::SplitOp, ir::MergeOp>(op))
    op = op->getOperand(0).getDefiningOp();
  return op;
}

bool is_windowed(Value value) { return window_behind(value) != nullptr; }

bool has_overlapping_windows(Value value) {
  for (ir::WindowOp op = window_behind(value); op; op = window_behind(op.getInput())) {
    if (op.slide().span(ir::dim_named(ir::type_of(op), op.getTap()).size()) > op.slide().stride) return true;
  }
  return false;
}

ir::ParamOp param_behind(Value value, std::vector<Dim>& axes) {
  for (mlir::Operation* op = value.getDefiningOp(); op->getNumOperands() == 1; op = value.getDefiningOp()) {
    const bool is_float_cast = match_map(value, ScalarOp::cast) && is_float(ir::type_of(value).dtype);
    if (!mlir::isa<ir::RenameOp, ir::OrderOp>(op) && !is_float_cast) return nullptr;
    rename_axes(axes, value, op->getOperand(0));
    value = op->getOperand(0);
  }
  return value.getDefiningOp<ir::ParamOp>();
}

std::optional<double> real_everywhere(Value value) {
  const auto real = number_everywhere<mlir::FloatAttr>(value);
  return real ? std::optional(real.getValueAsDouble()) : std::nullopt;
}

std::optional<std::int64_t> integer_everywhere(Value value) {
  const auto integer = number_everywhere<mlir::IntegerAttr>(value);
  return integer ? std::optional(integer.getInt()) : std::nullopt;
}

bool has_batch_axes(ir::DotOp dot) {
  return llvm::any_of(ir::type_of(dot).dims, [&](const Dim& dim) {
    return ir::type_of(dot.getLeft()).find(dim.name) != nullptr &&
           ir::type_of(dot.getRight()).find(dim.name) != nullptr;
  });
}

ir::DotOp dot_behind(Value value) {
  constexpr std::size_t search_limit = 48;
  llvm::SetVector<mlir::Operation*> reached;
  reached.insert(value.getDefiningOp());
  for (std::size_t i = 0; i < std::min(reached.size(), search_limit); ++i) {
    if (auto dot = mlir::dyn_cast<ir::DotOp>(reached[i])) return dot;
    if (!mlir::isa<ir::MapOp>(reached[i])) continue;
    for (const Value operand : reached[i]->getOperands()) {
      if (operand.getDefiningOp()->getBlock() == reached[i]->getBlock()) reached.insert(operand.getDefiningOp());
    }
  }
  return nullptr;
}

}  // namespace axle::lower
