// Moves elements between the lanes of vectors. All lengths are powers of two.
#pragma once

#include <mlir/IR/Builders.h>

namespace axle::lower {

std::int64_t lane_count(mlir::Value vector);
// `count` lanes, `stride` apart, of the two vectors end to end.
mlir::Value take_lanes(mlir::ImplicitLocOpBuilder& b, mlir::Value low, mlir::Value high, std::int64_t first,
                       std::int64_t count, std::int64_t stride = 1);

// Element j of row i becomes element i of column j. There are no fewer rows than columns.
llvm::SmallVector<mlir::Value, 4> rows_to_columns(mlir::ImplicitLocOpBuilder& b, llvm::ArrayRef<mlir::Value> rows);
llvm::SmallVector<mlir::Value, 4> columns_to_rows(mlir::ImplicitLocOpBuilder& b, llvm::ArrayRef<mlir::Value> columns);

}  // namespace axle::lower
