// Creates and matches ops of the axle dialect, with their types inferred.
#pragma once

#include <optional>

#include <mlir/IR/Builders.h>

#include "lower/dialect/axle.h"

namespace axle::lower {

class TensorBuilder {
 public:
  // Inserts before `op`, by default at its source line.
  TensorBuilder(mlir::OpBuilder& builder, mlir::Operation* op, std::optional<mlir::Location> location = std::nullopt)
      : b_(builder), location_(location.value_or(op->getLoc())) {
    b_.setInsertionPoint(op);
  }

  ir::NamedType type(DType dtype, const std::vector<Dim>& dims) const {
    return ir::NamedType::get(b_.getContext(), {dtype, dims});
  }
  mlir::ArrayAttr names_of(const std::vector<Dim>& dims) const;

  template <class Op, class... Arguments>
  Op create_op(Arguments&&... arguments) {
    return Op::create(b_, location_, std::forward<Arguments>(arguments)...);
  }
  template <class Op, class... Arguments>
  mlir::Value create(Arguments&&... arguments) {
    return create_op<Op>(std::forward<Arguments>(arguments)...);
  }
  mlir::Operation* clone(mlir::Operation* op) { return b_.clone(*op); }

  // The operands have the same axes, and the result has the order of the last.
  mlir::Value map(ScalarOp op, mlir::ValueRange operands);
  mlir::Value cast(mlir::Value x, DType dtype);
  mlir::Value compare(ScalarOp op, mlir::Value x, double value) { return map(op, {x, full_like(x, value)}); }

  // As axle.full holds it.
  mlir::Attribute number(DType dtype, double value) const;
  mlir::Value full(DType dtype, const std::vector<Dim>& dims, double value);
  mlir::Value full_like(mlir::Value x, double value) { return full(ir::type_of(x).dtype, ir::type_of(x).dims, value); }
  mlir::Value extent(const Extent& extent) { return create<ir::ExtentOp>(type(DType::i32, {}), extent); }
  mlir::Value iota(const Dim& dim) { return create<ir::IotaOp>(type(DType::i32, {dim})); }

  // `dims` are all those of the result.
  mlir::Value broadcast(mlir::Value x, const std::vector<Dim>& dims);
  mlir::Value broadcast_like(mlir::Value x, mlir::Value other) { return broadcast(x, ir::type_of(other).dims); }
  mlir::Value gather(mlir::Value table, mlir::Value ids, llvm::StringRef axis);
  // x, whose axes are among those of the param behind `view`, under the names that the view has for them.
  mlir::Value rename_like(mlir::Value x, mlir::Value view);

  // Over the axes that `kept` lacks.
  mlir::Value reduce_to(Reduction reduction, mlir::Value x, const std::vector<Dim>& kept);
  mlir::Value reduce_all(Reduction reduction, mlir::Value x) { return reduce_to(reduction, x, {}); }
  mlir::Value sum_to(mlir::Value x, mlir::Value like) { return reduce_to(Reduction::sum, x, ir::type_of(like).dims); }

 private:
  mlir::OpBuilder& b_;
  mlir::Location location_;
};

// The op that defines `value` if it is a map of this kind.
ir::MapOp match_map(mlir::Value value, ScalarOp kind);

mlir::Value without_broadcast(mlir::Value value);
// The op that gives the elements of `value`, which views only move or repeat.
mlir::Operation* behind_views(mlir::Value value);

// Whether the value is a window, but for views and casts.
bool is_windowed(mlir::Value value);
// Whether it is, and holds some element of what it slides over more than once.
bool has_overlapping_windows(mlir::Value value);

// The param that the value is but for names, order and type, or null. `axes` of the value get the param's names.
ir::ParamOp param_behind(mlir::Value value, std::vector<Dim>& axes);

// The number that all elements are, if that is known.
std::optional<double> real_everywhere(mlir::Value value);
std::optional<std::int64_t> integer_everywhere(mlir::Value value);
inline bool is_full_of(mlir::Value value, double number) { return real_everywhere(value) == number; }

// Whether both operands have one of the result's axes, as in attention.
bool has_batch_axes(ir::DotOp dot);

// The nearest dot, if a few maps at most lie between one and the value in its block.
ir::DotOp dot_behind(mlir::Value value);

}  // namespace axle::lower
