// Moves part of a nest's work into a nest before it.
#pragma once

#include <mlir/IR/IRMapping.h>

#include "lower/dialect/tile_builder.h"

namespace axle::lower {

// A temporary that is row-major in some axes of a nest.
struct Layout {
  explicit Layout(llvm::ArrayRef<tile::AxisOp> axes);

  llvm::SmallVector<mlir::Value> indices;
  llvm::SmallVector<Extent> extents;
};

// A copy of a nest's formulas, placed before it, which keeps only what the values that it stores need.
class Producer {
 public:
  explicit Producer(tile::NestOp consumer);
  Producer(const Producer&) = delete;
  Producer& operator=(const Producer&) = delete;
  ~Producer();

  // The copy of one of the consumer's values.
  mlir::Value copy_of(mlir::Value value) const { return mapping_.lookup(value); }
  // Writes the copy of `value` to a new temporary, and gives that.
  mlir::Value store(mlir::Value value, const Layout& layout);
  // The same, but gives a read of it in the consumer, just after the value.
  mlir::Value pass(mlir::Value value, const Layout& layout);

  tile::NestOp nest;

 private:
  mlir::IRMapping mapping_;
};

}  // namespace axle::lower
