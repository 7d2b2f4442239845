#include "lower/shard/combine.h"

#include <limits>

namespace axle::lower {
namespace {

using mlir::Value;

Value all_reduce(TensorBuilder& b, Reduction kind, Value x) {
  return b.create_op<ir::AllReduceOp>(x.getType(), kind, x).getResult(0);
}

// The libraries may drop a NaN, and give ranks zeros of different signs, so those two cases travel as a flag.
Value greatest_float(TensorBuilder& b, Value x) {
  constexpr double positive = 1;
  constexpr double not_a_number = 2;
  const auto number = [&](double value) { return b.full_like(x, value); };
  const auto where = [&](Value mask, Value yes, Value no) { return b.map(ScalarOp::where, {mask, yes, no}); };
  const Value is_nan = b.map(ScalarOp::is_nan, x);
  const Value is_positive = b.compare(ScalarOp::greater, b.map(ScalarOp::divide, {number(1), x}), 0);
  const Value flag = all_reduce(b, Reduction::max,
                                where(is_nan, number(not_a_number), where(is_positive, number(positive), number(0))));
  const Value greatest = all_reduce(b, Reduction::max, where(is_nan, number(0), x));
  const Value zero = where(b.compare(ScalarOp::equal, flag, positive), number(0), number(-0.0));
  return where(b.compare(ScalarOp::equal, flag, not_a_number), number(std::numeric_limits<double>::quiet_NaN()),
               where(b.compare(ScalarOp::equal, greatest, 0), zero, greatest));
}

// Reverses the order of all numbers, so that minima share the messages of maxima.
Value mirrored(TensorBuilder& b, Value x) {
  return is_float(ir::type_of(x).dtype) ? b.map(ScalarOp::negate, x)
                                        : b.map(ScalarOp::subtract, {b.full_like(x, -1), x});
}

}  // namespace

Value combine_ranks(TensorBuilder& b, Reduction kind, Value x) {
  const DType dtype = ir::type_of(x).dtype;
  if (size_of(dtype) < size_of(DType::i32))
    return b.cast(combine_ranks(b, kind, b.cast(x, is_float(dtype) ? DType::f32 : DType::i32)), dtype);
  if (kind == Reduction::min) return mirrored(b, combine_ranks(b, Reduction::max, mirrored(b, x)));
  return kind == Reduction::max && is_float(dtype) ? greatest_float(b, x) : all_reduce(b, kind, x);
}

Value position_among_ranks(TensorBuilder& b, Reduction kind, Value x, Value positions) {
  const std::vector<Dim> others = ir::dims_not_in(ir::type_of(x), ir::type_of(positions));
  const Reduction extreme = kind == Reduction::argmax ? Reduction::max : Reduction::min;
  const Value best = combine_ranks(b, extreme, b.reduce_to(extreme, x, others));
  Value is_best = b.map(ScalarOp::equal, {b.broadcast_like(best, x), x});
  if (is_float(ir::type_of(x).dtype)) is_best = b.map(ScalarOp::logical_or, {is_best, b.map(ScalarOp::is_nan, x)});
  positions = b.broadcast_like(positions, x);
  const Value last = b.full_like(positions, std::numeric_limits<std::int32_t>::max());
  return combine_ranks(b, Reduction::min,
                       b.reduce_to(Reduction::min, b.map(ScalarOp::where, {is_best, positions, last}), others));
}

Value term_of(TensorBuilder& b, Value x) {
  llvm::SmallVector<mlir::Operation*> views;
  for (; x.hasOneUse() && mlir::isa_and_present<ir::RenameOp, ir::OrderOp, ir::SplitOp, ir::MergeOp>(x.getDefiningOp());
       x = views.back()->getOperand(0)) {
    views.push_back(x.getDefiningOp());
  }
  auto sum = x.getDefiningOp<ir::AllReduceOp>();
  if (!sum || sum.getKind() != Reduction::sum || !x.hasOneUse()) return nullptr;
  Value term = sum.getInputs().front();
  for (mlir::Operation* view : llvm::reverse(views)) {
    mlir::Operation* copy = b.clone(view);
    copy->setOperand(0, term);
    term = copy->getResult(0);
  }
  return term;
}

}  // namespace axle::lower
