// Chooses the loop order and the tile of a nest.
#pragma once

#include <vector>

#include "lower/tiling/machine.h"
#include "lower/tiling/nest.h"

namespace axle::lower {

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

// One step along an axis covers `unroll` groups of `threads` runs of `run` adjacent values.
struct AxisTiling {
  std::int64_t unroll = 1;
  // If above 1, what whole steps leave is first taken this many groups at a time.
  std::int64_t tail_unroll = 0;
  // How many groups the last steps have, which may pass the end.
  std::int64_t masked_unroll = 1;
  std::int64_t threads = 1;
  std::int64_t thread_stride = 0;
  std::int64_t run = 1;
  // Whether a run is the lanes of a vector. No value depends on two such axes.
  bool has_lanes = false;
  // One step, masked if need be, covers all that a task does along the axis. Values then stay in registers from one
  // sweep to the next.
  bool is_single_step = false;
  // For a grid axis, the values that one task takes.
  std::int64_t span = 0;
  // Its spans come in pairs, of which the last may end in an empty one.
  bool is_paired = false;
  // If set, each row starts early by as much as aligns this access's runs.
  mlir::Operation* aligned_access = nullptr;
  // If set, the loop that makes this write first steps to an aligned address, which streaming stores need.
  mlir::Operation* aligned_store = nullptr;

  std::int64_t group() const { return threads * run; }
  std::int64_t step() const { return unroll * group(); }
  // How much earlier a row may start.
  std::int64_t slack() const { return aligned_access != nullptr ? run - 1 : 0; }
};

// The sums of a fat dot or chain are kept in scratch for a span of `rows`, while its summed axis goes by in blocks.
struct Blocking {
  int rows = 0;
  std::int64_t block = 0;
  // If above 1, results are transposed in runs of this many rows.
  std::int64_t epilogue_run = 1;
};

struct Schedule {
  // The members of `set`, the outermost loop first.
  llvm::SmallVector<int> in_order(AxisSet set) const;
  // How many points of these axes go with one tile of the grid, in whole steps.
  std::int64_t tile_points(const Nest& nest, AxisSet set) const;

  std::vector<AxisTiling> axes;
  llvm::SmallVector<int> order;
  std::int64_t threads = 1;
  // Of one point of the innermost loops, in additions.
  std::int64_t cost = 1;
  // Whether a later sweep finds in cache what the first one read.
  bool keeps_rows_cached = false;
  // Whether stores that cannot be streamed ask for their lines ahead, as loads do.
  bool prefetches_stores = false;
  // Values that the first sweep to need them leaves in scratch memory for the others.
  llvm::SmallVector<mlir::Value> kept;
  std::optional<Blocking> blocking;
  // If above 0, the softmax of a chain takes its keys in vectors of this many lanes.
  std::int64_t key_lanes = 0;
  // Tasks go down this many spans of the grid's last axis but one before they move along the last.
  std::int64_t band = 1;
};

Schedule schedule_nest(const Nest& nest, const Machine& machine);

// About what an op of a nest costs for each element, in additions, if its memory is in cache.
std::int64_t element_cost(mlir::Operation* op);
// The axes along which that cost is paid.
AxisSet working_axes(const Nest& nest, mlir::Operation* op);

}  // namespace axle::lower
