// A task runs its share of the grid axes, and within that each sweep in turn. A value of the nest is written where it
// is first needed, as a tile with the dims of the axes that it depends on; invariant code leaves the loops afterwards.
#include "lower/tiling/kernel_writer.h"

#include <llvm/ADT/ScopedHashTable.h>
#include <llvm/ADT/StringSet.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include "lower/tiling/reducer.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;
using tile::TileDim;

using Carries = llvm::SmallVector<Value>;
using Body = llvm::function_ref<Carries(const Carries&)>;

// A sum starts afresh after this many steps, so its error grows with the logarithm of its length.
constexpr std::int64_t block_steps = 128;
// Less data than this is likely to be in cache already.
constexpr std::int64_t prefetch_threshold_bytes = 1 << 20;

// The positions from `begin` to `end` along an axis, of which there are at most `length`.
struct Range {
  Value begin;
  Value end;
  std::int64_t length;
};

// The three dims that an axis may have in a tile.
enum class Role : std::uint8_t { unroll, threads, run };

// The current step along an axis.
struct Step {
  tile::Dims dims;
  std::optional<TileDim> run;
  Value start;      // the index of its first element
  Value run_start;  // the index of the first element of each run
  Value mask;       // null if the step is whole
  bool repeats = false;
};

class KernelWriter {
 public:
  KernelWriter(const Nest& nest, const Schedule& schedule, const Machine& machine)
      : nest_(nest),
        schedule_(schedule),
        machine_(machine),
        b_(nest.op->getLoc(), nest.op->getContext()),
        steps_(nest.axes.size()),
        blocks_(nest.axes.size()) {
    llvm::StringSet<> names;
    for (tile::AxisOp axis : nest.axes) {
      std::string name = axis.getName().str();
      while (!names.insert(name).second) name += "_";
      names_.push_back(name);
    }
  }

  WrittenKernel write(Value fault) && {
    result_.kernel = tile::KernelOp::create(b_, "kernel", schedule_.threads);
    Value task = b_.createBlock(&result_.kernel->getRegion(), {}, b_.getI64Type(), b_.getLoc())->getArgument(0);
    const llvm::SmallVector<int> grid = schedule_.in_order(nest_.grid);
    result_.tasks = 1;
    for (const int axis : grid) result_.tasks = result_.tasks * block_count(axis);
    capture(tile::Builder(b_.getLoc(), nest_.op).extent(result_.tasks));
    if (machine_.is_gpu() && must_stop_after_fault()) {
      const Value check =
          tile::LoadOp::create(b_, b_.getI64Type(), capture(fault), b_.integer(0), Value(), nullptr, nullptr);
      const Value is_clear = b_.map(ScalarOp::equal, {check, b_.integer(0)});
      b_.setInsertionPointToStart(mlir::scf::IfOp::create(b_, is_clear, /*withElseRegion=*/false).thenBlock());
    }
    for (const int axis : llvm::reverse(grid)) {
      const Extent count = block_count(axis);
      const Value outer = axis == grid.front() ? b_.integer(0) : b_.map(ScalarOp::divide, {task, extent(count)});
      blocks_[axis] = count == 1 ? b_.integer(0) : b_.subtract(task, b_.multiply(outer, extent(count)));
      task = outer;
    }
    const Scope scope(values_);
    loops(grid, {}, [&](const Carries&) {
      write_rows();
      return Carries();
    });
    return std::move(result_);
  }

 private:
  using Scope = llvm::ScopedHashTableScope<Value, Value>;

  const AxisTiling& tiling(int axis) const { return schedule_.axes[axis]; }

  Extent block_count(int axis) const {
    return Extent::ceil_div(nest_.extent(axis) + tiling(axis).slack(), tiling(axis).span);
  }

  // The host of a GPU cannot stop launching when a check fails, so kernels that rely on checks look for themselves.
  bool must_stop_after_fault() const {
    return llvm::any_of(nest_.accesses, [&](const Access& access) {
      return access.buffer().getDefiningOp<tile::FaultOp>() ||
             llvm::any_of(access.indices(), [](Value index) { return !index.getDefiningOp<tile::AxisOp>(); });
    });
  }

  Value capture(Value outer) {
    const auto position = llvm::find(result_.arguments, outer) - result_.arguments.begin();
    mlir::Block* body = result_.kernel->getBody();
    if (position < std::ssize(result_.arguments)) return body->getArgument(position + 1);
    result_.arguments.push_back(outer);
    return body->addArgument(outer.getType(), outer.getLoc());
  }

  // The host computes dynamic extents, once for all tasks.
  Value extent(const Extent& extent) {
    if (extent.is_static()) return b_.integer(extent.constant());
    Value& outer = extents_[ir::ExtentAttr::get(b_.getContext(), extent)];
    if (!outer) outer = tile::Builder(b_.getLoc(), nest_.op).extent(extent);
    return capture(outer);
  }

  // Loops.

  // The indices that exist along an axis, for this task's part.
  Range valid_range(int axis) {
    tile::AxisOp op = nest_.axes[axis];
    const Value whole = extent(op.getExtent());
    const std::optional<Extent> chunk = op.getChunk();
    if (!chunk) return {b_.integer(0), whole, nest_.length(axis)};
    const Value begin = b_.multiply(value(op.getPart()), extent(*chunk));
    return {begin, b_.minimum(b_.add(begin, extent(*chunk)), whole), nest_.length(axis)};
  }

  Range task_range(int axis) {
    Range range = valid_range(axis);
    range.end = b_.add(range.end, b_.integer(tiling(axis).slack()));
    range.length += tiling(axis).slack();
    if (!has_axis(nest_.grid, axis) || range.length <= tiling(axis).span) return range;
    const Value span = b_.integer(tiling(axis).span);
    const Value begin = b_.multiply(blocks_[axis], span);
    return {begin, b_.minimum(b_.add(begin, span), range.end), tiling(axis).span};
  }

  bool divides(int axis, std::int64_t n) const {
    const Extent chunk = tile::AxisOp(nest_.axes[axis]).getChunk().value_or(0);
    return tiling(axis).slack() == 0 && nest_.extent(axis).is_multiple_of(n) && chunk.is_multiple_of(n);
  }

  TileDim dim(int axis, Role role) {
    const AxisTiling& tiled = tiling(axis);
    const auto name = [&](const char* suffix) { return b_.getStringAttr(names_[axis] + suffix); };
    if (role == Role::unroll) return {name(".u"), tiled.unroll};
    if (role == Role::threads) return {name(".t"), tiled.threads, TileDim::Kind::threads, tiled.thread_stride};
    return {name(".r"), tiled.run, tiled.has_lanes ? TileDim::Kind::lanes : TileDim::Kind::unrolled};
  }

  // The positions of a step's elements relative to its start; of its runs only, if `dims` lacks the run.
  Value relative(int axis, llvm::ArrayRef<TileDim> dims, DType dtype) {
    Value sum = b_.integer(0, dtype);
    for (const auto& [role, scale] : {std::pair(Role::threads, tiling(axis).run), std::pair(Role::run, std::int64_t{1}),
                                      std::pair(Role::unroll, tiling(axis).group())}) {
      if (!llvm::is_contained(dims, dim(axis, role))) continue;
      sum = b_.add(sum, b_.multiply(b_.iota(dim(axis, role), dtype), b_.integer(scale, dtype)));
    }
    return sum;
  }

  void take_step(int axis, Value position, std::int64_t unroll, bool is_masked, bool repeats) {
    const AxisTiling& tiled = tiling(axis);
    Step step;
    if (unroll > 1) step.dims.push_back(dim(axis, Role::unroll));
    if (tiled.threads > 1) step.dims.push_back(dim(axis, Role::threads));
    step.start = position;
    if (tiled.aligned_access != nullptr) {
      const Value row = b_.add(offset(Access(tiled.aligned_access), axis), valid_range(axis).begin);
      const Value run = b_.integer(tiled.run);
      step.start = b_.subtract(position, b_.map(ScalarOp::remainder, {row, run}));
    }
    step.run_start = b_.add(step.start, relative(axis, step.dims, DType::i64));
    if (tiled.run > 1) step.run = step.dims.emplace_back(dim(axis, Role::run));
    step.repeats = repeats;
    if (is_masked) {
      // Clamping the limits to the step lets the comparisons be 32 bits wide.
      const Range valid = valid_range(axis);
      const Value positions = relative(axis, step.dims, DType::i32);
      const Value end = b_.minimum(b_.subtract(valid.end, step.start), b_.integer(tiled.step()));
      step.mask = b_.map(ScalarOp::less, {positions, b_.cast(end, DType::i32)});
      if (tiled.slack() > 0) {
        const Value begin = b_.map(ScalarOp::maximum, {b_.subtract(valid.begin, step.start), b_.integer(0)});
        step.mask = b_.both(step.mask, b_.map(ScalarOp::greater_equal, {positions, b_.cast(begin, DType::i32)}));
      }
    }
    steps_[axis] = step;
  }

  void take_only_step(int axis) {
    const bool is_whole =
        divides(axis, tiling(axis).step()) && (has_axis(nest_.grid, axis) || nest_.extent(axis).least() > 0);
    take_step(axis, task_range(axis).begin, tiling(axis).unroll, !is_whole, /*repeats=*/false);
  }

  Carries repeat(Value begin, Value end, std::int64_t step, const Carries& carries,
                 llvm::function_ref<Carries(Value, const Carries&)> body) {
    if (tile::known_integer(begin) && tile::known_integer(begin) == tile::known_integer(end)) return carries;
    auto loop = mlir::scf::ForOp::create(b_, begin, end, b_.integer(step), carries,
                                         [](mlir::OpBuilder&, mlir::Location, Value, mlir::ValueRange) {});
    const mlir::OpBuilder::InsertionGuard guard(b_);
    const Scope scope(values_);
    b_.setInsertionPointToEnd(loop.getBody());
    mlir::scf::YieldOp::create(b_, body(loop.getInductionVar(), Carries(loop.getRegionIterArgs())));
    return loop.getResults();
  }

  // Runs `body` on whole steps and then, one group at a time, on what is left.
  Carries steps(int axis, const Range& range, Carries carries, Body body) {
    const AxisTiling& tiled = tiling(axis);
    const auto run = [&](Value begin, Value end, std::int64_t unroll, bool is_masked, bool repeats) {
      carries = repeat(begin, end, unroll * tiled.group(), carries, [&](Value position, const Carries& current) {
        take_step(axis, position, unroll, is_masked, repeats);
        return body(current);
      });
    };
    if (tiled.slack() > 0 || divides(axis, tiled.step())) {
      run(range.begin, range.end, tiled.unroll, /*is_masked=*/tiled.slack() > 0, /*repeats=*/true);
      return carries;
    }
    const Value step = b_.integer(tiled.step());
    const Value whole_steps = b_.map(ScalarOp::divide, {b_.subtract(range.end, range.begin), step});
    const Value middle = b_.add(range.begin, b_.multiply(whole_steps, step));
    run(range.begin, middle, tiled.unroll, /*is_masked=*/false, /*repeats=*/true);
    run(middle, range.end, 1, /*is_masked=*/!divides(axis, tiled.group()), /*repeats=*/false);
    return carries;
  }

  // The inner axes of a single step are already taken.
  Carries loops(llvm::ArrayRef<int> axes, const Carries& carries, Body body) {
    if (axes.empty()) return body(carries);
    const int axis = axes.front();
    const auto inner = [&](const Carries& current) { return loops(axes.drop_front(), current, body); };
    if (!tiling(axis).is_single_step) return steps(axis, task_range(axis), carries, inner);
    if (has_axis(nest_.grid, axis)) take_only_step(axis);
    return inner(carries);
  }

  // Sweeps.

  void write_rows() {
    for (const int axis : schedule_.in_order(~nest_.grid)) {
      if (tiling(axis).is_single_step) take_only_step(axis);
    }
    for (const Sweep& sweep : nest_.folds) write_folds(sweep);
    for (const Sweep& sweep : nest_.writes) {
      loops(schedule_.in_order(sweep.axes), {}, [&](const Carries&) {
        for (Operation* write : sweep.ops) store(mlir::cast<tile::WriteOp>(write));
        return Carries();
      });
    }
  }

  // Applies `update` to the state of each fold, within the carries that hold them all.
  static Carries for_each_state(const Sweep& sweep, llvm::function_ref<Tuple(tile::FoldOp, std::size_t)> update) {
    Carries result;
    for (Operation* fold : sweep.ops) llvm::append_range(result, update(mlir::cast<tile::FoldOp>(fold), result.size()));
    return result;
  }

  static Tuple state_at(const Carries& carries, tile::FoldOp fold, std::size_t first) {
    return carries.empty() ? Tuple() : Tuple(llvm::ArrayRef(carries).slice(first, fold.getNumResults()));
  }

  // Absorbs the current step into `states`, but for the dims that the states keep.
  Carries absorb_step(const Sweep& sweep, const Carries& states, llvm::ArrayRef<TileDim> kept) {
    tile::Dims dims = dims_of(sweep.axes);
    llvm::erase_if(dims, [&](const TileDim& dim) { return llvm::is_contained(kept, dim); });
    return for_each_state(sweep, [&](tile::FoldOp fold, std::size_t first) {
      const Tuple elements = llvm::map_to_vector<2>(fold.getInputs(), [&](Value input) { return value(input); });
      return absorb(b_, fold, state_at(states, fold, first), elements, dims, mask_of(sweep.axes));
    });
  }

  Carries merge(const Sweep& sweep, const Carries& states, const Carries& others, llvm::ArrayRef<TileDim> dims) {
    return for_each_state(sweep, [&](tile::FoldOp fold, std::size_t first) {
      return absorb(b_, fold, state_at(states, fold, first), state_at(others, fold, first), dims);
    });
  }

  // The dims that are dear to combine, so that loops keep a state for each of their elements.
  tile::Dims kept_dims(AxisSet axes) {
    tile::Dims dims;
    for (const int axis : axes_in(axes)) {
      const AxisTiling& tiled = tiling(axis);
      if (tiled.threads > 1) dims.push_back(dim(axis, Role::threads));
      if (tiled.has_lanes && !machine_.is_gpu()) dims.push_back(dim(axis, Role::run));
    }
    return dims;
  }

  void write_folds(const Sweep& sweep) {
    const auto axes =
        llvm::filter_to_vector(schedule_.in_order(sweep.axes), [&](int axis) { return !tiling(axis).is_single_step; });
    Carries states;
    if (axes.empty()) {
      states = absorb_step(sweep, {}, {});
    } else {
      const tile::Dims kept = kept_dims(sweep.axes);
      tile::Dims dims = dims_of(nest_.grid);
      llvm::append_range(dims, kept);
      Carries identity = for_each_state(sweep, [&](tile::FoldOp fold, std::size_t) { return identity_of(b_, fold); });
      for (Value& state : identity) state = b_.spread(state, dims);
      states = fold_range(sweep, axes, task_range(axes.front()), identity, kept);
      if (!kept.empty()) states = merge(sweep, {}, states, kept);
    }
    const Value* state = states.begin();
    for (Operation* fold : sweep.ops) {
      for (const Value result : fold->getResults()) values_.insert(result, *state++);
    }
  }

  // The states of `range` along the first axis, and of all of the others.
  Carries fold_range(const Sweep& sweep, llvm::ArrayRef<int> axes, const Range& range, const Carries& identity,
                     llvm::ArrayRef<TileDim> kept) {
    const bool is_blocked =
        llvm::any_of(sweep.ops, [](Operation* op) { return accumulates_error(mlir::cast<tile::FoldOp>(op)); });
    std::int64_t block = tiling(axes.front()).step() * block_steps;
    if (is_blocked && range.length > block) {
      while (block * block_steps < range.length) block *= block_steps;
      return repeat(range.begin, range.end, block, identity, [&](Value begin, const Carries& states) {
        const Range part = {begin, b_.minimum(b_.add(begin, b_.integer(block)), range.end), block};
        return merge(sweep, states, fold_range(sweep, axes, part, identity, kept), {});
      });
    }
    return steps(axes.front(), range, identity, [&](const Carries& states) {
      if (axes.size() == 1) return absorb_step(sweep, states, kept);
      return merge(sweep, states, fold_range(sweep, axes.drop_front(), task_range(axes[1]), identity, kept), {});
    });
  }

  // Values.

  tile::Dims dims_of(AxisSet axes) const {
    tile::Dims dims;
    for (const int axis : axes_in(axes)) llvm::append_range(dims, steps_[axis].dims);
    return dims;
  }

  Value mask_of(AxisSet axes) {
    Value mask;
    for (const int axis : axes_in(axes)) mask = b_.both(mask, steps_[axis].mask);
    return mask;
  }

  Value index(Value axis_value, DType dtype) {
    const auto axis =
        static_cast<int>(llvm::find(nest_.axes, axis_value.getDefiningOp<tile::AxisOp>()) - nest_.axes.begin());
    return b_.add(b_.cast(steps_[axis].start, dtype), relative(axis, steps_[axis].dims, dtype));
  }

  // The recursion is as deep as a nest is large, which fusion bounds.
  Value value(Value scalar) {
    if (const Value known = values_.lookup(scalar)) return known;
    const Value result =
        llvm::TypeSwitch<Operation*, Value>(scalar.getDefiningOp())
            .Case([&](tile::AxisOp axis) { return index(axis, DType::i64); })
            .Case([&](tile::ExtentOp op) { return extent(op.getExtent()); })
            .Case([&](tile::ConstantOp op) { return b_.clone(*op)->getResult(0); })
            .Case([&](tile::ReadOp read) { return load(Access(read)); })
            .Case([&](tile::MapOp map) {
              const Value first = map.getInputs()[0];
              if (map.getKind() != ScalarOp::cast) {
                return b_.map(map.getKind(),
                              llvm::map_to_vector(map.getInputs(), [&](Value input) { return value(input); }));
              }
              const DType dtype = tile::dtype_of(map);
              return first.getDefiningOp<tile::AxisOp>() && dtype == DType::i32 ? index(first, dtype)
                                                                                : b_.cast(value(first), dtype);
            });
    values_.insert(scalar, result);
    return result;
  }

  // The offset of an access without its term along the axis `skipped`, which may be -1.
  Value offset(const Access& access, int skipped) {
    Value sum = b_.integer(0);
    for (const auto [term, index] : llvm::enumerate(access.indices())) {
      if (skipped >= 0 && index == nest_.axes[skipped]->getResult(0)) continue;
      sum = b_.add(sum, b_.multiply(value(index), extent(access.stride(term))));
    }
    return sum;
  }

  struct Address {
    Value offset;
    mlir::StringAttr along;
    tile::Dims dims;
  };

  Address address(const Access& access) {
    for (const int axis : axes_in(nest_.axes_of(access.op()))) {
      const std::optional<TileDim> run = steps_[axis].run;
      if (!run || !nest_.is_contiguous(access, axis)) continue;
      const Value start = b_.add(offset(access, axis), steps_[axis].run_start);
      tile::Dims dims(tile::dims_of(start));
      dims.push_back(*run);
      return {start, run->name, dims};
    }
    const Value each = offset(access, -1);
    return {each, nullptr, tile::Dims(tile::dims_of(each))};
  }

  // How many elements further on the innermost loop will soon load.
  mlir::IntegerAttr prefetch_distance(const Access& access, const Address& address) {
    const AxisSet axes = nest_.axes_of(access.op());
    const std::int64_t element_bytes = size_of(tile::dtype_of(access.buffer()));
    if (machine_.prefetch_bytes == 0 || !address.along ||
        nest_.points(axes).bound() < prefetch_threshold_bytes / element_bytes)
      return {};
    const AxisSet inner = (axes & ~nest_.grid) != 0 ? axes & ~nest_.grid : axes;
    for (const int axis : llvm::reverse(schedule_.in_order(inner))) {
      if (tiling(axis).is_single_step) continue;
      const std::optional<Extent> stride = access.stride_along(nest_.axes[axis]->getResult(0));
      if (!steps_[axis].repeats || !stride || !stride->is_static()) return {};
      const std::int64_t near = machine_.prefetch_bytes / element_bytes;
      return b_.getI64IntegerAttr(std::max(near, 2 * tiling(axis).step() * stride->constant()));
    }
    return {};
  }

  Value load(const Access& access) {
    Address place = address(access);
    const Value mask = mask_of(nest_.axes_of(access.op()));
    if (mask) llvm::append_range(place.dims, tile::dims_of(mask));
    const mlir::Type type = tile::value_type(b_.getContext(), tile::dtype_of(access.buffer()), place.dims);
    return tile::LoadOp::create(b_, type, capture(access.buffer()), place.offset, mask, place.along,
                                prefetch_distance(access, place));
  }

  void store(tile::WriteOp write) {
    const Access access(write);
    const AxisSet axes = nest_.axes_of(write.getOperation());
    const Value stored = b_.spread(value(write.getValue()), dims_of(axes));
    const Address place = address(access);
    const Value mask = b_.both(mask_of(axes), write.getCondition() ? value(write.getCondition()) : Value());
    tile::StoreOp::create(b_, stored, capture(access.buffer()), place.offset, mask, place.along);
  }

  const Nest& nest_;
  const Schedule& schedule_;
  const Machine& machine_;
  tile::Builder b_;
  WrittenKernel result_;
  std::vector<std::string> names_;
  std::vector<Step> steps_;
  std::vector<Value> blocks_;  // which span of each grid axis the task has
  llvm::ScopedHashTable<Value, Value> values_;
  llvm::DenseMap<mlir::Attribute, Value> extents_;
};

}  // namespace

WrittenKernel write_kernel(const Nest& nest, const Schedule& schedule, const Machine& machine, Value fault) {
  return KernelWriter(nest, schedule, machine).write(fault);
}

}  // namespace axle::lower
