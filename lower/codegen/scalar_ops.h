// The lowering of each scalar op, on scalars or vectors.
#pragma once

#include "lower/math/math.h"

#include <axle/dtype.h>

namespace axle::lower {

// How registers hold an element. The narrow floats are their 16 bits, and integers have no sign.
mlir::Type register_type(mlir::MLIRContext* context, DType dtype);

// `element`, as a vector if `shape` is one.
mlir::Type shaped_like(mlir::Type shape, mlir::Type element);
mlir::Value integer_constant(mlir::ImplicitLocOpBuilder& b, mlir::Type type, std::int64_t value);

struct ScalarOpCall {
  ScalarOp op;
  DType from;  // of the last operand
  DType to;
  bool loose = false;
};

// No operands are undefined behaviour: a zero divisor, which a check has ruled out where it matters, counts as one.
mlir::Value emit_scalar_op(mlir::ImplicitLocOpBuilder& b, const ScalarOpCall& call, mlir::ValueRange operands,
                           const MathFeatures& features);

}  // namespace axle::lower
