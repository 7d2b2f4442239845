#include "lower/tiling/reducer.h"

#include <limits>

namespace axle::lower {
namespace {

using mlir::Value;

bool is(tile::FoldOp fold, std::string_view reducer) { return std::string_view(fold.getReducer()) == reducer; }
bool is(tile::FoldOp fold, Reduction reduction) { return is(fold, name_of(reduction)); }
bool finds_position(tile::FoldOp fold) { return is(fold, Reduction::argmax) || is(fold, Reduction::argmin); }

// The op that combines the first members of two states.
ScalarOp combiner_of(tile::FoldOp fold) {
  if (is(fold, Reduction::sum)) return ScalarOp::add;
  return is(fold, Reduction::min) || is(fold, Reduction::argmin) ? ScalarOp::minimum : ScalarOp::maximum;
}

class Absorber {
 public:
  Absorber(tile::Builder& b, llvm::ArrayRef<tile::TileDim> dims, Value mask) : b_(b), dims_(dims), mask_(mask) {}

  // `old`, if there is one, combined with all of x.
  Value combine(ScalarOp op, Value old, Value x, bool loose = false) {
    const Value part = b_.reduce(op, b_.where(mask_, x, neutral(b_, op, tile::dtype_of(x))), dims_, loose);
    return old ? b_.map(op, {part, old}, loose) : part;
  }

  // The best value, and the first position among those that equal it or are NaN.
  Tuple position_of_best(ScalarOp op, const Tuple& state, const Tuple& elements) {
    const Value best = combine(op, state.empty() ? Value() : state[0], elements[0]);
    const auto position_if_best = [&](const Tuple& candidate) {
      Value is_best = b_.map(ScalarOp::equal, {candidate[0], best});
      if (is_float(tile::dtype_of(best))) {
        is_best = b_.map(ScalarOp::logical_or, {is_best, b_.map(ScalarOp::is_nan, candidate[0])});
      }
      return b_.where(is_best, candidate[1], neutral(b_, ScalarOp::minimum, DType::i32));
    };
    const Value old = state.empty() ? Value() : position_if_best(state);
    return {best, combine(ScalarOp::minimum, old, position_if_best(elements))};
  }

  // The maximum may lose a NaN, which makes it one instruction: the NaN reaches the sum through its own term.
  Tuple exp_sum(const Tuple& state, const Tuple& elements) {
    const Value shift = clamp_to_finite(
        b_, combine(ScalarOp::maximum, state.empty() ? Value() : state[0], elements[0], /*loose=*/true));
    const auto term = [&](const Tuple& element) {
      const Value exp = b_.map(ScalarOp::exp, b_.subtract(element[0], shift));
      return element.size() == 1 ? exp : b_.multiply(exp, element[1]);
    };
    const Value old = state.empty() ? Value() : term(state);
    return {shift, combine(ScalarOp::add, old, term(elements))};
  }

 private:
  tile::Builder& b_;
  llvm::ArrayRef<tile::TileDim> dims_;
  Value mask_;
};

}  // namespace

tile::FoldOp create_fold(tile::Builder& b, std::string_view reducer, mlir::ValueRange inputs, mlir::ValueRange axes) {
  llvm::SmallVector<mlir::Type> states(inputs.getTypes());
  if (reducer == exp_sum_reducer) states.assign(2, inputs[0].getType());
  return tile::FoldOp::create(b, states, reducer, inputs, axes);
}

Value neutral(tile::Builder& b, ScalarOp op, DType dtype) {
  if (op == ScalarOp::add) return b.zero(dtype);
  const bool is_lowest = op == ScalarOp::maximum;
  if (is_float(dtype)) return b.real((is_lowest ? -1 : 1) * std::numeric_limits<double>::infinity(), dtype);
  if (dtype == DType::u8 || dtype == DType::boolean) return b.integer(is_lowest ? 0 : -1, dtype);
  const std::int64_t bits = 8 * size_of(dtype);
  return b.integer(is_lowest ? llvm::minIntN(bits) : llvm::maxIntN(bits), dtype);
}

Value clamp_to_finite(tile::Builder& b, Value x) {
  const DType dtype = tile::dtype_of(x);
  const double largest = dtype == DType::f64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  x = b.map(ScalarOp::maximum, {x, b.real(-largest, dtype)}, /*loose=*/true);
  return b.map(ScalarOp::minimum, {x, b.real(largest, dtype)}, /*loose=*/true);
}

Tuple identity_of(tile::Builder& b, tile::FoldOp fold) {
  const DType dtype = tile::dtype_of(fold.getResult(0));
  Tuple state = {neutral(b, combiner_of(fold), dtype)};
  if (finds_position(fold)) state.push_back(neutral(b, ScalarOp::minimum, DType::i32));
  if (is(fold, exp_sum_reducer)) state.push_back(neutral(b, ScalarOp::add, dtype));
  return state;
}

Tuple absorb(tile::Builder& b, tile::FoldOp fold, const Tuple& state, const Tuple& elements,
             llvm::ArrayRef<tile::TileDim> dims, Value mask) {
  Absorber absorber(b, dims, mask);
  if (is(fold, exp_sum_reducer)) return absorber.exp_sum(state, elements);
  if (finds_position(fold)) return absorber.position_of_best(combiner_of(fold), state, elements);
  return {absorber.combine(combiner_of(fold), state.empty() ? Value() : state[0], elements[0])};
}

bool accumulates_error(tile::FoldOp fold) {
  return is_float(tile::dtype_of(fold.getResult(0))) && (is(fold, Reduction::sum) || is(fold, exp_sum_reducer));
}

std::int64_t cost_of(tile::FoldOp fold) {
  if (is(fold, exp_sum_reducer)) return 3 + tile::cost_of(ScalarOp::exp, tile::dtype_of(fold.getResult(0)));
  return finds_position(fold) ? 6 : 1;
}

}  // namespace axle::lower
