// Creates ops of the axle dialect with their types inferred.
#pragma once

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/Builders.h>

#include "lower/dialect/axle.h"

namespace axle::lower {

class TensorBuilder {
 public:
  // Inserts before `op`, at its source line.
  TensorBuilder(mlir::OpBuilder& builder, mlir::Operation* op) : b_(builder), location_(op->getLoc()) {
    b_.setInsertionPoint(op);
  }

  ir::NamedType type(DType dtype, const std::vector<Dim>& dims) const {
    return ir::NamedType::get(b_.getContext(), {dtype, dims});
  }

  // The operands have the same axes.
  mlir::Value map(ScalarOp op, mlir::ValueRange operands) {
    const TensorType& last = ir::type_of(operands.back());
    const DType dtype = info_of(op).gives_bool ? DType::boolean : last.dtype;
    return ir::MapOp::create(b_, location_, type(dtype, last.dims), op, operands);
  }

  mlir::Value cast(mlir::Value x, DType dtype) {
    if (ir::type_of(x).dtype == dtype) return x;
    return ir::MapOp::create(b_, location_, type(dtype, ir::type_of(x).dims), ScalarOp::cast, x);
  }

  mlir::Value full_like(mlir::Value x, double value) {
    if (is_float(ir::type_of(x).dtype))
      return ir::FullOp::create(b_, location_, x.getType(), b_.getF64FloatAttr(value));
    return ir::FullOp::create(b_, location_, x.getType(), b_.getI64IntegerAttr(static_cast<std::int64_t>(value)));
  }

  mlir::Value compare(ScalarOp op, mlir::Value x, double value) { return map(op, {x, full_like(x, value)}); }

  mlir::Value extent(const Extent& extent) { return ir::ExtentOp::create(b_, location_, type(DType::i32, {}), extent); }

  mlir::Value broadcast_like(mlir::Value x, mlir::Value other) {
    return ir::BroadcastOp::create(b_, location_, type(ir::type_of(x).dtype, ir::type_of(other).dims), x);
  }

  mlir::Value reduce_all(Reduction reduction, mlir::Value x) {
    const auto axes =
        llvm::map_to_vector(ir::type_of(x).dims, [](const Dim& dim) { return llvm::StringRef(dim.name); });
    return ir::ReduceOp::create(b_, location_, type(ir::type_of(x).dtype, {}), reduction, x, b_.getStrArrayAttr(axes));
  }

 private:
  mlir::OpBuilder& b_;
  mlir::Location location_;
};

// The op that defines `value` if it is a map of this kind.
inline ir::MapOp match_map(mlir::Value value, ScalarOp kind) {
  auto map = value.getDefiningOp<ir::MapOp>();
  return map && map.getKind() == kind ? map : nullptr;
}

inline mlir::Value without_broadcast(mlir::Value value) {
  auto broadcast = value.getDefiningOp<ir::BroadcastOp>();
  return broadcast ? broadcast.getInput() : value;
}

inline bool is_full_of(mlir::Value value, double number) {
  auto full = value.getDefiningOp<ir::FullOp>();
  const auto real = full ? mlir::dyn_cast<mlir::FloatAttr>(full.getValue()) : nullptr;
  return real && real.getValueAsDouble() == number;
}

// Whether a few maps at most lie between a dot and the value.
inline bool is_function_of_dot(mlir::Value value) {
  constexpr std::size_t search_limit = 48;
  llvm::SetVector<mlir::Operation*> reached;
  reached.insert(value.getDefiningOp());
  for (std::size_t i = 0; i < std::min(reached.size(), search_limit); ++i) {
    if (mlir::isa<ir::DotOp>(reached[i])) return true;
    if (!mlir::isa<ir::MapOp>(reached[i])) continue;
    for (const mlir::Value operand : reached[i]->getOperands()) reached.insert(operand.getDefiningOp());
  }
  return false;
}

}  // namespace axle::lower
