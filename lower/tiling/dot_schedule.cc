// A fat dot on a CPU keeps a tile of results in three quarters of the vector registers. Each step multiplies a few
// vectors of the right operand by a few scalars of the left. Attention is that twice over with the queries in lanes,
// so keys and values are only ever read as scalars, where they lie, and softmax never crosses lanes.
//
// Every other chain puts depth and values in lanes, and holds its sums in registers.
#include "lower/tiling/dot_schedule.h"

#include <numeric>

#include <axle/abi.h>
#include <llvm/Support/MathExtras.h>

#include "lower/tiling/block_chain.h"
#include "lower/tiling/contraction.h"
#include "lower/tiling/few_rows.h"

namespace axle::lower {
namespace {

// A block of a panel this deep stays in the second cache while a task's rows pass over it.
constexpr std::int64_t depth_block = 512;
// A left operand that lies along its rows takes a cache line for each step, which the next tiles should find again.
constexpr std::int64_t strided_depth_block = 64;
// The scores of this many tiles of keys stay in the first cache.
constexpr std::int64_t key_block_steps = 10;
constexpr std::int64_t most_rows = 12;
constexpr std::int64_t least_row_steps = 4;
constexpr std::int64_t short_rows = 64;

class DotScheduler {
 public:
  DotScheduler(const Nest& nest, const Machine& machine, const Contraction& dot)
      : nest_(nest), machine_(machine), dot_(dot) {
    schedule_.axes.resize(nest.axes.size());
    schedule_.order.resize(nest.axes.size());
    std::iota(schedule_.order.begin(), schedule_.order.end(), 0);
    // The order of a sum's axes follows the left operand, which may be read where it lies.
    if (const std::optional<Access> read = read_behind(dot.left)) {
      for (const int axis : axes_in(dot.depth)) {
        if (nest.is_contiguous(*read, axis)) move_innermost(axis);
      }
    }
  }

  Schedule fat_dot() && {
    const int columns = tile_columns(machine_.live_vectors / 4);
    if (dot_.rows == 0) return finish(nest_.points(dot_.depth).bound());
    const int rows = row_axis();
    tile_rows(rows, columns);
    const std::optional<Access> left = read_behind(dot_.left);
    const auto stride = left ? left->stride_along(nest_.variable(schedule_.in_order(dot_.depth).back())) : std::nullopt;
    const bool is_strided = stride.value_or(1).bound() * element_bytes() > friendly_stride;
    const std::int64_t block = is_strided ? strided_depth_block : depth_block;
    const bool is_deep = nest_.points(dot_.depth).bound() > 2 * block;
    if (const std::int64_t run = transposing_run(rows, columns); (is_deep || run > 1) && !sums_blocks(nest_))
      schedule_.blocking = {rows, block, run};
    tiling(columns).span = column_span(columns);
    const std::int64_t step = tiling(rows).step();
    const std::int64_t others =
        std::max<std::int64_t>(1, nest_.points(nest_.grid & ~axis_bit(rows)).bound() / tiling(columns).span);
    const std::int64_t steps = divide_up(nest_.length(rows), step);
    const std::int64_t for_threads = std::min(divide_up(4 * machine_.few_tasks, others), steps / least_row_steps);
    const std::int64_t blocks =
        std::max({divide_up(steps, rows_in_scratch(columns, 0) / step), for_threads, std::int64_t{1}});
    tiling(rows).span = divide_up(steps, blocks) * step;
    move_innermost(rows);
    move_innermost(columns);
    return finish(nest_.points(dot_.depth).bound());
  }

  Schedule fat_chain(const Chain& chain) && {
    const int keys = std::countr_zero(chain.keys);
    const int values = chain.values != 0 ? nest_.longest(chain.values) : -1;
    std::int64_t unroll = machine_.live_vectors / 4;
    int queries = 0;
    // Narrower tiles leave scratch for more values; scores are computed again for each span of those.
    do {
      queries = tile_columns(unroll);
      tile_rows(keys, queries);
      unroll /= 2;
    } while (values >= 0 && unroll >= 2 &&
             rows_in_scratch(queries, key_block_steps * tiling(keys).step()) < nest_.length(values));
    if (values >= 0) {
      const std::int64_t block = key_block_steps * tiling(keys).step();
      tile_rows(values, queries);
      const std::int64_t step = tiling(values).step();
      tiling(values).span =
          std::min(divide_up(nest_.length(values), step), rows_in_scratch(queries, block) / step) * step;
      schedule_.blocking = {values, block, transposing_run(values, queries)};
    }
    move_innermost(queries);
    return finish(2 * nest_.points(dot_.depth).bound());
  }

  Schedule chain_in_registers(const Chain& chain) && {
    const std::int64_t vectors = machine_.is_gpu() ? 4 : machine_.live_vectors / 2;
    std::int64_t held = 1;
    if (dot_.depth != 0) put_in_lanes(schedule_.in_order(dot_.depth).back(), dot_.left, vectors, /*may_loop=*/true);
    if (chain.values != 0) {
      const int values = schedule_.in_order(chain.values).back();
      put_in_lanes(values, nest_.folds.front().ops.front()->getOperand(2), vectors, /*may_loop=*/false);
      held = tiling(values).unroll;
    }
    const AxisSet queries = dot_.columns & nest_.grid & ~nest_.parts;
    if (queries != 0) {
      const int axis = nest_.longest(queries);
      if (tile::NestOp(nest_.op).getFat()) give_threads(axis, machine_.threads);
      const std::int64_t room = (machine_.is_gpu() || chain.values != 0 ? 2 * vectors : vectors) / held;
      tiling(axis).unroll = llvm::bit_floor<std::uint64_t>(
          std::clamp<std::int64_t>(nest_.length(axis) / tiling(axis).threads, 1, std::min<std::int64_t>(room, 4)));
      if (!machine_.is_gpu() && nest_.length(axis) <= std::min<std::int64_t>(room, 4))
        tiling(axis).unroll = nest_.length(axis);
    }
    if (chain.keys != 0) {
      const int keys = nest_.longest(chain.keys);
      move_innermost(keys);
      give_threads(keys, machine_.threads);
      tiling(keys).unroll = machine_.is_gpu() ? 2 : 4;
      if (!machine_.is_gpu() && chain.values != 0 && std::has_single_bit(chain.keys) &&
          nest_.folds.front().ops.size() == 1) {
        schedule_.key_lanes =
            machine_.vector_bytes / size_of(tile::dtype_of(nest_.folds.front().ops.front()->getResult(0)));
        tiling(keys).unroll = 2;
      }
    }
    return finish(nest_.points(dot_.depth).bound() + nest_.points(chain.values).bound());
  }

 private:
  AxisTiling& tiling(int axis) { return schedule_.axes[axis]; }
  std::int64_t element_bytes() const { return size_of(tile::dtype_of(dot_.left)); }

  // One that fills several tiles in every call goes before one that only may. Of equals it is the last, along which
  // elements usually lie closest.
  int row_axis() const {
    return std::ranges::max(axes_in(dot_.rows), {}, [&](int axis) {
      const std::int64_t sure = nest_.extent(axis).factors().front().constant();
      return 2 * sure >= short_rows ? std::tuple(true, sure, axis) : std::tuple(false, nest_.length(axis), axis);
    });
  }

  void move_innermost(int axis) {
    llvm::erase(schedule_.order, axis);
    schedule_.order.push_back(axis);
  }

  int tile_columns(std::int64_t unroll) {
    const int axis = lane_axis(nest_, dot_);
    AxisTiling& columns = tiling(axis);
    columns.has_lanes = true;
    columns.run = machine_.vector_bytes / element_bytes();
    columns.unroll = std::min(unroll, divide_up(nest_.length(axis), columns.run));
    columns.is_single_step =
        nest_.length(axis) <= columns.step() && (nest_.extent(axis).is_static() || columns.unroll == 1);
    // Single vectors would leave the multipliers half idle.
    if (nest_.extent(axis).is_static())
      columns.masked_unroll = std::max<std::int64_t>(1, divide_up(nest_.length(axis) % columns.step(), columns.run));
    return axis;
  }

  void tile_rows(int axis, int columns) {
    AxisTiling& rows = tiling(axis);
    rows.unroll = std::min({3 * machine_.live_vectors / 2 / tiling(columns).unroll, most_rows, nest_.length(axis)});
    // Single rows leave the multipliers half idle, so what is left of a step is one step too, if that is known.
    const bool is_known = nest_.extent(axis).is_static() && has_axis(nest_.grid, axis);
    // A short axis takes a row less in each step if that fills the last one.
    const std::int64_t length = nest_.length(axis);
    const auto is_filled = [&](std::int64_t step) {
      return length % step == 0 || 3 * (length % step) >= 2 * rows.unroll;
    };
    if (is_known && length < short_rows && !is_filled(rows.unroll) && is_filled(rows.unroll - 1)) --rows.unroll;
    rows.tail_unroll = is_known ? nest_.length(axis) % rows.unroll : rows.unroll / 2;
  }

  // Narrow tiles that go down long rows would use few of the caches' sets. So they cross a whole panel before they move
  // down, where that leaves enough tasks.
  std::int64_t column_span(int columns) {
    const std::int64_t step = tiling(columns).step();
    const bool is_wide = nest_.length(columns) >= machine_.few_tasks * AXLE_PANEL;
    return is_wide && !schedule_.blocking && AXLE_PANEL % step == 0 ? AXLE_PANEL : step;
  }

  // How many rows of sums fit beside `taken` rows of other data.
  std::int64_t rows_in_scratch(int columns, std::int64_t taken) {
    return machine_.scratch_bytes / element_bytes() / tiling(columns).step() - taken - tiling(columns).run;
  }

  // Results that are stored along the rows are transposed on their way out of scratch.
  std::int64_t transposing_run(int rows, int columns) {
    const bool is_transposed = nest_.is_contiguous(Access(nest_.writes.front().ops.front()), rows);
    return is_transposed ? std::min<std::int64_t>(tiling(columns).run, llvm::PowerOf2Ceil(nest_.length(rows))) : 1;
  }

  void give_threads(int axis, std::int64_t most) {
    tiling(axis).thread_stride = schedule_.threads;
    tiling(axis).threads = std::min<std::int64_t>(most / schedule_.threads, llvm::PowerOf2Ceil(nest_.length(axis)));
    schedule_.threads *= tiling(axis).threads;
  }

  // Depth and values never meet in one tile, so on a GPU they share the first threads of a warp.
  void put_in_lanes(int axis, mlir::Value operand, std::int64_t vectors, bool may_loop) {
    AxisTiling& lanes = tiling(axis);
    const std::optional<Access> read = read_behind(operand);
    const std::int64_t bytes = machine_.is_gpu() && read ? size_of(tile::dtype_of(read->buffer())) : element_bytes();
    lanes.has_lanes = true;
    lanes.run = machine_.vector_bytes / bytes;
    vectors = std::max<std::int64_t>(1, vectors * std::min(bytes, element_bytes()) / element_bytes());
    const std::int64_t runs = divide_up(nest_.length(axis), lanes.run);
    lanes.threads = std::min<std::int64_t>(machine_.warp, llvm::PowerOf2Ceil(divide_up(runs, vectors)));
    lanes.thread_stride = 1;
    schedule_.threads = std::max(schedule_.threads, lanes.threads);
    const std::int64_t groups = divide_up(runs, lanes.threads);
    lanes.is_single_step = groups <= vectors || !may_loop;
    lanes.unroll = lanes.is_single_step ? std::min(groups, vectors) : 1;
  }

  Schedule finish(std::int64_t cost) {
    for (const int axis : axes_in(nest_.grid)) {
      if (tiling(axis).span == 0) tiling(axis).span = tiling(axis).step();
      if (machine_.is_gpu() || has_axis(nest_.parts, axis)) tiling(axis).is_single_step = true;
    }
    schedule_.threads = std::max(schedule_.threads, machine_.warp);
    schedule_.cost = std::max<std::int64_t>(cost, 1);
    return std::move(schedule_);
  }

  const Nest& nest_;
  const Machine& machine_;
  const Contraction& dot_;
  Schedule schedule_;
};

}  // namespace

std::optional<Schedule> schedule_dots(const Nest& nest, const Machine& machine) {
  if (const std::optional<BlockChain> chain = BlockChain::plan_fat(nest, machine)) return chain->schedule();
  const bool has_cpu_tiles = tile::NestOp(nest.op).getFat() && !machine.is_gpu();
  if (const std::optional<Chain> chain = as_chain(nest)) {
    DotScheduler scheduler(nest, machine, chain->scores);
    return has_cpu_tiles ? std::move(scheduler).fat_chain(*chain) : std::move(scheduler).chain_in_registers(*chain);
  }
  if (machine.is_gpu() && !tile::NestOp(nest.op).getFat()) {
    if (const std::optional<FewRows> linear = FewRows::of(nest)) return linear->schedule(machine);
  }
  const std::optional<Contraction> dot = has_cpu_tiles ? as_contraction(nest) : std::nullopt;
  return dot ? std::optional(DotScheduler(nest, machine, *dot).fat_dot()) : std::nullopt;
}

}  // namespace axle::lower
