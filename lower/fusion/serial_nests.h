// Writes scatter, cumsum and top_k as nests, the same for every target.
#pragma once

#include <llvm/ADT/StringMap.h>

#include "lower/dialect/tile_builder.h"

namespace axle::lower {

// Where along each axis.
using NamedIndices = llvm::StringMap<mlir::Value>;
// Writes the formula of an operand's element into the current nest.
using OperandElement = llvm::function_ref<mlir::Value(mlir::Value operand, const NamedIndices&)>;

// Appends to the builder's block the nests that leave the op's result in `buffer`, row-major in the order of `layout`.
void write_serial_nests(tile::Builder& b, mlir::Operation* op, mlir::Value buffer, const TensorType& layout,
                        OperandElement element);

}  // namespace axle::lower
