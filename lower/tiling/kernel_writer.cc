// A task runs its share of the grid axes, and within that each sweep in turn. A value of the nest is written where it
// is first needed, as a tile with the dims of the axes that it depends on; invariant code leaves the loops afterwards.
#include "lower/tiling/kernel_writer.h"

#include <axle/abi.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include "lower/tiling/block_chain.h"
#include "lower/tiling/block_contraction.h"
#include "lower/tiling/blocked_sweep.h"
#include "lower/tiling/contraction.h"
#include "lower/tiling/few_queries.h"
#include "lower/tiling/fold_sweep.h"
#include "lower/tiling/reducer.h"
#include "lower/tiling/running_sum.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

// Less data than this is likely to be in cache already.
constexpr std::int64_t least_prefetched_bytes = 1 << 20;
constexpr std::int64_t cache_line_bytes = 64;

// Overlapping windows read an element many times, but it comes from memory once.
Extent distinct_bytes(const Nest& nest, const Access& access) {
  Extent bytes = nest.bytes_of(access);
  Extent span = 1;
  for (const auto [term, index] : llvm::enumerate(access.indices())) {
    auto axis = index.getDefiningOp<tile::AxisOp>();
    if (!axis) return bytes;
    span = span + Extent::excess(axis.getExtent(), 1) * access.stride(term);
  }
  span = span * size_of(tile::dtype_of(access.buffer()));
  return span.bound() < bytes.bound() ? span : bytes;
}

// All sums of an exp_sum share each exponential, however many axes their factors add.
Extent operations_of(const Nest& nest, Operation* op) {
  auto fold = mlir::dyn_cast<tile::FoldOp>(op);
  if (!fold || std::string_view(fold.getReducer()) != exp_sum_reducer || fold.getInputs().size() < 3)
    return nest.points(working_axes(nest, op)) * element_cost(op);
  const AxisSet scores = nest.axes_of(fold.getInputs()[0]);
  Extent operations = nest.points(scores) * element_cost(op);
  for (const Value factor : fold.getInputs().drop_front(2))
    operations = operations + nest.points(scores | nest.axes_of(factor)) * 2;
  return operations;
}

// The least traffic and arithmetic of a nest, from which the runtime judges whether threads will pay.
std::pair<Extent, Extent> bytes_and_operations(const Nest& nest) {
  Extent bytes = 0;
  for (const Access& access : nest.accesses) bytes = bytes + distinct_bytes(nest, access);
  Extent operations = 0;
  for (mlir::Operation& op : *tile::NestOp(nest.op).getBody()) {
    if (mlir::isa<tile::ReadOp, tile::WriteOp>(op) && !Access(&op).is_scattered()) continue;
    operations = operations + operations_of(nest, &op);
  }
  return {bytes, operations};
}

class KernelWriter {
 public:
  KernelWriter(const Nest& nest, const Schedule& schedule, const Machine& machine)
      : nest_(nest),
        schedule_(schedule),
        machine_(machine),
        b_(nest.op, schedule.threads, AxisLoops::task_count(nest, schedule)),
        loops_(b_, nest, schedule, [this](int axis) { return row_start(axis); }) {}

  WrittenKernel write(Value fault, const BlockContraction* contraction = nullptr) && {
    for (const Value kept : schedule_.kept) {
      scratch_[kept] = b_.scratch(tile::dtype_of(kept), schedule_.tile_points(nest_, nest_.axes_of(kept)));
    }
    if (machine_.is_gpu() && must_stop_after_fault()) {
      const Value check = b_.load({b_.capture(fault), b_.integer(0)});
      const Value is_clear = b_.map(ScalarOp::equal, {check, b_.integer(0)});
      b_.setInsertionPointToStart(mlir::scf::IfOp::create(b_, is_clear, /*withElseRegion=*/false).thenBlock());
    }
    loops_.aligns_stores = nest_.folds.empty();
    if (contraction != nullptr) {
      loops_.over_grid([&] { contraction->write(b_, loops_, [&] { write_results(); }); }, contraction->own_axes());
    } else if (const std::optional<BlockChain> chain = BlockChain::plan_fat(nest_, machine_)) {
      loops_.over_grid(
          [&] { chain->write(b_, loops_, [&](Value scalar) { return tile_of(scalar); }, [&] { write_results(); }); });
    } else if (const std::optional<Blocking>& blocking = schedule_.blocking) {
      const auto element = [&](Value scalar) { return tile_of(scalar); };
      loops_.over_grid(
          [&] { write_blocked_sweep(b_, loops_, nest_, schedule_, *blocking, element, [&] { write_results(); }); },
          axis_bit(blocking->rows));
    } else {
      loops_.over_grid([&] { write_sweeps(); });
    }
    const auto [bytes, operations] = bytes_and_operations(nest_);
    return std::move(b_).finish(bytes, operations);
  }

 private:
  const AxisTiling& tiling(int axis) const { return schedule_.axes[axis]; }

  // The host of a GPU cannot stop launching when a check fails, so kernels that rely on checks look for themselves.
  bool must_stop_after_fault() const {
    return llvm::any_of(nest_.accesses, [](const Access& access) {
      return access.buffer().getDefiningOp<tile::FaultOp>() || access.is_indirect() || access.is_update();
    });
  }

  void write_sweeps() {
    first_sweep_.clear();
    sweeps_done_ = 0;
    loops_.aligns_stores = nest_.folds.empty();
    prefetch_epilogue();
    for (const Sweep& sweep : nest_.folds) {
      if (schedule_.key_lanes > 0) {
        write_sweep_for_few_queries(b_, loops_, nest_, schedule_, schedule_.key_lanes,
                                    [&](Value scalar) { return tile_of(scalar); });
      } else {
        write_folds(sweep);
      }
      ++sweeps_done_;
    }
    write_results();
  }

  void write_folds(const Sweep& sweep) {
    write_fold_sweep(b_, loops_, nest_, schedule_, sweep, [&](Value scalar) { return tile_of(scalar); });
  }

  void write_results() {
    loops_.aligns_stores = true;
    separate_serial_accesses();
    for (const Sweep& sweep : nest_.writes) {
      loops_.over(schedule_.in_order(sweep.axes), start_running_sum(b_, loops_, nest_), [&](const Carries& totals) {
        Carries next = advance_running_sum(b_, loops_, nest_, totals, [&](Value scalar) { return tile_of(scalar); });
        // An update in place must not overwrite what another result is still to read.
        if (sweep.ops.size() > 1 &&
            llvm::any_of(sweep.ops, [&](Operation* write) { return nest_.reads(Access(write).buffer()); })) {
          for (Operation* write : sweep.ops) tile_of(write->getOperand(0));
        }
        for (Operation* write : sweep.ops) write_guarded(mlir::cast<tile::WriteOp>(write));
        return next;
      });
      ++sweeps_done_;
    }
    separate_serial_accesses();
  }

  // The folds of a serial nest spread over threads what one of them wrote in the step before.
  void separate_serial_accesses() {
    if (machine_.is_gpu() && nest_.serial != 0 && !nest_.folds.empty()) tile::BarrierOp::create(b_);
  }

  // How many sweeps ago the value or read was first needed.
  int age_of(Value scalar) { return sweeps_done_ - first_sweep_.try_emplace(scalar, sweeps_done_).first->second; }

  // The recursion is as deep as a nest is large, which fusion bounds.
  Value tile_of(Value scalar) {
    if (const Value known = b_.recall(scalar)) return known;
    const bool is_kept = scratch_.contains(scalar);
    const bool is_in_scratch = is_kept && age_of(scalar) > 0;
    const Value result = is_in_scratch ? b_.load(scratch_address(scalar)) : compute(scalar.getDefiningOp());
    if (is_kept && !is_in_scratch)
      b_.store(b_.spread(result, loops_.dims_of(nest_.axes_of(scalar))), scratch_address(scalar));
    b_.remember(scalar, result);
    return result;
  }

  Value compute(Operation* op) {
    return llvm::TypeSwitch<Operation*, Value>(op)
        .Case([&](tile::AxisOp axis) { return loops_.index(nest_.number_of(axis), DType::i64); })
        .Case([&](tile::ExtentOp extent) { return b_.extent(extent.getExtent()); })
        .Case([&](tile::NumberOp number) { return b_.capture(number); })
        .Case([&](tile::ConstantOp) { return b_.clone(*op)->getResult(0); })
        .Case([&](tile::FoldOp dot) {
          write_folds(*llvm::find_if(nest_.nested, [&](const Sweep& sweep) { return sweep.ops.front() == op; }));
          return b_.recall(dot.getResult(0));
        })
        .Case([&](tile::ReadOp) {
          const Address place = address(Access(op));
          prefetch(Access(op), place, age_of(op->getResult(0)));
          prefetch_along_depth(Access(op), place);
          return b_.load(place, tile::dtype_of(op->getResult(0)));
        })
        .Case([&](tile::MapOp map) {
          const DType dtype = tile::dtype_of(map);
          auto axis = map.getInputs()[0].getDefiningOp<tile::AxisOp>();
          if (map.getKind() == ScalarOp::cast && axis && dtype == DType::i32)
            return loops_.index(nest_.number_of(axis), dtype);
          const auto inputs = llvm::map_to_vector(map.getInputs(), [&](Value input) { return tile_of(input); });
          return map.getKind() == ScalarOp::cast ? b_.cast(inputs[0], dtype)
                                                 : b_.map(map.getKind(), inputs, map.getLoose());
        });
  }

  // The offset of an access without its term along the axis `skipped`, which may be -1.
  Value offset(const Access& access, int skipped, llvm::function_ref<Value(Value)> index_of) {
    Value sum = b_.integer(0);
    for (const auto [term, index] : llvm::enumerate(access.indices())) {
      if (skipped >= 0 && index == nest_.variable(skipped)) continue;
      sum = b_.add(sum, b_.multiply(index_of(index), b_.extent(access.stride(term))));
    }
    return sum;
  }

  Value offset(const Access& access, int skipped) {
    return offset(access, skipped, [&](Value index) { return tile_of(index); });
  }

  // An index at the start of the current step.
  Value first_of(Value index) {
    const auto variable = index.getDefiningOp<tile::AxisOp>();
    return variable ? loops_.step(nest_.number_of(variable)).start : tile_of(index);
  }

  // What a GPU aligns decides the order of sums, so it goes by offsets and not by addresses.
  Value row_start(int axis) {
    if (tiling(axis).aligned_access != nullptr) return offset(Access(tiling(axis).aligned_access), axis);
    return first_address(Access(tiling(axis).aligned_store), axis);
  }

  // In elements, at the start of the current step.
  Value first_address(const Access& access, int skipped) {
    return b_.add(tile::AddressOp::create(b_, b_.getI64Type(), b_.capture(access.buffer())),
                  offset(access, skipped, [&](Value index) { return first_of(index); }));
  }

  Address address(const Access& access) {
    const AxisSet axes = nest_.axes_of(access.op());
    const Value buffer = b_.capture(access.buffer());
    for (const int axis : axes_in(axes)) {
      const Step& step = loops_.step(axis);
      if (!step.run || !nest_.is_contiguous(access, axis)) continue;
      const Value start = offset(access, -1, [&](Value index) {
        if (paneled_axis(index) != nest_.variable(axis))
          return index == nest_.variable(axis) ? step.run_start : tile_of(index);
        return loops_.panel_index(axis, index.getDefiningOp<tile::MapOp>().getKind());
      });
      return {buffer, start, step.run, loops_.mask_of(axes)};
    }
    return {buffer, offset(access, -1), {}, loops_.mask_of(axes)};
  }

  // Scratch holds one tile of the grid by all of the inner axes, with the lanes adjacent.
  Address scratch_address(Value kept) {
    const AxisSet axes = nest_.axes_of(kept);
    Address place = {scratch_[kept], b_.integer(0), {}, loops_.mask_of(axes)};
    for (const int axis : schedule_.in_order(axes)) {
      const Step& step = loops_.step(axis);
      if (tiling(axis).has_lanes) place.along = step.run;
      const llvm::ArrayRef<tile::TileDim> dims = llvm::ArrayRef(step.dims).drop_back(tiling(axis).has_lanes ? 1 : 0);
      Value index = loops_.relative(axis, dims, DType::i64);
      if (!has_axis(nest_.grid, axis)) index = b_.add(step.start, index);
      place.offset = b_.add(b_.multiply(place.offset, b_.integer(schedule_.tile_points(nest_, axis_bit(axis)))), index);
    }
    return place;
  }

  // The first sweep over some data asks for what its own loop will soon need. The second finds that in cache, which
  // leaves memory free to fetch the next rows.
  void prefetch(const Access& access, const Address& place, int age) {
    if (machine_.prefetch_bytes == 0 || !place.along || nest_.bytes_of(access).bound() < least_prefetched_bytes) return;
    const AxisSet axes = nest_.axes_of(access.op());
    const bool is_cached = age > 0 && schedule_.keeps_rows_cached;
    const AxisSet inner = (axes & ~nest_.grid) != 0 && !is_cached ? axes & ~nest_.grid : axes & nest_.grid;
    const auto loops =
        llvm::filter_to_vector(schedule_.in_order(inner), [&](int axis) { return !tiling(axis).is_single_step; });
    if (loops.empty() || !loops_.step(loops.back()).repeats || (is_cached && age > 1)) return;
    const std::optional<Extent> stride = access.stride_along(nest_.variable(loops.back()));
    if (!stride) return;
    // A step of a fat dot takes whole rows of a panel, and little time.
    const Extent near =
        machine_.prefetch_bytes * (tile::NestOp(nest_.op).getFat() ? 4 : 1) / size_of(tile::dtype_of(access.buffer()));
    const Extent distance = Extent::max(near, *stride * (tiling(loops.back()).step() * (is_cached ? 1 : 2)));
    if (!prefetch_panel(access, distance))
      tile::PrefetchOp::create(b_, place.buffer, b_.add(place.offset, b_.extent(distance)), is_cached);
  }

  // A tile that takes one cache line from each row of a panel passes over them faster than memory answers. So it also
  // asks for the lines of the next tile of columns. Gives whether the access is of that kind.
  bool prefetch_panel(const Access& access, const Extent& distance) {
    if (!tile::NestOp(nest_.op).getFat() || !access.is_in_panels()) return false;
    const int columns = nest_.number_of(paneled_axis(access.indices().back()).getDefiningOp<tile::AxisOp>());
    const std::int64_t width = tiling(columns).step();
    if (width * size_of(tile::dtype_of(access.buffer())) > cache_line_bytes) return false;
    const auto line = [&](std::int64_t ahead) {
      const Value column = b_.add(loops_.step(columns).start, b_.integer(ahead));
      return offset(access, -1, [&](Value index) {
        if (paneled_axis(index) != nest_.variable(columns)) return tile_of(index);
        return b_.map(index.getDefiningOp<tile::MapOp>().getKind(), {column, b_.integer(AXLE_PANEL)});
      });
    };
    const Value buffer = b_.capture(access.buffer());
    tile::PrefetchOp::create(b_, buffer, b_.add(line(0), b_.extent(distance)), /*far=*/false);
    tile::PrefetchOp::create(b_, buffer, line(width), /*far=*/true);
    return true;
  }

  // A fat dot's left operand that lies along its rows takes another cache line at each step, too far from the last for
  // the processor to foresee.
  void prefetch_along_depth(const Access& access, const Address& place) {
    constexpr std::int64_t steps_ahead = 20;
    if (machine_.prefetch_bytes == 0 || place.along || !tile::NestOp(nest_.op).getFat() || !nest_.nested.empty())
      return;
    const int depth = schedule_.in_order(nest_.folds.front().axes).back();
    const Extent stride = access.stride_along(nest_.variable(depth)).value_or(1);
    if (stride.bound() <= AXLE_PANEL) return;
    const Value first = offset(access, -1, [&](Value index) { return first_of(index); });
    tile::PrefetchOp::create(b_, place.buffer, b_.add(first, b_.extent(stride * steps_ahead)), /*far=*/false);
  }

  // A tile of a dot takes long enough to hide the wait for what its epilogue reads and overwrites.
  void prefetch_epilogue() {
    if (machine_.prefetch_bytes == 0 || !tile::NestOp(nest_.op).getFat() || as_chain(nest_)) return;
    llvm::DenseSet<Value> buffers;
    for (const Access& access : nest_.accesses) {
      const std::int64_t bytes = nest_.bytes_of(access).bound();
      const bool is_streamed = mlir::isa<tile::WriteOp>(access.op()) && may_stream(access);
      if (nest_.axes_of(access.op()) != nest_.grid || access.is_indirect() || bytes < machine_.cache_bytes ||
          is_streamed || !buffers.insert(access.buffer()).second) {
        continue;
      }
      const Address place = address(access);
      if (place.along && place.along->kind == tile::TileDim::Kind::lanes)
        tile::PrefetchOp::create(b_, place.buffer, place.offset, /*far=*/true);
    }
  }

  // What the nest reads first is in cache already.
  bool may_stream(const Access& write) const {
    return machine_.streams(nest_.bytes_of(write).bound()) && nest_.serial == 0 && !nest_.reads(write.buffer());
  }

  // A condition that is one for the whole task skips the value as well as the store.
  void write_guarded(tile::WriteOp write) {
    const Value condition = write.getCondition() ? tile_of(write.getCondition()) : Value();
    if (!condition || !tile::dims_of(condition).empty()) return write_result(write, condition);
    b_.when(condition, [&] { write_result(write, Value()); });
  }

  void write_result(tile::WriteOp write, Value condition) {
    const Access access(write);
    const Value value = b_.spread(tile_of(write.getValue()), loops_.dims_of(nest_.axes_of(access.op())));
    Address place = address(access);
    place.mask = b_.both(place.mask, condition);
    const Extent bytes = nest_.bytes_of(access);
    if (!place.along || place.mask || !may_stream(access)) return b_.store(value, place);
    Value streams;
    if (!machine_.streams(bytes.least()))
      streams = b_.map(ScalarOp::greater_equal, {b_.extent(bytes), b_.integer(machine_.streaming_bytes)});
    if (schedule_.prefetches_stores) streams = b_.both(streams, starts_vector(access));
    if (!streams) return b_.store(value, place, /*is_streaming=*/true);
    auto choice = mlir::scf::IfOp::create(b_, streams, /*withElseRegion=*/true);
    const mlir::OpBuilder::InsertionGuard guard(b_);
    b_.setInsertionPointToStart(choice.thenBlock());
    b_.store(value, place, /*is_streaming=*/true);
    b_.setInsertionPointToStart(choice.elseBlock());
    if (schedule_.prefetches_stores) prefetch(access, place, /*age=*/0);
    b_.store(value, place);
  }

  Value starts_vector(const Access& access) {
    const Value lanes = b_.integer(machine_.vector_bytes / size_of(tile::dtype_of(access.buffer())));
    return b_.map(ScalarOp::equal, {b_.map(ScalarOp::remainder, {first_address(access, -1), lanes}), b_.integer(0)});
  }

  const Nest& nest_;
  const Schedule& schedule_;
  const Machine& machine_;
  KernelBuilder b_;
  AxisLoops loops_;
  llvm::DenseMap<Value, Value> scratch_;
  llvm::DenseMap<Value, int> first_sweep_;
  int sweeps_done_ = 0;
};

}  // namespace

WrittenKernel write_kernel(const Nest& nest, const Schedule& schedule, const Machine& machine, Value fault) {
  if (const std::optional<BlockContraction> contraction = BlockContraction::plan(nest, machine))
    return KernelWriter(nest, contraction->schedule(), machine).write(fault, &*contraction);
  return KernelWriter(nest, schedule, machine).write(fault);
}

}  // namespace axle::lower
