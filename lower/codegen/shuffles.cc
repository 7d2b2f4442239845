// A matrix is laid row after row into vectors as long as its columns. Sorting all its elements into those at even and
// at odd places then rotates the bits of each element's position by one, and doing so once for each bit of the column
// number transposes it.
#include "lower/codegen/shuffles.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>

namespace axle::lower {

using mlir::Value;
using Vectors = llvm::SmallVector<Value, 4>;

std::int64_t lane_count(Value vector) { return mlir::cast<mlir::VectorType>(vector.getType()).getNumElements(); }

Value take_lanes(mlir::ImplicitLocOpBuilder& b, Value low, Value high, std::int64_t first, std::int64_t count,
                 std::int64_t stride) {
  const auto lanes = llvm::map_to_vector(llvm::seq(count), [&](std::int64_t i) { return first + i * stride; });
  return mlir::vector::ShuffleOp::create(b, low, high, lanes);
}

Vectors rows_to_columns(mlir::ImplicitLocOpBuilder& b, llvm::ArrayRef<Value> rows) {
  const std::int64_t length = std::ssize(rows);
  Vectors vectors(rows);
  while (lane_count(vectors[0]) < length) {
    Vectors joined;
    for (std::size_t i = 0; i < vectors.size(); i += 2) {
      joined.push_back(take_lanes(b, vectors[i], vectors[i + 1], 0, 2 * lane_count(vectors[i])));
    }
    vectors = joined;
  }
  for (std::size_t bit = 1; bit < vectors.size(); bit *= 2) {
    Vectors sorted;
    for (const std::int64_t parity : {0, 1}) {
      for (std::size_t i = 0; i < vectors.size(); i += 2) {
        sorted.push_back(take_lanes(b, vectors[i], vectors[i + 1], parity, length, 2));
      }
    }
    vectors = sorted;
  }
  return vectors;
}

Vectors columns_to_rows(mlir::ImplicitLocOpBuilder& b, llvm::ArrayRef<Value> columns) {
  const std::int64_t length = lane_count(columns[0]);
  const std::size_t half = columns.size() / 2;
  Vectors vectors(columns);
  for (std::size_t bit = 1; bit < columns.size(); bit *= 2) {
    Vectors mixed;
    for (std::size_t i = 0; i < half; ++i) {
      for (const std::int64_t first : {std::int64_t{0}, length / 2}) {
        const auto lanes =
            llvm::map_to_vector(llvm::seq(length), [&](std::int64_t j) { return first + j / 2 + j % 2 * length; });
        mixed.push_back(mlir::vector::ShuffleOp::create(b, vectors[i], vectors[half + i], lanes));
      }
    }
    vectors = mixed;
  }
  Vectors rows;
  const std::int64_t width = std::ssize(columns);
  for (const Value vector : vectors) {
    for (std::int64_t first = 0; first < length; first += width)
      rows.push_back(take_lanes(b, vector, vector, first, width));
  }
  return rows;
}

}  // namespace axle::lower
