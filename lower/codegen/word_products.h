// Multiplies and adds the narrow elements that 32-bit words hold.
#pragma once

#include "lower/codegen/scalar_ops.h"

namespace axle::lower {

// `sum` plus the products of x's and y's elements, as in axle.word_dot: of bf16 if it is f32, and else of bytes. All
// are scalars, or vectors of one length.
mlir::Value emit_word_products(mlir::ImplicitLocOpBuilder& b, mlir::Value x, mlir::Value y, mlir::Value sum,
                               const MathFeatures& features);

}  // namespace axle::lower
