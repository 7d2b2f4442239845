// Finds the formula for a scalar op.
#include "lower/math/math.h"

#include <llvm/Support/ErrorHandling.h>

#include "lower/math/functions.h"

namespace axle::lower {

mlir::Value emit_math(mlir::ImplicitLocOpBuilder& b, ScalarOp op, mlir::ValueRange operands,
                      const MathFeatures& features, bool loose) {
  const lanes::Emitter emitter{b, features};
  const lanes::Lanes x(emitter, operands.front());
  const lanes::Lanes y(emitter, operands.back());
  switch (op) {
    case ScalarOp::exp:
      return (loose ? rough_exp(x) : exp(x)).value();
    case ScalarOp::tanh:
      return (loose ? rough_tanh(x) : tanh(x)).value();
    case ScalarOp::erf:
      return erf(x).value();
    case ScalarOp::log:
      return log(x).value();
    case ScalarOp::log1p:
      return log1p(x).value();
    case ScalarOp::pow:
      return pow(x, y).value();
    case ScalarOp::sin:
      return sin(x).value();
    case ScalarOp::cos:
      return cos(x).value();
    case ScalarOp::remainder:
      return fmod(x, y).value();
    case ScalarOp::rsqrt:
      return (1 / sqrt(x)).value();
    default:
      llvm::report_fatal_error("emit_math was given an op that is a plain instruction");
  }
}

}  // namespace axle::lower
