// Reductions as a tuple of state and a rule that absorbs more elements into it. A state is itself an element, so the
// one rule also merges lanes, threads, blocks of a long sum and the parts of a split reduction.
#pragma once

#include <string_view>

#include "lower/dialect/tile_builder.h"

namespace axle::lower {

using Tuple = llvm::SmallVector<mlir::Value, 2>;

// The reducers are named as in Reduction, with elements (value) or (value, position), and this one. Its elements are
// (x), (x, weight) or (x, weight, value), and its state is as in axle.exp_sum or axle.exp_dot.
inline constexpr std::string_view exp_sum_reducer = "exp_sum";
// The elements of this one are (x, y), or a product or sum by itself; its state is the sum of the products.
inline constexpr std::string_view dot_reducer = "dot";
// Likewise, but x and y are the words of an axle.word_dot.
inline constexpr std::string_view bf16_dot_reducer = "bf16_dot";
inline constexpr std::string_view i8_dot_reducer = "i8_dot";

tile::FoldOp create_fold(tile::Builder& b, std::string_view reducer, mlir::ValueRange inputs, mlir::ValueRange axes);

// The number that changes no sum, maximum or minimum.
mlir::Value neutral(tile::Builder& b, ScalarOp op, DType dtype);

// The shift of an exp_sum whose maximum is x. A NaN gives any number.
mlir::Value clamp_to_finite(tile::Builder& b, mlir::Value x);

// The state of no elements.
Tuple identity_of(tile::Builder& b, tile::FoldOp fold);

// `state`, which may be empty, after the elements along `dims` for which `mask` holds, or all if it is null.
Tuple absorb(tile::Builder& b, tile::FoldOp fold, const Tuple& state, const Tuple& elements,
             llvm::ArrayRef<tile::TileDim> dims, mlir::Value mask = {});

// The inputs that one member of the state depends on.
llvm::SmallVector<mlir::Value> inputs_behind(tile::FoldOp fold, std::size_t member);

bool adds(tile::FoldOp fold);
bool is_exp_sum(tile::FoldOp fold);
// Whether the op is a fold that multiplies two operands.
bool is_product(mlir::Operation* op);
bool multiplies_words(tile::FoldOp fold);

// Whether rounding errors grow with the number of steps.
bool accumulates_error(tile::FoldOp fold);

// About what absorbing an element costs, in additions.
std::int64_t cost_of(tile::FoldOp fold);

}  // namespace axle::lower
