#include "lower/dialect/tile_builder.h"

#include <axle/abi.h>

namespace axle::tile {
namespace {

using mlir::Value;

Value fold_index(Builder& b, ScalarOp op, Value x, Value y) {
  const std::optional<std::int64_t> left = known_integer(x);
  const std::optional<std::int64_t> right = known_integer(y);
  if (((op == ScalarOp::add || op == ScalarOp::subtract) && right == 0) ||
      ((op == ScalarOp::multiply || op == ScalarOp::divide) && right == 1)) {
    return x;
  }
  if (op == ScalarOp::add && left == 0) return y;
  // Larger numbers might overflow.
  if (!left || !right || dtype_of(x) != DType::i64 || !llvm::isInt<32>(*left) || !llvm::isInt<32>(*right)) return {};
  switch (op) {
    case ScalarOp::add:
      return b.integer(*left + *right);
    case ScalarOp::subtract:
      return b.integer(*left - *right);
    case ScalarOp::multiply:
      return b.integer(*left * *right);
    case ScalarOp::divide:
      return *right > 0 ? b.integer(*left / *right) : Value();
    case ScalarOp::minimum:
      return b.integer(std::min(*left, *right));
    default:
      return {};
  }
}

// Leaves out the indices that are known to be zero.
std::pair<llvm::SmallVector<Value>, mlir::ArrayAttr> row_major(Builder& b, mlir::ValueRange indices,
                                                               llvm::ArrayRef<Extent> extents) {
  llvm::SmallVector<Value> kept;
  llvm::SmallVector<mlir::Attribute> strides;
  Extent stride = 1;
  for (std::size_t i = indices.size(); i-- > 0; stride = stride * extents[i]) {
    if (known_integer(indices[i]) == 0) continue;
    kept.insert(kept.begin(), indices[i]);
    strides.insert(strides.begin(), ir::ExtentAttr::get(b.getContext(), stride));
  }
  return {kept, b.getArrayAttr(strides)};
}

}  // namespace

Value Builder::integer(std::int64_t value, DType dtype) {
  const mlir::Type type = scalar_type(context, dtype);
  const llvm::APInt bits = llvm::APInt(64, value).trunc(type.getIntOrFloatBitWidth());
  return ConstantOp::create(*this, type, mlir::IntegerAttr::get(type, bits));
}

Value Builder::real(double value, DType dtype) {
  const mlir::Type type = scalar_type(context, dtype);
  return ConstantOp::create(*this, type, getFloatAttr(type, value));
}

Value Builder::extent(const Extent& extent) {
  return extent.is_static() ? integer(extent.constant()) : ExtentOp::create(*this, getI64Type(), extent);
}

Value Builder::map(ScalarOp op, mlir::ValueRange operands, bool loose) {
  if (const Value folded = operands.size() == 2 ? fold_index(*this, op, operands[0], operands[1]) : Value())
    return folded;
  Dims dims;
  for (const Value operand : operands) llvm::append_range(dims, dims_of(operand));
  const DType dtype = info_of(op).gives_bool ? DType::boolean : dtype_of(operands.back());
  return MapOp::create(*this, value_type(context, dtype, dims), op, operands, loose);
}

Value Builder::cast(Value x, DType dtype) {
  if (dtype_of(x) == dtype) return x;
  auto widened = x.getDefiningOp<MapOp>();
  if (widened && widened.getKind() == ScalarOp::cast && is_narrow_float(dtype) && dtype_of(x) == DType::f32 &&
      dtype_of(widened.getInputs()[0]) == dtype) {
    return widened.getInputs()[0];
  }
  return MapOp::create(*this, value_type(context, dtype, Dims(dims_of(x))), ScalarOp::cast, x, /*loose=*/false);
}

Value Builder::both(Value a, Value b) {
  if (a && b) return map(ScalarOp::logical_and, {a, b});
  return a ? a : b;
}

Value Builder::where(Value mask, Value x, Value otherwise) {
  return mask ? map(ScalarOp::where, {mask, x, otherwise}) : x;
}

Value Builder::multiply_add(Value a, Value b, Value sum, bool words) {
  return MultiplyAddOp::create(*this, sum.getType(), a, b, sum, words);
}

Value Builder::iota(const TileDim& dim, DType dtype) {
  return IotaOp::create(*this, value_type(context, dtype, {dim}));
}

Value Builder::spread(Value x, llvm::ArrayRef<TileDim> dims) {
  Dims all(dims);
  llvm::append_range(all, dims_of(x));
  const mlir::Type type = value_type(context, dtype_of(x), all);
  return type == x.getType() ? x : SpreadOp::create(*this, type, x);
}

Value Builder::reduce(ScalarOp op, Value x, llvm::ArrayRef<TileDim> dims, bool loose) {
  if (dims.empty()) return x;
  x = spread(x, dims);
  Dims kept(dims_of(x));
  llvm::erase_if(kept, [&](const TileDim& dim) { return llvm::is_contained(dims, dim); });
  return ReduceOp::create(*this, value_type(context, dtype_of(x), kept), op, x, loose);
}

Value Builder::temporary(DType dtype, const Extent& elements) {
  return TemporaryOp::create(*this, BufferType::get(context, scalar_type(context, dtype)), elements, ir::ExtentAttr());
}

void Builder::add_panels(Value index, const Extent& extent, std::size_t place, llvm::SmallVectorImpl<Value>& indices,
                         llvm::SmallVectorImpl<Extent>& extents) {
  indices.insert(indices.begin() + place, map(ScalarOp::divide, {index, integer(AXLE_PANEL)}));
  extents.insert(extents.begin() + place, Extent::ceil_div(extent, AXLE_PANEL));
  indices.push_back(map(ScalarOp::remainder, {index, integer(AXLE_PANEL)}));
  extents.push_back(AXLE_PANEL);
}

Value Builder::read(Value buffer, mlir::ValueRange indices, llvm::ArrayRef<Extent> extents) {
  const auto [kept, strides] = row_major(*this, indices, extents);
  return ReadOp::create(*this, scalar_type(context, dtype_of(buffer)), buffer, kept, strides);
}

void Builder::write(Value value, Value buffer, mlir::ValueRange indices, llvm::ArrayRef<Extent> extents,
                    Value condition) {
  const auto [kept, strides] = row_major(*this, indices, extents);
  WriteOp::create(*this, value, buffer, kept, strides, condition);
}

std::optional<std::int64_t> known_integer(Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  const auto integer = constant ? mlir::dyn_cast<mlir::IntegerAttr>(constant.getValue()) : nullptr;
  return integer ? std::optional(integer.getValue().getSExtValue()) : std::nullopt;
}

Value before_cast(Value value) {
  auto cast = value.getDefiningOp<MapOp>();
  return cast && cast.getKind() == ScalarOp::cast ? cast.getInputs()[0] : value;
}

std::int64_t cost_of(ScalarOp op, DType dtype) {
  const std::int64_t width = dtype == DType::f64 ? 3 : 1;
  switch (op) {
    case ScalarOp::philox:
      return 128;
    case ScalarOp::pow:
    case ScalarOp::remainder:
    case ScalarOp::sin:
    case ScalarOp::cos:
      return 64 * width;
    case ScalarOp::log:
    case ScalarOp::log1p:
    case ScalarOp::tanh:
    case ScalarOp::erf:
      return 20 * width;
    case ScalarOp::divide:
    case ScalarOp::sqrt:
    case ScalarOp::rsqrt:
    case ScalarOp::exp:
      return 10 * width;
    default:
      return 1;
  }
}

}  // namespace axle::tile
