// Creates the ops of one kernel, and gathers what it needs from the launch program.
#pragma once

#include <llvm/ADT/ScopedHashTable.h>
#include <llvm/ADT/StringMap.h>

#include "lower/dialect/tile_builder.h"

namespace axle::lower {

using Carries = llvm::SmallVector<mlir::Value>;

struct WrittenKernel {
  mlir::OwningOpRef<tile::KernelOp> kernel;
  // Values of the launch program.
  llvm::SmallVector<mlir::Value> arguments;
  Extent tasks;
  Extent bytes;
  Extent operations;
};

// Where a tile is in memory, as in tile.load.
struct Address {
  mlir::Value buffer;
  mlir::Value offset;
  std::optional<tile::TileDim> along = std::nullopt;
  mlir::Value mask = nullptr;
};

class KernelBuilder : public tile::Builder {
 public:
  // Starts an empty kernel that will stand for `op`, an op of the launch program.
  KernelBuilder(mlir::Operation* op, std::int64_t threads, const Extent& tasks);
  WrittenKernel finish(const Extent& bytes, const Extent& operations) &&;

  mlir::Value task() { return written_.kernel->getBody()->getArgument(0); }
  // The kernel's argument for a value of the launch program.
  mlir::Value capture(mlir::Value outer);
  // The host computes dynamic extents, once for all tasks.
  mlir::Value extent(const Extent& extent) override;

  tile::KernelOp kernel() { return *written_.kernel; }
  // The number of the kernel's AxleTensorMap with this buffer of the launch program and these other words.
  std::int64_t tensor_map(mlir::Value buffer, const std::vector<Extent>& words);

  // Memory of the task's own; it may be asked for from anywhere in the kernel. One name gives one buffer.
  mlir::Value scratch(DType dtype, std::int64_t elements, llvm::StringRef name = "");
  // A buffer of words can be read as their parts.
  mlir::Value load(const Address& place, std::optional<DType> dtype = std::nullopt);
  void store(mlir::Value value, const Address& place, bool is_streaming = false);

  // A loop, unless it is known to be empty. What is remembered inside it is forgotten after it.
  Carries repeat(mlir::Value begin, mlir::Value end, std::int64_t step, const Carries& carries,
                 llvm::function_ref<Carries(mlir::Value, const Carries&)> body);
  // Likewise a branch.
  void when(mlir::Value condition, llvm::function_ref<void()> body);
  Carries choose(mlir::Value condition, llvm::function_ref<Carries()> yes, llvm::function_ref<Carries()> no);
  // Forgets afterwards what `body` remembers.
  template <class Body>
  auto scoped(const Body& body) {
    const Scope scope(tiles_);
    return body();
  }
  // The tiles that stand for the nest's scalars.
  void remember(mlir::Value scalar, mlir::Value tile) { tiles_.insert(scalar, tile); }
  mlir::Value recall(mlir::Value scalar) const { return tiles_.lookup(scalar); }

 private:
  using Scope = llvm::ScopedHashTableScope<mlir::Value, mlir::Value>;

  WrittenKernel written_;
  llvm::StringMap<mlir::Value> scratch_;
  std::vector<std::pair<mlir::Value, std::vector<Extent>>> tensor_maps_;
  tile::Builder host_;
  llvm::DenseMap<mlir::Attribute, mlir::Value> extents_;
  llvm::ScopedHashTable<mlir::Value, mlir::Value> tiles_;
  Scope outermost_{tiles_};
};

}  // namespace axle::lower
