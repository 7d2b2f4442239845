#include <numbers>

#include "lower/gradient/rules.h"

namespace axle::lower {
namespace {

// A tensor or a number in a formula whose tensors all have the same axes.
struct Term {
  Term(double number) : number(number) {}
  Term(TensorBuilder& b, mlir::Value value) : b(&b), value(value) {}

  TensorBuilder* b = nullptr;
  mlir::Value value;
  double number = 0;
};

Term call(ScalarOp op, std::initializer_list<Term> operands) {
  const Term& like = *std::find_if(std::rbegin(operands), std::rend(operands), [](const Term& x) { return x.value; });
  const auto values = llvm::map_to_vector(
      operands, [&](const Term& x) { return x.value ? x.value : like.b->full_like(like.value, x.number); });
  return {*like.b, like.b->map(op, values)};
}

Term operator+(Term x, Term y) { return call(ScalarOp::add, {x, y}); }
Term operator-(Term x, Term y) { return call(ScalarOp::subtract, {x, y}); }
Term operator*(Term x, Term y) { return call(ScalarOp::multiply, {x, y}); }
Term operator/(Term x, Term y) { return call(ScalarOp::divide, {x, y}); }
Term operator-(Term x) { return call(ScalarOp::negate, {x}); }
Term equal(Term x, Term y) { return call(ScalarOp::equal, {x, y}); }
Term less(Term x, Term y) { return call(ScalarOp::less, {x, y}); }
Term where(Term condition, Term x, Term y) { return call(ScalarOp::where, {condition, x, y}); }

Term power_by_base(Term g, Term x, Term exponent) {
  const std::optional<double> known = real_everywhere(exponent.value);
  if (known) return *known == 0 ? 0 : g * exponent * call(ScalarOp::pow, {x, *known - 1});
  return where(equal(exponent, 0), 0, g * exponent * call(ScalarOp::pow, {x, exponent - 1}));
}

// x is the operand in question, `other` the other one, and y the result. A number stands for no gradient.
Term derivative(ScalarOp op, bool is_first, Term g, Term x, Term other, Term y) {
  switch (op) {
    case ScalarOp::add:
      return g;
    case ScalarOp::subtract:
      return is_first ? g : -g;
    case ScalarOp::multiply:
      return g * other;
    case ScalarOp::divide:
      return is_first ? g / other : -(g / x * y);
    case ScalarOp::remainder:
      return is_first ? g : g * call(ScalarOp::round, {(y - other) / x});
    case ScalarOp::maximum:
      return where(equal(x, other), g * 0.5, where(less(x, other), 0, g));
    case ScalarOp::minimum:
      return where(equal(x, other), g * 0.5, where(less(other, x), 0, g));
    case ScalarOp::pow:
      return is_first ? power_by_base(g, x, other) : g * y * call(ScalarOp::log, {where(equal(other, 0), 1, other)});
    case ScalarOp::negate:
      return -g;
    case ScalarOp::abs:
      return where(equal(x, 0), 0, where(less(x, 0), -g, g));
    case ScalarOp::exp:
      return g * y;
    case ScalarOp::log:
      return g / x;
    case ScalarOp::log1p:
      return g / (x + 1);
    case ScalarOp::sqrt:
      return g * 0.5 / y;
    case ScalarOp::rsqrt:
      return g * y * y * y * -0.5;
    case ScalarOp::tanh:
      return g * (1 - y * y);
    case ScalarOp::erf:
      return g * call(ScalarOp::exp, {-(x * x)}) * (2 * std::numbers::inv_sqrtpi);
    case ScalarOp::sin:
      return g * call(ScalarOp::cos, {x});
    case ScalarOp::cos:
      return -(g * call(ScalarOp::sin, {x}));
    case ScalarOp::floor:
    case ScalarOp::round:
    case ScalarOp::stop_gradient:
      return 0;
    default:
      llvm::reportFatalInternalError("axle: no derivative for " + llvm::Twine(name_of(op)));
  }
}

}  // namespace

mlir::Value scalar_rule(TensorBuilder& b, ir::MapOp map, unsigned operand, mlir::Value g) {
  const mlir::OperandRange x = map.getInputs();
  if (map.getKind() == ScalarOp::cast) return b.cast(g, ir::type_of(x[0]).dtype);
  if (map.getKind() == ScalarOp::where)
    return (operand == 1 ? where({b, x[0]}, {b, g}, 0) : where({b, x[0]}, 0, {b, g})).value;
  return derivative(map.getKind(), operand == 0, {b, g}, {b, x[operand]}, {b, operand == 0 ? x.back() : x[0]}, {b, map})
      .value;
}

}  // namespace axle::lower
