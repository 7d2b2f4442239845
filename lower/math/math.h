// Elementary functions as inline arithmetic, the same for every target, with no call into libm or libdevice.
#pragma once

#include <axle/primitives.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/Value.h>
#include <mlir/IR/ValueRange.h>

namespace axle::lower {

struct MathFeatures {
  bool fma = false;
  bool avx512 = false;
  bool nvptx = false;
  bool bf16_dot = false;
  bool int8_dot = false;
  int x86_vector_bits = 0;
};

// Emits exp, log, log1p, tanh, erf, sin, cos, pow, rsqrt or remainder on f32 or f64 operands of one type: a scalar, or
// a vector with one dimension that is a power of two. Any bits are safe in a lane that the caller ignores.
//
// The code uses the arith, math, vector, scf and llvm dialects. It recovers rounding errors, so later passes must not
// contract or reassociate it. `loose` is as in tile.map.
mlir::Value emit_math(mlir::ImplicitLocOpBuilder& b, ScalarOp op, mlir::ValueRange operands,
                      const MathFeatures& features, bool loose = false);

}  // namespace axle::lower
