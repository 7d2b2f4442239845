#include "lower/tiling/block_chain.h"

#include <axle/abi.h>

#include "lower/tiling/fold_sweep.h"
#include "lower/tiling/gpu_tiles.h"
#include "lower/tiling/mask_bounds.h"
#include "lower/tiling/reducer.h"

namespace axle::lower {
namespace {

using mlir::Value;
using Role = AxisLoops::Role;

// A tensor core sums this many terms at once.
constexpr std::int64_t fragment_side = 16;
// Registers and shared memory hold this much depth, of all the dots together, and this many values. Scores are computed
// again for each span of those.
constexpr std::int64_t most_depth = 256;
constexpr std::int64_t most_values = 128;

// Tasks go through as many heads together as have this many keys and values, which stay in the cache.
constexpr std::int64_t cached_elements = 8 << 20;

// The bf16 or f16 of which an f32 is the widening, or null.
Value narrow_behind(Value wide) {
  const Value narrow = tile::before_cast(wide);
  return tile::dtype_of(wide) == DType::f32 && is_narrow_float(tile::dtype_of(narrow)) ? narrow : Value();
}

// The f32 of which a narrow float is the rounding, or else itself.
Value before_rounding(Value narrow) {
  const Value wide = tile::before_cast(narrow);
  return tile::dtype_of(wide) == DType::f32 ? wide : narrow;
}

bool is_plain_exp_sum(tile::FoldOp fold) {
  return is_exp_sum(fold) && fold.getInputs().size() == 1 && tile::dtype_of(fold.getResult(0)) == DType::f32;
}

// Along the columns of a tensor core's operand or result.
AxisTiling fragment_columns(std::int64_t count) {
  const auto whole = static_cast<std::int64_t>(llvm::alignTo(count, fragment_side));
  return {.unroll = whole / 8, .threads = 4, .thread_stride = 1, .run = 2, .has_lanes = true, .span = whole};
}

std::int64_t staged_width(std::int64_t count, bool is_mapped) {
  return std::max<std::int64_t>(llvm::PowerOf2Ceil(count), is_mapped ? AXLE_BOX_SIDE : fragment_side);
}

}  // namespace

std::optional<BlockChain> BlockChain::plan(const Nest& nest, const Machine& machine) {
  const std::optional<Chain> chain = machine.is_gpu() ? as_chain(nest) : std::nullopt;
  if (!chain || nest.folds.size() != 1 || !std::has_single_bit(chain->keys) || nest.writes.back().axes != 0)
    return std::nullopt;
  BlockChain planned(nest, std::countr_zero(chain->keys));
  if (!planned.find_operands(*chain)) return std::nullopt;
  planned.choose_tiles(machine);
  return planned;
}

std::optional<BlockChain> BlockChain::plan_fat(const Nest& nest, const Machine& machine) {
  return tile::NestOp(nest.op).getFat() ? plan(nest, machine) : std::nullopt;
}

bool BlockChain::find_operands(const Chain& chain) {
  const Nest& nest = *nest_;
  const auto longest = [&](AxisSet axes) {
    return std::ranges::max(axes_in(axes), {}, [&](int axis) { return nest.length(axis); });
  };
  const auto has_keys = [&](Value x) { return has_axis(nest.axes_of(x), keys_); };
  AxisSet queries = nest.grid & ~nest.parts;
  std::int64_t depth = 0;
  for (const Sweep& dot : nest.nested) {
    mlir::Operation* fold = dot.ops.front();
    if (!is_product(fold) || !std::has_single_bit(dot.axes)) return false;
    Value held = narrow_behind(fold->getOperand(0));
    Value staged = narrow_behind(fold->getOperand(1));
    if (!held || !staged || held.getType() != staged.getType() || has_keys(held) == has_keys(staged)) return false;
    if (has_keys(held)) std::swap(held, staged);
    products_.push_back({fold->getResult(0), held, staged, std::countr_zero(dot.axes)});
    queries &= nest.axes_of(held) & ~nest.axes_of(staged);
    depth += staged_width(nest.length(products_.back().depth), /*is_mapped=*/false);
  }
  if (chain.values != 0) {
    auto fold = mlir::cast<tile::FoldOp>(nest.folds.front().ops.front());
    values_ = narrow_behind(chain.weighed);
    const Value weights = narrow_behind(chain.weights);
    const bool is_rounded = is_product(fold) ? weights && values_ && weights.getType() == values_.getType()
                                             : fold->hasAttr(ir::rounds_attribute);
    if (!values_ || !is_rounded || nest.folds.front().ops.size() > 1 || nest.depth_of(values_) > 0) return false;
    values_axis_ = longest(chain.values);
    queries &= ~nest.axes_of(values_);
  }
  if (queries == 0 || depth > most_depth) return false;
  queries_ = longest(queries);
  return true;
}

llvm::SmallVector<std::pair<Value, int>> BlockChain::staged_operands() const {
  auto operands =
      llvm::map_to_vector(products_, [](const Product& product) { return std::pair(product.staged, product.depth); });
  if (values_) operands.emplace_back(values_, values_axis_);
  return operands;
}

void BlockChain::choose_tiles(const Machine& machine) {
  const Nest& nest = *nest_;
  is_mapped_ = machine.has_warp_groups && llvm::all_of(staged_operands(), [&](const auto& operand) {
                 const std::optional<Access> read = strided_read_behind(operand.first);
                 return read && nest.is_contiguous(*read, operand.second) &&
                        StagedMatrix{*read, operand.second, {keys_}}.can_be_mapped(nest);
               });
  schedule_.axes.resize(nest.axes.size());
  for (const int axis : axes_in(nest.grid)) schedule_.axes[axis] = {.is_single_step = true, .span = 1};
  ChainShape shape = {nest.length(queries_), 0, 0, std::ssize(products_), 0};
  for (const Product& product : products_) {
    shape.depth += fragment_columns(nest.length(product.depth)).span;
    shape.staged += staged_width(nest.length(product.depth), is_mapped_);
    // This serves the careful sweep.
    schedule_.axes[product.depth] = fragment_columns(fragment_side);
  }
  if (values_) {
    const std::int64_t values = std::min(nest.length(values_axis_), most_values);
    schedule_.axes[values_axis_] = fragment_columns(is_mapped_ ? staged_width(values, is_mapped_) : values);
    schedule_.axes[values_axis_].is_single_step = true;
    shape.values = schedule_.axes[values_axis_].span;
    shape.staged += staged_width(values, is_mapped_);
  }
  // A value for each key takes half as many registers as the scores of 16 queries, and one for each score as many.
  shape.scores += llvm::count_if(nest.accesses, [&](const Access& access) {
    const AxisSet axes = nest.axes_of(access.op());
    return has_axis(axes, keys_) && (axes & ~nest.grid) == axis_bit(keys_) &&
           !(values_ && has_axis(axes, values_axis_));
  });
  const ChainTile chosen = chain_tile(shape, is_mapped_);
  resident_ = chosen.resident;
  // Tensor cores make a score cost about as much as its exp.
  schedule_.cost = tile::cost_of(ScalarOp::exp, DType::f32);
  schedule_.threads = chosen.warps * machine.warp;
  schedule_.axes[keys_] = fragment_columns(chosen.keys);
  schedule_.axes[queries_] = {.unroll = chosen.warp_queries / 8,
                              .threads = 8 * chosen.warps,
                              .thread_stride = 4,
                              .is_single_step = true,
                              .span = chosen.warp_queries * chosen.warps};
  schedule_.order = axes_in(nest.grid & ~axis_bit(queries_));
  if (!schedule_.order.empty())
    schedule_.band = std::max<std::int64_t>(cached_elements / shape.staged / nest.length(keys_), 1);
  schedule_.order.push_back(queries_);
  llvm::append_range(schedule_.order, axes_in(~nest.grid & llvm::maskTrailingOnes<AxisSet>(nest.axes.size())));
}

struct BlockChain::Writer {
  const BlockChain& chain;
  KernelBuilder& b;
  AxisLoops& loops;
  TileOf tile_of;
  const Nest& nest = *chain.nest_;
  const Sweep& sweep = nest.folds.front();
  const AxisTiling& keys = chain.schedule_.axes[chain.keys_];

  // What `body` gives with a single step of another shape along the axis.
  template <class Body>
  auto retiled(int axis, const AxisTiling& tiling, const Body& body) {
    loops.retile(axis, tiling);
    loops.take_only_step(axis);
    auto result = b.scoped(body);
    loops.retile(axis, chain.schedule_.axes[axis]);
    loops.take_only_step(axis);
    return result;
  }

  Value slice_dot(Value left, Value slice, Value sum, bool across = false) {
    return tile::SliceDotOp::create(b, sum.getType(), left, slice, sum, across);
  }

  Value weights() const { return as_chain(nest).value_or(Chain{}).weights; }

  // Each warp looks at all the task's queries, so none waits for another.
  MaskBounds bounds() {
    const Range all = loops.range_of(chain.keys_);
    auto fold = mlir::cast<tile::FoldOp>(sweep.ops.front());
    if (sweep.ops.size() > 1 || (!adds(fold) && !is_exp_sum(fold))) return {all, all, {}};
    constexpr std::int64_t warp = 32;
    const std::int64_t span = chain.schedule_.axes[chain.queries_].span;
    return retiled(chain.queries_, {.unroll = span / warp, .threads = warp, .thread_stride = 1, .span = span},
                   [&] { return mask_bounds(b, loops, nest, chain.keys_, weights(), is_exp_sum(fold), tile_of); });
  }

  Value hold(const Product& product) {
    const AxisSet axes = axis_bit(chain.queries_) | axis_bit(product.depth);
    return retiled(product.depth, fragment_columns(nest.length(product.depth)), [&] {
      const Value held = tile_of(product.held);
      const Value zero = b.zero(tile::dtype_of(held));
      return b.spread(b.where(loops.step(product.depth).mask, held, zero), loops.dims_of(axes));
    });
  }

  // What does not depend on the keys is computed before their loop.
  void compute_invariants() {
    for (mlir::Operation* op : nest.cone_of(sweep.ops, axis_bit(chain.keys_))) {
      for (const Value operand : op->getOperands()) {
        if (!mlir::isa<tile::BufferType>(operand.getType()) && (nest.axes_of(operand) & ~nest.grid) == 0)
          tile_of(operand);
      }
    }
  }

  // The four threads that share a query keep states of their own, but for what tensor cores sum for all of them.
  Carries identity() {
    const tile::TileDim threads = loops.dim(chain.keys_, Role::threads);
    Carries states;
    for (mlir::Operation* op : sweep.ops) {
      auto fold = mlir::cast<tile::FoldOp>(op);
      for (const auto [member, empty] : llvm::enumerate(identity_of(b, fold))) {
        tile::Dims dims = loops.step(chain.queries_).dims;
        if (chain.values_ && member + 1 == fold.getNumResults()) {
          llvm::append_range(dims, loops.step(chain.values_axis_).dims);
        } else if (!chain.values_ || member == 1) {
          dims.push_back(threads);
        }
        states.push_back(b.spread(empty, dims));
      }
    }
    return states;
  }

  // Gives each fold, with its state, to `update`.
  Carries for_each_state(const Carries& states, llvm::function_ref<Tuple(tile::FoldOp, const Tuple&)> update) const {
    Carries result;
    for (mlir::Operation* fold : sweep.ops) {
      const auto state = Tuple(llvm::ArrayRef(states).slice(result.size(), fold->getNumResults()));
      llvm::append_range(result, update(mlir::cast<tile::FoldOp>(fold), state));
    }
    return result;
  }

  // What a step reads for its keys is asked for before the dots, which hide the wait.
  void read_early() {
    for (mlir::Operation* op : nest.cone_of(sweep.ops, axis_bit(chain.keys_))) {
      const bool is_of_scores = (nest.axes_of(op) & ~nest.grid & ~axis_bit(chain.keys_)) == 0 &&
                                !(chain.values_ && has_axis(nest.axes_of(op), chain.values_axis_));
      if (mlir::isa<tile::ReadOp>(op) && is_of_scores && nest.depth_of(op->getResult(0)) == 0)
        tile_of(op->getResult(0));
    }
  }

  // Most steps lie where no mask hides anything, and are spared the comparisons.
  Carries masked_or_not(const MaskBounds& known, Value position, llvm::function_ref<Carries()> body) {
    const Value begins_inside = b.map(ScalarOp::greater_equal, {position, known.clear.begin});
    const Value ends_inside = b.map(ScalarOp::less_equal, {b.add(position, b.integer(keys.step())), known.clear.end});
    if (known.conditions.empty() && !loops.step(chain.keys_).mask) return body();
    const auto in_step = [&](bool is_clear) {
      loops.take_only_step(chain.keys_, position, is_clear);
      for (const auto& [condition, value] : known.conditions) {
        if (is_clear) b.remember(condition, b.integer(value ? 1 : 0, DType::boolean));
      }
      return body();
    };
    return b.choose(b.both(begins_inside, ends_inside), [&] { return in_step(true); }, [&] { return in_step(false); });
  }

  Carries absorb_step(const Carries& states, mlir::ValueRange held, mlir::ValueRange slices, const MaskBounds& known) {
    const Step step = loops.step(chain.keys_);
    const tile::Dims dims = loops.dims_of(axis_bit(chain.queries_) | axis_bit(chain.keys_));
    read_early();
    const Value zeros = b.spread(b.zero(DType::f32), dims);
    for (const auto [product, left, slice] : llvm::zip(chain.products_, held, slices))
      b.remember(product.sum, slice_dot(left, slice, zeros, /*across=*/true));
    tile::Dims own = step.dims;
    llvm::erase(own, loops.dim(chain.keys_, Role::threads));
    const auto seen = [&](Value x, ScalarOp op) {
      return masked_or_not(known, step.start, [&]() -> Carries {
        return {b.spread(b.where(loops.step(chain.keys_).mask, tile_of(x), neutral(b, op, DType::f32)), dims)};
      })[0];
    };
    return for_each_state(states, [&](tile::FoldOp fold, const Tuple& state) -> Tuple {
      if (chain.values_ && is_product(fold)) {
        const Value terms = seen(before_rounding(narrow_behind(weights())), ScalarOp::add);
        return {slice_dot(terms, slices.back(), state[0])};
      }
      if (!chain.values_ && !is_plain_exp_sum(fold)) {
        return Tuple(masked_or_not(known, step.start, [&] {
          return Carries(absorb(b, fold, state, llvm::map_to_vector<2>(fold.getInputs(), tile_of), own,
                                loops.step(chain.keys_).mask));
        }));
      }
      const Value scores = seen(fold.getInputs()[0], ScalarOp::maximum);
      const Value peak = b.reduce(ScalarOp::maximum, scores, chain.values_ ? step.dims : own, /*loose=*/true);
      const Value shift = clamp_to_finite(b, b.map(ScalarOp::maximum, {peak, state[0]}, /*loose=*/true));
      const Value terms = b.map(ScalarOp::exp, b.subtract(scores, shift), /*loose=*/true);
      const Value scale = b.map(ScalarOp::exp, b.subtract(state[0], shift), /*loose=*/true);
      Tuple next = {shift, b.add(b.multiply(state[1], scale), b.reduce(ScalarOp::add, terms, own))};
      if (chain.values_) next.push_back(slice_dot(terms, slices.back(), b.multiply(state[2], scale)));
      return next;
    });
  }

  Carries sweep_keys() {
    const Range all = loops.range_of(chain.keys_);
    // Where later queries see more keys, they start first.
    if (const MaskBounds first = bounds();
        !first.conditions.empty() && first.seen.end.getDefiningOp<tile::MapOp>() && nest.parts == 0)
      loops.reverse(chain.queries_);
    const MaskBounds known = bounds();
    const Value step = b.integer(keys.step());
    const Value begin = b.multiply(b.map(ScalarOp::divide, {b.subtract(known.seen.begin, all.begin), step}), step);
    const Value end = b.subtract(known.seen.end, all.begin);
    const Value depth = b.subtract(all.end, all.begin);
    b.kernel().setResident(chain.resident_);
    const auto matrices = llvm::map_to_vector(chain.staged_operands(), [&](const auto& operand) {
      const auto [value, across] = operand;
      const std::int64_t count = has_axis(nest.grid, across) ? chain.schedule_.axes[across].span : nest.length(across);
      return StagedMatrix{Access(value.getDefiningOp()), across, {chain.keys_}}.write(
          b, loops, nest, staged_width(count, chain.is_mapped_), chain.is_mapped_);
    });
    const auto held = llvm::map_to_vector(chain.products_, [&](const Product& product) { return hold(product); });
    compute_invariants();
    const Carries empty = identity();
    auto loop = tile::StagedLoopOp::create(b, mlir::ValueRange(empty).getTypes(), begin, end, keys.step(), depth,
                                           matrices, empty);

    const mlir::OpBuilder::InsertionGuard guard(b);
    mlir::Block* body = b.createBlock(&loop.getRegion(), {}, b.getI64Type(), b.getLoc());
    for (const Value operand : llvm::concat<const Value>(matrices, empty))
      body->addArgument(operand.getType(), b.getLoc());
    b.scoped([&] {
      loops.take_only_step(chain.keys_, b.add(all.begin, body->getArgument(0)));
      const mlir::ValueRange arguments = body->getArguments();
      tile::YieldOp::create(
          b, absorb_step(Carries(arguments.take_back(empty.size())), held, arguments.slice(1, matrices.size()), known));
    });
    return loop.getResults();
  }

  void finish(const Carries& states, llvm::function_ref<void()> write_results) {
    const tile::TileDim threads = loops.dim(chain.keys_, Role::threads);
    for_each_state(states, [&](tile::FoldOp fold, Tuple state) {
      if (!chain.values_) state = absorb(b, fold, {}, state, threads);
      if (chain.values_ && is_exp_sum(fold)) state[1] = b.reduce(ScalarOp::add, state[1], threads);
      for (const auto [result, member] : llvm::zip_equal(fold.getResults(), state)) b.remember(result, member);
      return state;
    });
    write_results();
  }
};

// A value that a mask hides must not count even if it is no number, but a tensor core multiplies it by zero. So a task
// that ends with a NaN starts again, and takes its keys one at a time.
void BlockChain::write(KernelBuilder& b, AxisLoops& loops, TileOf tile_of,
                       llvm::function_ref<void()> write_results) const {
  Writer writer = {*this, b, loops, tile_of};
  const Carries states = writer.sweep_keys();
  if (!values_ || is_product(writer.sweep.ops.front())) return writer.finish(states, write_results);
  const Value nans = b.map(ScalarOp::is_nan, states.back());
  const Value has_nan = b.reduce(ScalarOp::logical_or, nans, tile::dims_of(nans));
  b.when(b.map(ScalarOp::logical_not, has_nan), [&] { writer.finish(states, write_results); });
  b.when(has_nan, [&] {
    Schedule careful = schedule_;
    loops.retile(keys_, careful.axes[keys_] = {});
    write_fold_sweep(b, loops, *nest_, careful, writer.sweep, tile_of);
    write_results();
  });
}

}  // namespace axle::lower
