// Creates the ops of one kernel, and gathers what it needs from the launch program.
#pragma once

#include <llvm/ADT/ScopedHashTable.h>

#include "lower/dialect/tile_builder.h"

namespace axle::lower {

using Carries = llvm::SmallVector<mlir::Value>;

class KernelBuilder : public tile::Builder {
 public:
  // Starts an empty kernel that will stand for `nest`.
  KernelBuilder(tile::NestOp nest, std::int64_t threads, const Extent& tasks);

  mlir::Value task() { return kernel->getBody()->getArgument(0); }
  // The kernel's argument for a value of the launch program.
  mlir::Value capture(mlir::Value outer);
  // The host computes dynamic extents, once for all tasks.
  mlir::Value extent(const Extent& extent);

  // A loop, unless it is known to be empty. What is remembered inside it is forgotten after it.
  Carries repeat(mlir::Value begin, mlir::Value end, std::int64_t step, const Carries& carries,
                 llvm::function_ref<Carries(mlir::Value, const Carries&)> body);
  // The tiles that stand for the nest's scalars.
  void remember(mlir::Value scalar, mlir::Value tile) { tiles_.insert(scalar, tile); }
  mlir::Value recall(mlir::Value scalar) const { return tiles_.lookup(scalar); }

  mlir::OwningOpRef<tile::KernelOp> kernel;
  llvm::SmallVector<mlir::Value> arguments;

 private:
  using Scope = llvm::ScopedHashTableScope<mlir::Value, mlir::Value>;

  tile::Builder host_;
  llvm::DenseMap<mlir::Attribute, mlir::Value> extents_;
  llvm::ScopedHashTable<mlir::Value, mlir::Value> tiles_;
  Scope outermost_{tiles_};
};

}  // namespace axle::lower
