// The tile dialect; tile_ops.td defines its ops.
#pragma once

#include <cstdint>

#include <mlir/IR/SymbolTable.h>

#include "lower/dialect/axle.h"

namespace axle::tile {

// One dim of a tile and where its elements live. A loop variable keeps the same dims throughout a kernel, so no value
// ever changes layout.
struct TileDim {
  enum class Kind : std::uint8_t {
    unrolled,  // in separate registers
    lanes,     // in one vector register
    threads    // the position is thread / stride % size
  };

  mlir::StringAttr name;
  std::int64_t size = 1;
  Kind kind = Kind::unrolled;
  std::int64_t stride = 0;

  bool operator==(const TileDim&) const = default;
  friend llvm::hash_code hash_value(const TileDim& dim) {
    return llvm::hash_combine(dim.name, dim.size, dim.kind, dim.stride);
  }
};

using Dims = llvm::SmallVector<TileDim, 4>;

}  // namespace axle::tile

#include "lower/dialect/tile_dialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "lower/dialect/tile_types.h.inc"
#define GET_OP_CLASSES
#include "lower/dialect/tile_ops.h.inc"

namespace axle::tile {

mlir::Type scalar_type(mlir::MLIRContext* context, DType dtype);
// A tile, or a scalar if there are no dims. They may come in any order, and repeated.
mlir::Type value_type(mlir::MLIRContext* context, DType dtype, Dims dims);

// Of a scalar, tile or buffer.
DType dtype_of(mlir::Type type);
inline DType dtype_of(mlir::Value value) { return dtype_of(value.getType()); }
llvm::ArrayRef<TileDim> dims_of(mlir::Value value);

inline Extent extent_in(mlir::Attribute attribute) { return mlir::cast<ir::ExtentAttr>(attribute).getValue(); }

}  // namespace axle::tile
