// Writes the loops along a nest's axes, and knows the indices and masks of the step that is being written.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lower/tiling/kernel_builder.h"
#include "lower/tiling/schedule.h"

namespace axle::lower {

// The positions from `begin` to `end` along an axis, of which there are at most `length`.
struct Range {
  mlir::Value begin;
  mlir::Value end;
  std::int64_t length;
  // Its length is a multiple of whatever divides the axis and its steps.
  bool is_regular = true;
};

struct Step {
  tile::Dims dims;
  std::optional<tile::TileDim> run;
  mlir::Value start;      // the index of its first element
  mlir::Value run_start;  // the index of the first element of each run
  mlir::Value mask;       // null if the step is whole
  bool repeats = false;   // it is the main loop's, and not a head or a tail
};

class AxisLoops {
 public:
  using Body = llvm::function_ref<Carries(const Carries&)>;
  // The three dims that an axis may have in a tile.
  enum class Role : std::uint8_t { unroll, threads, run };

  static Extent task_count(const Nest& nest, const Schedule& schedule);

  // `row_start` gives the offset of an axis's aligned access at index 0, for the current steps of the other axes.
  AxisLoops(KernelBuilder& b, const Nest& nest, const Schedule& schedule, std::function<mlir::Value(int)> row_start);

  // Runs `body` for each step of the task's share of the grid, with the inner axes that have a single step taken too.
  // It leaves the axes `except` to the body.
  void over_grid(llvm::function_ref<void()> body, AxisSet except = 0);
  // Runs `body` for each step of these axes, the outermost first.
  Carries over(llvm::ArrayRef<int> axes, const Carries& carries, Body body);
  // Runs `body` on whole steps and then, one group at a time, on what is left.
  Carries over_range(int axis, const Range& range, Carries carries, Body body);
  Range range_of(int axis);
  // Makes one index the current step.
  void take_index(int axis, mlir::Value index) { steps_[axis] = {{}, std::nullopt, index, index, {}}; }
  // Makes the step from `position`, a multiple of its length, the current one; by default the task's first. It has a
  // mask if it may pass the end, unless the caller knows that it `is_whole`.
  void take_only_step(int axis, mlir::Value position = {}, bool is_whole = false);
  // Deals out the spans of a grid axis from the last to the first.
  void reverse(int axis);
  // Later loops along the axis take steps of another shape.
  void retile(int axis, const AxisTiling& tiling) { tilings_[axis] = tiling; }

  // Main loops then start at an aligned address. That is for sweeps that only write: lanes would change a sum's order.
  bool aligns_stores = false;

  const Step& step(int axis) const { return steps_[axis]; }
  tile::TileDim dim(int axis, Role role) const;
  tile::Dims dims_of(AxisSet axes) const;
  mlir::Value mask_of(AxisSet axes);
  mlir::Value index(int axis, DType dtype);
  // The quotient or remainder of each run's start by AXLE_PANEL.
  mlir::Value panel_index(int axis, ScalarOp op);
  // The positions of a step's elements from its start; of its runs only, if `dims` lacks the run.
  mlir::Value relative(int axis, llvm::ArrayRef<tile::TileDim> dims, DType dtype);

 private:
  const AxisTiling& tiling(int axis) const { return tilings_[axis]; }
  Range valid_range(int axis);
  bool divides(int axis, std::int64_t n) const;
  mlir::Value misalignment(int axis, mlir::Value index);
  mlir::Value store_misalignment(int axis, mlir::Value index);
  void take_step(int axis, mlir::Value position, std::int64_t unroll, mlir::Value limit, bool repeats);
  void take_in_bands(int rows, int columns);

  KernelBuilder& b_;
  const Nest& nest_;
  const Schedule& schedule_;
  std::function<mlir::Value(int)> row_start_;
  std::vector<AxisTiling> tilings_;
  std::vector<std::string> names_;
  std::vector<Step> steps_;
  std::vector<mlir::Value> blocks_;  // which span of each grid axis the task has
};

}  // namespace axle::lower
