// Finds `m = max(x); e = exp(x - m); s = sum(e)` among the primitives. A running maximum lets one loop give both m and
// s, rescaling the sum whenever the maximum grows. Infinities and NaN give exactly what the formula gives.
#include <limits>

#include "lower/passes/passes.h"
#include "lower/passes/tensor_builder.h"

namespace axle::lower {
namespace {

using mlir::Value;

// The m of a sum of exp(x - m), if it is the maximum of x over the same axes.
ir::ReduceOp subtracted_maximum(ir::ReduceOp sum) {
  ir::MapOp exp = match_map(sum.getInput(), ScalarOp::exp);
  ir::MapOp difference = exp ? match_map(exp.getInputs()[0], ScalarOp::subtract) : nullptr;
  auto max = difference ? without_broadcast(difference.getInputs()[1]).getDefiningOp<ir::ReduceOp>() : nullptr;
  const bool matches = max && sum.getKind() == Reduction::sum && max.getKind() == Reduction::max &&
                       max.getInput() == difference.getInputs()[0] &&
                       std::ranges::is_permutation(max.getAxes(), sum.getAxes());
  return matches ? max : nullptr;
}

void stream(ir::ReduceOp max, ir::ReduceOp sum) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  mlir::OpBuilder builder(max);
  TensorBuilder b(builder, max);
  const Value x = max.getInput();
  auto streamed = ir::ExpSumOp::create(builder, max.getLoc(), max.getType(), max.getType(), x, max.getAxes());
  const Value s = streamed.getSum();

  const Value none_finite = b.compare(ScalarOp::equal, s, 0);
  const Value true_max = b.map(
      ScalarOp::where, {none_finite, b.full_like(s, -infinity),
                        b.map(ScalarOp::where, {b.compare(ScalarOp::less, s, infinity), streamed.getShift(), s})});

  // An infinite maximum makes the formula subtract infinities, unless there is no term at all.
  Value all_minus_infinity = none_finite;
  for (const Dim& dim : ir::dims_not_in(ir::type_of(x), ir::type_of(s))) {
    if (dim.extent.least() > 0) continue;
    const Value has_terms = b.broadcast_like(b.compare(ScalarOp::greater, b.extent(dim.extent), 0), s);
    all_minus_infinity = b.map(ScalarOp::logical_and, {all_minus_infinity, has_terms});
  }
  const Value is_undefined = b.map(ScalarOp::logical_or, {all_minus_infinity, b.compare(ScalarOp::equal, s, infinity)});
  const Value true_sum =
      b.map(ScalarOp::where, {is_undefined, b.full_like(s, std::numeric_limits<double>::quiet_NaN()), s});

  // The sum is at least 1 or NaN, so e / s can multiply by a reciprocal. Subtracting the shift there gives the very
  // terms of the sum, which a row held in registers then computes once, and which a dot can join.
  for (mlir::Operation* user : llvm::to_vector(sum.getInput().getUsers())) {
    if (user->getBlock() != sum->getBlock()) continue;
    TensorBuilder here(builder, user);
    const auto terms_times = [&](Value factor) {
      const Value difference = here.map(ScalarOp::subtract, {x, here.broadcast_like(streamed.getShift(), x)});
      return here.map(ScalarOp::multiply, {here.map(ScalarOp::exp, difference), here.broadcast_like(factor, x)});
    };
    auto dot = mlir::dyn_cast<ir::DotOp>(user);
    auto divide = mlir::dyn_cast<ir::MapOp>(user);
    if (dot && std::ranges::is_permutation(dot.getAxes(), sum.getAxes())) {
      dot->replaceUsesOfWith(sum.getInput(),
                             terms_times(here.map(ScalarOp::where, {is_undefined, true_sum, here.full_like(s, 1)})));
    } else if (divide && divide.getKind() == ScalarOp::divide && without_broadcast(divide.getInputs()[1]) == sum) {
      const Value shares = terms_times(here.map(ScalarOp::divide, {here.full_like(s, 1), true_sum}));
      divide.replaceAllUsesWith(ir::OrderOp::create(builder, divide.getLoc(), divide.getType(), shares).getResult());
    }
  }

  const auto replace = [&](ir::ReduceOp old, Value value) {
    builder.setInsertionPoint(old);
    old.replaceAllUsesWith(ir::OrderOp::create(builder, old.getLoc(), old.getType(), value).getResult());
  };
  replace(max, true_max);
  replace(sum, true_sum);
}

}  // namespace

void stream_exp_sums(mlir::ModuleOp module) {
  module.walk([](ir::ReduceOp sum) {
    if (const ir::ReduceOp max = subtracted_maximum(sum)) stream(max, sum);
  });
}

}  // namespace axle::lower
