// The strategy for a fat chain of narrow floats on a GPU. Each warp holds some queries in registers, as tensor cores
// want them, while keys and values pass through shared memory. In the backward pass of attention, the gradients of keys
// and values are such chains with the roles exchanged.
#pragma once

#include <optional>

#include "lower/tiling/contraction.h"
#include "lower/tiling/staged_matrix.h"

namespace axle::lower {

class BlockChain {
 public:
  using TileOf = llvm::function_ref<mlir::Value(mlir::Value)>;

  // Nothing unless the nest's form and types allow it, whether or not it is fat.
  static std::optional<BlockChain> plan(const Nest& nest, const Machine& machine);
  // The same for a fat nest.
  static std::optional<BlockChain> plan_fat(const Nest& nest, const Machine& machine);

  // The operands that must be read from memory as they are, each with the axis that is best contiguous.
  llvm::SmallVector<std::pair<mlir::Value, int>> staged_operands() const;
  int queries() const { return queries_; }
  const Schedule& schedule() const { return schedule_; }

  // Inside the grid's loops, writes the sweep, and runs `write_results` with its folds remembered.
  void write(KernelBuilder& b, AxisLoops& loops, TileOf tile_of, llvm::function_ref<void()> write_results) const;

 private:
  struct Writer;

  // A dot that gives scores. Its operands are the narrow floats themselves.
  struct Product {
    mlir::Value sum;
    mlir::Value held;
    mlir::Value staged;
    int depth;
  };

  BlockChain(const Nest& nest, int keys) : nest_(&nest), keys_(keys) {}

  bool find_operands(const Chain& chain);
  void choose_tiles(const Machine& machine);

  const Nest* nest_;
  int keys_;
  int queries_ = 0;
  llvm::SmallVector<Product, 2> products_;
  // The narrow floats that the sweep's one fold weighs, if any, and their axis that a tile spans.
  mlir::Value values_;
  int values_axis_ = 0;
  bool is_mapped_ = false;  // for wgmma
  std::int64_t resident_ = 1;
  Schedule schedule_;
};

}  // namespace axle::lower
