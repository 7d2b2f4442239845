// The strategies differ only in which axes go in lanes. A map and an outer reduction put a grid axis there; an inner
// reduction puts there one axis of each inner loop, and pays for combining lanes once a row. An access that is
// contiguous along another axis gets a square tile, which is transposed in registers.
#include "lower/tiling/schedule.h"

#include <limits>
#include <numeric>

#include <axle/limits.h>
#include <llvm/Support/MathExtras.h>

#include "lower/tiling/contraction.h"
#include "lower/tiling/dot_schedule.h"
#include "lower/tiling/reducer.h"
#include "lower/tiling/reuse.h"

namespace axle::lower {
namespace {

// What a vector's worth of elements costs to move, in additions.
constexpr double contiguous_cost = 2;
constexpr double transposed_cost = 10;
constexpr double scattered_cost_per_lane = 2;
constexpr double lane_merge_cost = 10;

// Of the block that a CPU task transposes.
constexpr double transposed_side = 64;
constexpr std::int64_t scattered_run = 2048;
constexpr std::int64_t band_spans = 32;
constexpr std::int64_t conflicting_row = 1024;
constexpr std::int64_t wide_strip_bytes = 1024;

// Enough independent work in a step to hide the latency of arithmetic, and rows side by side to hide that of memory.
constexpr std::int64_t usual_unroll = 4;
// The arithmetic that one step may unroll to, which bounds code size.
constexpr std::int64_t step_cost_limit = 512;

std::int64_t ceil_power(std::int64_t n) { return static_cast<std::int64_t>(llvm::PowerOf2Ceil(n)); }
std::int64_t floor_power(std::int64_t n) { return std::int64_t{1} << llvm::Log2_64(std::max<std::int64_t>(n, 1)); }

// The dynamic side of a thin dot whose other side would fill tiles. Only calls in which it is short come here.
AxisSet short_axes(const Nest& nest, const Machine& machine) {
  const std::optional<Contraction> dot = machine.is_gpu() ? std::nullopt : as_contraction(nest);
  if (!dot) return 0;
  for (const auto& [side, other] : {std::pair(dot->rows, dot->columns), std::pair(dot->columns, dot->rows)}) {
    if (!nest.points(side).is_static() && nest.points(other).least() >= machine.vector_bytes) return side;
  }
  return 0;
}

class Scheduler {
 public:
  Scheduler(const Nest& nest, const Machine& machine)
      : nest_(nest), machine_(machine), inner_(nest.inner_loops()), short_(short_axes(nest, machine)) {
    schedule_.axes.resize(nest.axes.size());
    measure();
    choose_lanes();
    choose_partner();
    choose_order();
    if (machine.is_gpu()) {
      assign_threads();
      align_rows();
    }
    choose_unrolling();
    widen_strip();
    choose_spans();
    choose_band();
    plan_cache_use();
    align_stores();
  }

  Schedule take() && { return std::move(schedule_); }

 private:
  AxisTiling& tiling(int axis) { return schedule_.axes[axis]; }
  double points(AxisSet set) const { return std::max(1.0, static_cast<double>(nest_.points(set).bound())); }
  AxisSet tiled_grid() const { return nest_.grid & ~nest_.parts & ~nest_.serial; }
  bool has_inner_lanes() const { return (lanes_ & ~nest_.grid) != 0; }

  std::int64_t bytes_of(const Access& access) const { return nest_.bytes_of(access).bound(); }

  // Finds the arithmetic in the innermost loops, and how many vectors of each value that leaves room for.
  void measure() {
    std::int64_t widest = 4;
    for (mlir::Operation& op : *tile::NestOp(nest_.op).getBody()) {
      if (!inner_.empty() && (working_axes(nest_, &op) & ~nest_.grid) == 0) continue;
      schedule_.cost += element_cost(&op);
      if (mlir::isa<tile::ReadOp, tile::MapOp>(op) && tile::dtype_of(op.getResult(0)) == DType::f64) widest = 8;
    }
    vectors_ = floor_power(std::min(machine_.live_vectors * 4 / widest, step_cost_limit / schedule_.cost));
    sweeps_ = llvm::count_if(llvm::concat<const Sweep>(nest_.folds, nest_.writes),
                             [](const Sweep& sweep) { return sweep.axes != 0; });
    accesses_ = nest_.accesses;
    std::ranges::sort(accesses_, [&](const Access& a, const Access& b) {
      return bytes_of(a) != bytes_of(b) ? bytes_of(a) > bytes_of(b) : a.op()->isBeforeInBlock(b.op());
    });
  }

  // The heaviest access that is contiguous along the axis.
  const Access* main_access(int axis) const {
    const auto found =
        llvm::find_if(accesses_, [&](const Access& access) { return nest_.is_contiguous(access, axis); });
    return found == accesses_.end() ? nullptr : &*found;
  }

  // A CPU computes in 4-byte lanes. A GPU thread has no lanes to fill, only accesses.
  std::int64_t lane_count(int axis) const {
    const Access* access = machine_.is_gpu() ? main_access(axis) : nullptr;
    return machine_.vector_bytes / (access != nullptr ? size_of(tile::dtype_of(access->buffer())) : 4);
  }

  // The axis along which an access can be read in runs, if they are long enough to transpose.
  std::optional<int> run_axis(const Access& access) const {
    for (const int axis : axes_in(nest_.axes_of(access.op()) & ~nest_.parts & ~nest_.serial)) {
      if (nest_.is_contiguous(access, axis) && nest_.length(axis) > 1) return axis;
    }
    return std::nullopt;
  }

  double access_cost(const Access& access, std::optional<int> lanes) const {
    if (!lanes || nest_.is_contiguous(access, *lanes)) return contiguous_cost;
    // Stores are better left as they are, since they can then be aligned.
    return run_axis(access) ? transposed_cost + (mlir::isa<tile::WriteOp>(access.op()) ? 1 : 0)
                            : scattered_cost_per_lane * static_cast<double>(lane_count(*lanes));
  }

  // The cost of the ops that vary along some axis of `scope`, if these axes are in lanes.
  double estimate(AxisSet lanes, AxisSet scope) const {
    double total = 0;
    for (mlir::Operation& op : *tile::NestOp(nest_.op).getBody()) {
      const AxisSet axes = working_axes(nest_, &op);
      if ((axes & scope) == 0) continue;
      const auto axis = (axes & lanes) != 0 ? std::optional(std::countr_zero(axes & lanes)) : std::nullopt;
      double vectors = points(axes & ~short_);
      if (axis && !has_axis(short_, *axis)) {
        const std::int64_t length = nest_.length(*axis);
        vectors *= static_cast<double>(divide_up(length, lane_count(*axis))) / static_cast<double>(length);
      }
      auto cost = static_cast<double>(element_cost(&op));
      if (mlir::isa<tile::ReadOp, tile::WriteOp>(op)) {
        const Access access(&op);
        cost = access_cost(access, axis);
        // What is too large to be copied first is transposed again for each row that sweeps it.
        if (!machine_.is_gpu() && (axes & ~nest_.grid) != 0 && bytes_of(access) > machine_.cache_bytes)
          cost += (cost - contiguous_cost) * (points(nest_.grid & ~axes & ~short_) - 1);
      }
      total += vectors * cost;
      if (mlir::isa<tile::FoldOp>(op) && axis && !has_axis(nest_.grid, *axis)) {
        total += points(nest_.grid & ~short_) * lane_merge_cost * op.getNumResults();
      }
    }
    return total;
  }

  // The cheapest of `start` and its unions with one axis of `candidates`; later axes win ties.
  AxisSet cheapest(AxisSet start, AxisSet candidates, AxisSet scope) const {
    AxisSet best = start;
    for (const int axis : axes_in(candidates)) {
      if (best == start || estimate(start | axis_bit(axis), scope) <= estimate(best, scope))
        best = start | axis_bit(axis);
    }
    return best;
  }

  // Scattered writes that wait for one another gain nothing from lanes.
  AxisSet outer_lane_candidates() const {
    if (nest_.serial == 0 || !inner_.empty()) return tiled_grid();
    const std::optional<int> axis = run_axis(Access(nest_.writes.front().ops.front()));
    return axis ? axis_bit(*axis) : 0;
  }

  void choose_lanes() {
    constexpr AxisSet everything = ~AxisSet{0};
    AxisSet taken = 0;
    for (const AxisSet loops : inner_) {
      if ((loops & lanes_) == 0) lanes_ = cheapest(lanes_, loops & ~taken, loops);
      taken |= loops;
    }
    // Two loops that chose apart may meet in a third, and a value has room for one axis in lanes.
    for (const AxisSet loops : inner_) lanes_ &= ~loops | std::bit_floor(loops & lanes_);
    const AxisSet outer = cheapest(0, outer_lane_candidates(), everything);
    if (outer != 0 && (lanes_ == 0 || estimate(outer, everything) < estimate(lanes_, everything))) lanes_ = outer;
    for (const int axis : axes_in(lanes_)) {
      tiling(axis).has_lanes = true;
      tiling(axis).run = lane_count(axis);
      vectors_ = std::min(vectors_, machine_.live_vectors * (machine_.vector_bytes / 4) / lane_count(axis));
    }
    vectors_ = std::max<std::int64_t>(vectors_, 1);
  }

  // The rows of a narrow strip that lie a multiple of a page apart evict one another from the caches. A running sum
  // down them has no second sweep to split off, so it takes a wide strip instead, whose totals wait on the stack.
  void widen_strip() {
    if (!nest_.running_sum || has_inner_lanes() || lanes_ == 0 || !machine_.streams(bytes_of(accesses_.front())))
      return;
    const int axis = std::countr_zero(lanes_);
    if (partner_ != 0 || !nest_.extent(axis).is_multiple_of(conflicting_row)) return;
    const std::int64_t share = nest_.length(axis) / machine_.few_tasks / lane_count(axis);
    tiling(axis).unroll =
        floor_power(std::min({wide_strip_bytes / machine_.vector_bytes, share, step_cost_limit / schedule_.cost}));
    tiling(nest_.number_of(tile::RunningSumOp(nest_.running_sum).getAxis().getDefiningOp<tile::AxisOp>())).unroll = 1;
    schedule_.prefetches_stores = true;
  }

  void choose_partner() {
    for (const Access& access : accesses_) {
      const AxisSet lanes = nest_.axes_of(access.op()) & lanes_;
      const std::optional<int> axis = run_axis(access);
      if (lanes == 0 || !axis || has_axis(lanes_, *axis)) continue;
      const std::int64_t most = std::min(lane_count(std::countr_zero(lanes)), std::max(usual_unroll, 4 * vectors_));
      tiling(*axis).run = std::min({most, lane_count(*axis), ceil_power(nest_.length(*axis))});
      vectors_ = std::max<std::int64_t>(1, vectors_ / tiling(*axis).run);
      partner_ = axis_bit(*axis);
      return;
    }
  }

  // Axes with long strides go outside, and lanes innermost.
  void choose_order() {
    const auto depth = [&](int axis) {
      if (has_axis(nest_.parts, axis)) return -std::numeric_limits<double>::infinity();
      if (has_axis(lanes_, axis)) return 1.0;
      for (const Access& access : accesses_) {
        const std::optional<Extent> stride = access.stride_along(nest_.variable(axis));
        if (stride) return -static_cast<double>(stride->bound());
      }
      return 0.0;
    };
    schedule_.order.resize(nest_.axes.size());
    std::iota(schedule_.order.begin(), schedule_.order.end(), 0);
    std::ranges::sort(schedule_.order, {}, [&](int axis) { return std::pair(depth(axis), axis); });
    AxisSet serial = nest_.serial;
    for (int& axis : schedule_.order) {
      if (!has_axis(nest_.serial, axis)) continue;
      axis = std::countr_zero(serial);
      serial &= serial - 1;
    }
  }

  // Gives the next bits of the thread's number to these axes, which never run together.
  void share_threads(AxisSet axes, std::int64_t most, std::int64_t runs_per_thread = 1) {
    const std::int64_t stride = schedule_.threads;
    for (const int axis : axes_in(axes)) {
      if (tiling(axis).threads > 1) continue;
      const std::int64_t runs = divide_up(nest_.length(axis), tiling(axis).run);
      const std::int64_t wanted = std::max(std::min(runs, machine_.warp), divide_up(runs, runs_per_thread));
      tiling(axis).threads = std::clamp<std::int64_t>(most / stride, 1, ceil_power(wanted));
      tiling(axis).thread_stride = stride;
      schedule_.threads = std::max(schedule_.threads, stride * tiling(axis).threads);
    }
  }

  // Where tasks are few, narrow ones with most threads along the reduction save splitting it, and so a kernel.
  std::int64_t outer_lane_threads() const {
    if (lanes_ == 0 || nest_.serial != 0) return machine_.warp;
    const auto runs = static_cast<std::int64_t>(points(nest_.grid)) / lane_count(std::countr_zero(lanes_));
    // Two runs fill a sector of memory.
    const std::int64_t narrow = std::clamp<std::int64_t>(floor_power(2 * runs / machine_.few_tasks), 2, machine_.warp);
    const std::int64_t longest = machine_.serial_groups * machine_.threads / narrow;
    const bool is_short =
        llvm::all_of(inner_, [&](AxisSet loops) { return points(loops) <= static_cast<double>(longest); });
    return is_short ? narrow : machine_.warp;
  }

  void assign_threads() {
    std::int64_t lane_threads = machine_.threads;
    // Neighbours along both axes of a transposed tile must share a warp for both to fill their memory sectors.
    if (partner_ != 0) {
      lane_threads = machine_.warp / 4;
    } else if (!inner_.empty() && !has_inner_lanes()) {
      lane_threads = outer_lane_threads();
    }
    share_threads(lanes_, lane_threads, std::min(usual_unroll, vectors_));
    share_threads(partner_, machine_.threads);
    AxisSet innermost = 0;
    for (const AxisSet loops : inner_) innermost |= axis_bit(schedule_.in_order(loops).back());
    // Two of them may meet in one loop, which then keeps one.
    for (const AxisSet loops : inner_) innermost &= ~loops | axis_bit(schedule_.in_order(loops).back());
    if (!has_inner_lanes()) share_threads(innermost, machine_.threads);
    for (const int axis : llvm::reverse(schedule_.in_order(tiled_grid())))
      share_threads(axis_bit(axis), machine_.threads);
    schedule_.threads = std::max(schedule_.threads, machine_.warp);
  }

  // A GPU's wide accesses must be aligned, and rows of odd length do not start so.
  void align_rows() {
    if (partner_ != 0 || nest_.serial != 0 || (!inner_.empty() && !has_inner_lanes())) return;
    for (const int axis : axes_in(lanes_)) {
      const Access* access = main_access(axis);
      const std::int64_t run = tiling(axis).run;
      if (access == nullptr || (nest_.axes_of(access->op()) & ~nest_.grid & ~axis_bit(axis)) != 0) continue;
      const bool starts_vary = llvm::any_of(llvm::enumerate(access->indices()), [&](const auto& term) {
        return term.value() != nest_.variable(axis) && !access->stride(term.index()).is_multiple_of(run);
      });
      // The start of a row must be known before any inner loop runs.
      const bool needs_folds =
          llvm::any_of(access->indices(), [&](mlir::Value index) { return nest_.depth_of(index) > 0; });
      if (starts_vary && !needs_folds && nest_.length(axis) >= usual_unroll * run)
        tiling(axis).aligned_access = access->op();
    }
  }

  std::int64_t groups_in(int axis) {
    return divide_up(nest_.length(axis) + tiling(axis).slack(), tiling(axis).group());
  }

  // How many groups of a lanes axis make a step, when its rows are too long to hold whole.
  std::int64_t lane_unroll(int axis, bool unrolls_rows) {
    if (!has_axis(nest_.grid, axis)) return machine_.is_gpu() || unrolls_rows ? usual_unroll : 2 * usual_unroll;
    // Wider tiles are fewer, and that matters unless a CPU task runs many of them or one sweep can be split instead.
    const auto groups = static_cast<std::int64_t>(points(nest_.grid)) / tiling(axis).group();
    const std::int64_t room = floor_power(groups / machine_.few_tasks);
    if (machine_.is_gpu()) return inner_.empty() ? std::min(usual_unroll, room / 2) : 1;
    if (inner_.empty()) return usual_unroll;
    return sweeps_ == 1 ? vectors_ / 2 : std::min(vectors_ / 2, std::max<std::int64_t>(room, 2));
  }

  // Rows side by side hide latency, but take room in the cache that further sweeps need, and cannot all be aligned.
  bool can_unroll_rows() const {
    if (machine_.is_gpu() || !has_inner_lanes()) return false;
    constexpr std::int64_t longest_swept_row = 1024;
    const bool has_long_rows = llvm::any_of(inner_, [&](AxisSet loops) { return points(loops) > longest_swept_row; });
    return points(tiled_grid()) >= static_cast<double>(usual_unroll * machine_.few_tasks) &&
           (sweeps_ == 1 || !has_long_rows);
  }

  void choose_unrolling() {
    const bool unrolls_rows = can_unroll_rows();
    std::int64_t most = 1;
    for (const int axis : axes_in(lanes_)) {
      AxisTiling& lanes = tiling(axis);
      const bool is_static = nest_.extent(axis).is_static();
      // A CPU pays for each masked group that a short call leaves empty, so it holds no dynamic row whole.
      const bool holds_row = !has_axis(nest_.grid, axis) && (machine_.is_gpu() || is_static);
      const std::int64_t usual = std::clamp<std::int64_t>(lane_unroll(axis, unrolls_rows), 1, vectors_);
      const std::int64_t whole = holds_row ? vectors_ + (lanes.slack() > 0 ? 1 : 0) : is_static ? usual : 1;
      lanes.is_single_step = groups_in(axis) <= whole;
      lanes.unroll = lanes.is_single_step ? groups_in(axis) : std::min(usual, floor_power(groups_in(axis)));
      most = std::max(most, lanes.unroll);
    }
    // What room is left goes to rows side by side, or to more terms of an outer reduction in each step.
    const auto unroll = [&](AxisSet candidates) {
      const llvm::SmallVector<int> axes = schedule_.in_order(candidates);
      if (axes.empty() || has_axis(lanes_ | partner_, axes.back())) return;
      const std::int64_t groups = nest_.length(axes.back()) / tiling(axes.back()).group();
      tiling(axes.back()).unroll = floor_power(std::min({usual_unroll, vectors_ / most, groups}));
    };
    if (unrolls_rows) unroll(tiled_grid());
    if (!has_inner_lanes()) llvm::for_each(inner_, unroll);
    for (const int axis : axes_in(~lanes_ & ~nest_.parts & llvm::maskTrailingOnes<AxisSet>(nest_.axes.size()))) {
      tiling(axis).is_single_step = tiling(axis).group() > 1 && nest_.length(axis) <= tiling(axis).step();
    }
  }

  // A GPU task is one tile. A CPU task grows, from the innermost axis outwards, until it is worth handing out.
  void choose_spans() {
    double elements = 1;
    for (const AxisSet loops : inner_) {
      double count = 1;
      for (const int axis : axes_in(loops)) count *= static_cast<double>(nest_.length(axis));
      elements = std::max(elements, count);
    }
    for (const int axis : axes_in(nest_.grid)) elements *= static_cast<double>(tiling(axis).step());
    for (const int axis : axes_in(nest_.serial)) {
      tiling(axis).span = std::max<std::int64_t>(nest_.extent(axis).bound(), 1);
      elements *= static_cast<double>(nest_.length(axis));
    }
    const auto wanted = static_cast<double>(machine_.task_cost) / static_cast<double>(schedule_.cost);
    for (const int axis : llvm::reverse(schedule_.in_order(nest_.grid & ~nest_.serial))) {
      AxisTiling& grid = tiling(axis);
      std::int64_t steps = 1;
      if (machine_.is_gpu() || has_axis(nest_.parts, axis)) {
        grid.is_single_step = true;
      } else {
        // A transposing task is kept square, so that it touches few pages on either side.
        const bool is_side = has_axis(lanes_, axis) && (partner_ & nest_.grid) != 0;
        double room = is_side ? transposed_side / static_cast<double>(grid.step()) : wanted / elements;
        // A scatter jumps from row to row, so it takes enough of each for memory to stream.
        if (nest_.serial != 0 && inner_.empty() && has_axis(lanes_, axis)) {
          const std::int64_t run = std::min(scattered_run, nest_.length(axis) / machine_.few_tasks) / grid.step();
          room = std::max(room, static_cast<double>(run));
        }
        steps =
            std::clamp<std::int64_t>(static_cast<std::int64_t>(room), 1, divide_up(nest_.length(axis), grid.step()));
      }
      grid.span = steps * grid.step();
      elements *= static_cast<double>(steps);
    }
  }

  // An operand that every row of the grid sweeps, as in distances between two sets, should be found in cache again.
  void choose_band() {
    const llvm::SmallVector<int> grid = schedule_.in_order(nest_.grid);
    if (machine_.is_gpu() || nest_.folds.empty() || grid.size() < 2 || nest_.grid != tiled_grid()) return;
    const auto is_swept_again = [&](const Access& access) {
      const AxisSet axes = nest_.axes_of(access.op());
      const Extent row = nest_.points(axes & (~nest_.grid | axis_bit(grid.back())));
      return has_axis(axes, grid.back()) && !has_axis(axes, grid[grid.size() - 2]) &&
             (row * size_of(tile::dtype_of(access.buffer()))).bound() > machine_.cache_bytes;
    };
    if (llvm::any_of(accesses_, is_swept_again)) schedule_.band = band_spans;
  }

  void plan_cache_use() {
    std::int64_t read_bytes = 0;
    for (const Access& access : accesses_) {
      if (mlir::isa<tile::WriteOp>(access.op())) continue;
      read_bytes += schedule_.tile_points(nest_, nest_.axes_of(access.op())) * size_of(tile::dtype_of(access.buffer()));
    }
    schedule_.keeps_rows_cached = read_bytes <= machine_.cache_bytes;
    std::int64_t room = machine_.scratch_bytes;
    for (const mlir::Value value : values_worth_keeping(nest_)) {
      const AxisSet axes = nest_.axes_of(value);
      const std::int64_t bytes = schedule_.tile_points(nest_, axes) * size_of(tile::dtype_of(value));
      const bool is_in_registers =
          llvm::all_of(axes_in(axes & ~nest_.grid), [&](int axis) { return tiling(axis).is_single_step; });
      if (is_in_registers || bytes > room) continue;
      room -= bytes;
      schedule_.kept.push_back(value);
    }
  }

  void align_stores() {
    if (llvm::any_of(accesses_, [](const Access& access) { return access.is_in_panels(); })) return;
    // Addresses would decide the order of a running sum, and which task has which column of a serial nest.
    if (nest_.running_sum || nest_.serial != 0) return;
    constexpr std::int64_t least_groups = 16;
    for (const Access& access : accesses_) {
      const AxisSet lanes = nest_.axes_of(access.op()) & lanes_;
      if (!mlir::isa<tile::WriteOp>(access.op()) || !machine_.streams(bytes_of(access)) || lanes == 0) continue;
      const int axis = std::countr_zero(lanes);
      const bool is_innermost = inner_.empty() || !has_axis(nest_.grid, axis);
      const bool has_one_loop =
          llvm::count_if(nest_.writes, [&](const Sweep& sweep) { return has_axis(sweep.axes, axis); }) <= 1;
      if (is_innermost && has_one_loop && !access.is_indirect() && nest_.is_contiguous(access, axis) &&
          !tiling(axis).is_single_step && groups_in(axis) >= least_groups && tiling(axis).aligned_store == nullptr) {
        tiling(axis).aligned_store = access.op();
      }
    }
  }

  const Nest& nest_;
  const Machine& machine_;
  const llvm::SmallVector<AxisSet> inner_;
  const AxisSet short_;
  std::vector<Access> accesses_;  // the heaviest first
  std::int64_t vectors_ = 1;      // of each value in one step
  std::int64_t sweeps_ = 0;       // that have loops of their own
  AxisSet lanes_ = 0;
  AxisSet partner_ = 0;  // the other axis of a transposed tile
  Schedule schedule_;
};

}  // namespace

llvm::SmallVector<int> Schedule::in_order(AxisSet set) const {
  return llvm::filter_to_vector(order, [&](int axis) { return has_axis(set, axis); });
}

std::int64_t Schedule::tile_points(const Nest& nest, AxisSet set) const {
  std::int64_t count = 1;
  for (const int axis : axes_in(set)) {
    const std::int64_t groups =
        has_axis(nest.grid, axis) ? axes[axis].unroll : divide_up(nest.length(axis), axes[axis].group());
    count = std::min(count, limits::tensor_bytes / groups / axes[axis].group()) * groups * axes[axis].group();
  }
  return count;
}

Schedule schedule_nest(const Nest& nest, const Machine& machine) {
  std::optional<Schedule> schedule = schedule_dots(nest, machine);
  return schedule ? *std::move(schedule) : Scheduler(nest, machine).take();
}

std::int64_t element_cost(mlir::Operation* op) {
  if (auto fold = mlir::dyn_cast<tile::FoldOp>(op)) return cost_of(fold);
  if (mlir::isa<tile::RunningSumOp>(op)) return 8;
  if (mlir::isa<tile::ReadOp, tile::WriteOp>(op)) return Access(op).is_scattered() ? 32 : 2;
  auto map = mlir::dyn_cast<tile::MapOp>(op);
  return map ? tile::cost_of(map.getKind(), tile::dtype_of(map)) : 0;
}

AxisSet working_axes(const Nest& nest, mlir::Operation* op) {
  AxisSet axes = nest.axes_of(op);
  for (const mlir::Value operand : op->getOperands()) axes |= nest.axes_of(operand);
  return axes;
}

}  // namespace axle::lower
