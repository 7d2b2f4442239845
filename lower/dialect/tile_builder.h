// Creates ops of the tile dialect with their types inferred, folding index arithmetic on constants.
#pragma once

#include <mlir/IR/Builders.h>

#include "lower/dialect/tile.h"

namespace axle::tile {

class Builder : public mlir::ImplicitLocOpBuilder {
 public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  virtual ~Builder() = default;  // NOLINT(bugprone-derived-method-shadowing-base-method): MLIR has a Builder too

  mlir::Value integer(std::int64_t value, DType dtype = DType::i64);
  mlir::Value real(double value, DType dtype);
  mlir::Value zero(DType dtype) { return is_float(dtype) ? real(0, dtype) : integer(0, dtype); }
  virtual mlir::Value extent(const Extent& extent);

  mlir::Value map(ScalarOp op, mlir::ValueRange operands, bool loose = false);
  mlir::Value cast(mlir::Value x, DType dtype);
  mlir::Value add(mlir::Value a, mlir::Value b) { return map(ScalarOp::add, {a, b}); }
  mlir::Value subtract(mlir::Value a, mlir::Value b) { return map(ScalarOp::subtract, {a, b}); }
  mlir::Value multiply(mlir::Value a, mlir::Value b) { return map(ScalarOp::multiply, {a, b}); }
  mlir::Value minimum(mlir::Value a, mlir::Value b) { return map(ScalarOp::minimum, {a, b}); }
  // In these two, a null mask is true everywhere.
  mlir::Value both(mlir::Value a, mlir::Value b);
  mlir::Value where(mlir::Value mask, mlir::Value x, mlir::Value otherwise);

  // `sum` plus the products, added up over the unrolled dims that `sum` lacks.
  mlir::Value multiply_add(mlir::Value a, mlir::Value b, mlir::Value sum, bool words = false);

  mlir::Value iota(const TileDim& dim, DType dtype);
  // x with these dims too.
  mlir::Value spread(mlir::Value x, llvm::ArrayRef<TileDim> dims);
  // x without these dims; it counts as repeated along those that it lacks.
  mlir::Value reduce(ScalarOp op, mlir::Value x, llvm::ArrayRef<TileDim> dims, bool loose = false);

  mlir::Value fault() { return FaultOp::create(*this, BufferType::get(context, getI64Type())); }
  mlir::Value temporary(DType dtype, const Extent& elements);
  // Adds an axis cut into panels to an access: the panel's number at `place`, and the position within it last.
  void add_panels(mlir::Value index, const Extent& extent, std::size_t place,
                  llvm::SmallVectorImpl<mlir::Value>& indices, llvm::SmallVectorImpl<Extent>& extents);
  // Accesses of a nest to a row-major buffer with these extents.
  mlir::Value read(mlir::Value buffer, mlir::ValueRange indices, llvm::ArrayRef<Extent> extents);
  void write(mlir::Value value, mlir::Value buffer, mlir::ValueRange indices, llvm::ArrayRef<Extent> extents,
             mlir::Value condition = {});
};

// The value of an integer constant.
std::optional<std::int64_t> known_integer(mlir::Value value);

// The operand of a cast, and any other value itself.
mlir::Value before_cast(mlir::Value value);

// About what the op costs for each element, in additions.
std::int64_t cost_of(ScalarOp op, DType dtype);

}  // namespace axle::tile
