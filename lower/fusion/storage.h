// Where the tensors of a function lie in memory.
#pragma once

#include <optional>

#include "lower/dialect/tile_builder.h"

namespace axle::lower {

// A buffer that holds a tensor, row-major in the order of `layout`.
struct Storage {
  mlir::Value buffer;
  // Along an axis that the tensor lacks, it lies at position 0.
  const TensorType* layout;
  bool is_written = true;
  // The axis that is cut into panels, as in AxleTensorInfo.
  std::optional<std::size_t> paneled = std::nullopt;
  // If so, how many elements along the other axis stay together.
  std::int64_t word = 1;
  // As by AXLE_ROTATED.
  bool is_rotated = false;
  // The elements of the buffer before the layout's first.
  Extent offset = 0;
};

Extent stride_along(const TensorType& layout, std::string_view axis);

// A value is read from the first of its buffers.
using StorageMap = llvm::DenseMap<mlir::Value, llvm::SmallVector<Storage, 1>>;

// Each value that a scan takes or gives is stored where the scan needs it. This adds copies of those that cannot be.
void copy_around_scans(ir::FuncOp function);

// Needs those copies, and the storage of outputs and updates. Adds that of all carries and stacks.
void declare_scan_storage(tile::Builder& b, ir::FuncOp function, StorageMap& storage);

}  // namespace axle::lower
