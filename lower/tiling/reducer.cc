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
  if (adds(fold)) return ScalarOp::add;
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
    const auto exp_of = [&](Value x) { return b_.map(ScalarOp::exp, b_.subtract(x, shift)); };
    const Value terms = exp_of(elements[0]);
    const auto old = [&](std::size_t i) { return state.empty() ? Value() : b_.multiply(state[i], exp_of(state[0])); };
    if (elements.size() == 1) return {shift, combine(ScalarOp::add, old(1), terms)};
    Tuple result = {shift, products(old(1), terms, elements[1])};
    if (elements.size() == 2) return result;
    const DType dtype = tile::dtype_of(terms);
    const Value is_seen = b_.map(ScalarOp::not_equal, {elements[0], neutral(b_, ScalarOp::maximum, dtype)});
    result.push_back(products(old(2), terms, b_.where(is_seen, elements[2], neutral(b_, ScalarOp::add, dtype))));
    return result;
  }

  // `old`, if there is one, plus all the products.
  Value products(Value old, Value x, Value y, std::optional<DType> sum_of_words = std::nullopt) {
    const bool words = sum_of_words.has_value();
    const Value zero = neutral(b_, ScalarOp::add, tile::dtype_of(x));
    x = b_.spread(b_.where(mask_, x, zero), dims_);
    y = b_.where(mask_, y, zero);
    tile::Dims left;
    for (const tile::TileDim& dim : llvm::concat<const tile::TileDim>(tile::dims_of(x), tile::dims_of(y))) {
      if (dim.kind != tile::TileDim::Kind::unrolled || !llvm::is_contained(dims_, dim)) left.push_back(dim);
    }
    const auto rest =
        llvm::filter_to_vector(dims_, [&](const tile::TileDim& dim) { return llvm::is_contained(left, dim); });
    if (old && rest.empty()) return b_.multiply_add(x, y, b_.spread(old, left), words);
    const Value part = b_.reduce(
        ScalarOp::add, b_.multiply_add(x, y, b_.spread(words ? b_.zero(*sum_of_words) : zero, left), words), rest);
    return old ? b_.add(part, old) : part;
  }

 private:
  tile::Builder& b_;
  llvm::ArrayRef<tile::TileDim> dims_;
  Value mask_;
};

}  // namespace

tile::FoldOp create_fold(tile::Builder& b, std::string_view reducer, mlir::ValueRange inputs, mlir::ValueRange axes) {
  llvm::SmallVector<mlir::Type> states(inputs.getTypes());
  if (reducer == exp_sum_reducer) states.resize(std::max<std::size_t>(2, inputs.size()), inputs[0].getType());
  if (reducer == dot_reducer || reducer == i8_dot_reducer) states.resize(1);
  if (reducer == bf16_dot_reducer) states = {b.getF32Type()};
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
  state.resize(fold.getNumResults(), neutral(b, ScalarOp::add, dtype));
  return state;
}

Tuple absorb(tile::Builder& b, tile::FoldOp fold, const Tuple& state, const Tuple& elements,
             llvm::ArrayRef<tile::TileDim> dims, Value mask) {
  Absorber absorber(b, dims, mask);
  if (is(fold, exp_sum_reducer)) return absorber.exp_sum(state, elements);
  if (finds_position(fold)) return absorber.position_of_best(combiner_of(fold), state, elements);
  const Value old = state.empty() ? Value() : state[0];
  if (elements.size() == 2 && multiplies_words(fold))
    return {absorber.products(old, elements[0], elements[1], tile::dtype_of(fold.getResult(0)))};
  return {elements.size() == 1 ? absorber.combine(combiner_of(fold), old, elements[0])
                               : absorber.products(old, elements[0], elements[1])};
}

llvm::SmallVector<Value> inputs_behind(tile::FoldOp fold, std::size_t member) {
  const mlir::OperandRange inputs = fold.getInputs();
  return is(fold, exp_sum_reducer) ? inputs.take_front(std::min(member + 1, inputs.size())) : inputs;
}

bool adds(tile::FoldOp fold) { return is(fold, Reduction::sum) || is(fold, dot_reducer) || multiplies_words(fold); }
bool is_exp_sum(tile::FoldOp fold) { return is(fold, exp_sum_reducer); }

bool is_product(mlir::Operation* op) {
  auto fold = mlir::dyn_cast<tile::FoldOp>(op);
  return fold && adds(fold) && fold.getInputs().size() == 2;
}

bool multiplies_words(tile::FoldOp fold) { return is(fold, bf16_dot_reducer) || is(fold, i8_dot_reducer); }

bool accumulates_error(tile::FoldOp fold) {
  return is_float(tile::dtype_of(fold.getResult(0))) && (adds(fold) || is(fold, exp_sum_reducer));
}

std::int64_t cost_of(tile::FoldOp fold) {
  if (is(fold, exp_sum_reducer)) return 3 + tile::cost_of(ScalarOp::exp, tile::dtype_of(fold.getResult(0)));
  return finds_position(fold) ? 6 : static_cast<std::int64_t>(fold.getInputs().size());
}

}  // namespace axle::lower
