// A fat dot uses each element of its operands many times, so it pays to compute and lay them out once, in a nest of
// their own with their producers fused. A thin one is bound by memory, and reads them where they are.
#include <axle/abi.h>

#include "lower/fusion/fusion.h"
#include "lower/passes/passes.h"
#include "lower/tiling/block_chain.h"
#include "lower/tiling/block_contraction.h"
#include "lower/tiling/contraction.h"
#include "lower/tiling/few_rows.h"
#include "lower/tiling/hoist_nests.h"
#include "lower/tiling/reducer.h"
#include "lower/tiling/rewrite_nest.h"
#include "lower/tiling/schedule.h"
#include "lower/tiling/tiling.h"

namespace axle::lower {
namespace {

using mlir::Value;

// The most that a thin dot spends on an operand's element at each use, in additions.
constexpr std::int64_t inline_cost = 8;
// A right operand this small stays in cache however its rows lie.
constexpr std::int64_t unpacked_bytes = 128 << 10;
// A copy of an operand costs too much if each element is used no more often than this.
constexpr std::int64_t few_uses = 256;
// Fewer rows than this neither fill their tiles nor pay for fetching a panel.
constexpr std::int64_t few_rows = 64;

std::int64_t cost_behind(const Nest& nest, Value operand, AxisSet axes) {
  std::int64_t cost = 0;
  for (mlir::Operation* op : nest.cone_of(operand.getDefiningOp(), axes)) cost += element_cost(op);
  return cost;
}

// An operand, and the axes in whose order it would be stored.
struct Operand {
  Value value;
  llvm::SmallVector<tile::AxisOp> axes;
  AxisSet innermost;
  // Along these, a dot uses each of its elements again.
  AxisSet reuse;
};

// The stride along the axis of the largest access that has one.
std::int64_t main_stride(const Nest& nest, int axis) {
  std::pair<std::int64_t, std::int64_t> best = {0, 0};
  for (const Access& access : nest.accesses) {
    if (const std::optional<Extent> stride = access.stride_along(nest.variable(axis)))
      best = std::max(best, {nest.bytes_of(access).bound(), stride->bound()});
  }
  return best.second;
}

Operand operand(const Nest& nest, Value value, AxisSet innermost, AxisSet reuse) {
  Operand result = {value, {}, innermost, reuse};
  // Axes that lie alike in both operands become one loop.
  llvm::SmallVector<int> inner = axes_in(nest.axes_of(value) & innermost);
  std::ranges::sort(inner, {}, [&](int axis) { return std::pair(-main_stride(nest, axis), axis); });
  const llvm::SmallVector<int> outer = axes_in(nest.axes_of(value) & ~innermost);
  for (const int axis : llvm::concat<const int>(outer, inner)) result.axes.push_back(nest.axes[axis]);
  return result;
}

// A tile takes its rows along one axis. Where all may be short, as in a small image, the two innermost become one.
bool join_short_rows(const Nest& nest) {
  const Contraction dot = as_contraction(nest).value_or(Contraction{});
  llvm::SmallVector<int> rows = axes_in(dot.rows);
  const auto is_long = [&](int axis) { return nest.extent(axis).factors().front().constant() >= few_rows; };
  if (rows.size() < 2 || llvm::any_of(rows, is_long)) return false;
  const Access write(nest.writes.front().ops.front());
  const auto stride = [&](int axis) { return write.stride_along(nest.variable(axis)).value_or(0); };
  std::ranges::sort(rows, {}, [&](int axis) { return stride(axis).bound(); });
  const Extent length = nest.extent(rows[0]);
  // Results that are transposed on their way out must stay in runs.
  const bool breaks_runs = stride(rows[0]) == 1 && stride(rows[1]) != length;
  // A last tile of unknown length costs more than a few more tiles would save.
  const bool is_enough = !nest.extent(rows[1]).is_static() && 2 * length.bound() >= few_rows;
  if (!length.is_static() || length == 0 || breaks_runs || is_enough) return false;
  join_axes(nest.axes[rows[1]], nest.axes[rows[0]]);
  return true;
}

class Preparer {
 public:
  Preparer(tile::NestOp op, const Machine& machine)
      : nest_(op),
        machine_(machine),
        chain_(as_chain(nest_)),
        contraction_(chain_ ? chain_->scores : as_contraction(nest_).value_or(Contraction{})) {}

  void choose_variants() {
    if (!contraction_.fold) return;
    // Profiles name the kernel after its dot, and not after the last op of its epilogue.
    nest_.op->setLoc(contraction_.fold->getLoc());
    if (sums_blocks(nest_)) return nest_.op.setFat(true);
    // Tensor cores alone take a dot inside a dot, or two inside one reduction.
    if (chain_ && (nest_.nested.size() > 1 || is_product(nest_.folds.front().ops.front()))) {
      const std::optional<BlockChain> chain = BlockChain::plan(nest_, machine_);
      return chain ? prepare_block_chain(*chain) : store_scores();
    }
    const bool has_tiles = contraction_.depth != 0 && contraction_.rows != 0 && contraction_.columns != 0 &&
                           (!chain_ || (std::has_single_bit(chain_->keys) && (chain_->keys & ~contraction_.rows) == 0));
    const auto [fat, thin] = has_tiles ? choose_at_call(nest_.op, needs_of_fat()) : std::pair(tile::NestOp(), nest_.op);
    if (thin) Preparer(thin, machine_).prepare_thin();
    if (fat) Preparer(fat, machine_).prepare_fat();
  }

 private:
  llvm::SmallVector<AtLeast> needs_of_fat() const {
    const int axis = lane_axis(nest_, contraction_);
    std::int64_t rows = is_packed_weight(nest_, contraction_.right, axis) ? 2 : 4;
    // Transposing an operand takes as long as many uses of it.
    if (!chain_ && lies_along(nest_, contraction_.right, contraction_.depth)) rows = 12;
    if (!chain_ && is_packed_once()) rows = 2;
    if (machine_.is_gpu()) rows = 16;
    // A multiple of enough rows is enough, or else none at all.
    const Extent given = nest_.points(contraction_.rows);
    llvm::SmallVector<AtLeast> needs = {{given.factors().front().constant() >= rows ? rows : given, rows},
                                        {nest_.extent(axis), machine_.is_gpu() ? 16 : machine_.vector_bytes / 8}};
    if (const std::optional<FewRows> linear = machine_.is_gpu() ? FewRows::of(nest_) : std::nullopt)
      needs.push_back({linear->tokens(), linear->tokens_for_tiles()});
    return needs;
  }

  // Whether one copy of the right operand serves all the steps of a scan.
  bool is_packed_once() const {
    const std::optional<Access> read = read_behind(contraction_.right);
    return read && is_same_in_each_step(*read);
  }

  Operand left() const { return operand(nest_, contraction_.left, contraction_.depth, contraction_.columns); }
  Operand right() const { return operand(nest_, contraction_.right, contraction_.depth, contraction_.rows); }

  llvm::SmallVector<Operand> operands() const {
    llvm::SmallVector<Operand> all = {left(), right()};
    if (chain_ && chain_->values != 0) {
      const Value values = mlir::cast<tile::FoldOp>(nest_.folds.front().ops.front()).getInputs().back();
      all.push_back(operand(nest_, values, chain_->values, nest_.grid & ~nest_.axes_of(values)));
    }
    return all;
  }

  // Stores the operand in a nest before this one, which then reads it.
  void store(Value value, const Layout& layout) const {
    const Value read = Producer(nest_.op).pass(value, layout);
    value.replaceUsesWithIf(read, [](mlir::OpOperand& use) { return mlir::isa<tile::FoldOp>(use.getOwner()); });
  }

  // Keeps the operand's own type, where the dot only widens it.
  void store_narrow(const Operand& operand) const {
    const Value narrow = tile::before_cast(operand.value);
    if (size_of(tile::dtype_of(narrow)) >= size_of(tile::dtype_of(operand.value)))
      return store(operand.value, Layout(operand.axes));
    operand.value.getDefiningOp()->setOperand(0, Producer(nest_.op).pass(narrow, Layout(operand.axes)));
  }

  void prepare_thin() const {
    for (const Operand& operand : operands()) {
      const bool is_reused = nest_.points(operand.reuse).bound() > 1;
      if (is_reused && cost_behind(nest_, operand.value, operand.innermost) > inline_cost) store_narrow(operand);
    }
    erase_dead_ops(nest_.op);
  }

  // Stores each inner dot in a nest of its own.
  void store_scores() const {
    llvm::SmallVector<tile::NestOp> nests;
    for (const Sweep& dot : nest_.nested) {
      Value scores = dot.ops.front()->getResult(0);
      Producer producer(nest_.op);
      scores.replaceAllUsesWith(producer.pass(scores, Layout(operand(nest_, scores, nest_.folds.back().axes, 0).axes)));
      nests.push_back(producer.nest);
    }
    erase_dead_ops(nest_.op);
    nests.push_back(nest_.op);
    for (const tile::NestOp nest : nests) Preparer(nest, machine_).choose_variants();
  }

  void prepare_block_chain(const BlockChain& chain) {
    for (auto [value, innermost] : chain.staged_operands()) {
      if (!plain_read_of(value))
        value.replaceAllUsesWith(
            Producer(nest_.op).pass(value, Layout(operand(nest_, value, axis_bit(innermost), 0).axes)));
    }
    // Weights that are about to be rounded need no better.
    if (chain_ && chain_->values != 0) {
      for (mlir::Operation* op : nest_.cone_of(chain_->weights.getDefiningOp(), chain_->keys)) {
        auto map = mlir::dyn_cast<tile::MapOp>(op);
        if (map && (map.getKind() == ScalarOp::exp || map.getKind() == ScalarOp::tanh)) map.setLoose(true);
      }
    }
    erase_dead_ops(nest_.op);
    nest_.op.setFat(true);
  }

  void prepare_fat() {
    if (const std::optional<BlockChain> chain = BlockChain::plan(nest_, machine_)) return prepare_block_chain(*chain);
    if (machine_.is_gpu() && chain_ && chain_->values == 0 &&
        nest_.points(contraction_.depth).bound() > deepest_gpu_chain)
      return store_scores();
    for (const Operand& operand : operands()) {
      const std::optional<Access> read = read_behind(operand.value);
      if (machine_.is_gpu()) {
        prepare_for_gpu(operand);
      } else if (is_unfolded(nest_, operand.value)) {
        continue;
      } else if (operand.value == contraction_.right) {
        pack_right(operand, read);
      } else if (!read || read->op() != operand.value.getDefiningOp() ||
                 (!read->is_in_panels() && !lies_along(nest_, operand.value, operand.innermost) &&
                  !(lies_along(nest_, operand.value, contraction_.rows) && can_step_along_depth(*read, operand)))) {
        // These are read one element at a time, where even a cast costs as much as the dot.
        store(operand.value, Layout(operand.axes));
      }
    }
    erase_dead_ops(nest_.op);
    nest_.op.setFat(true);
    while (!machine_.is_gpu() && !chain_ && join_short_rows(Nest(nest_.op))) continue;
    if (machine_.has_warp_groups) Preparer(nest_.op, machine_).align_operands();
  }

  // An operand that TMA cannot read where it lies is copied, with its lines padded, if it is used often enough.
  void align_operands() const {
    const std::optional<BlockContraction> dot = BlockContraction::plan(nest_, machine_);
    if (!dot || !dot->suits_groups()) return;
    for (const StagedMatrix& matrix : dot->operands()) {
      Value read = matrix.read.op()->getResult(0);
      const AxisSet axes = nest_.axes_of(read);
      if (matrix.can_be_mapped(nest_) || nest_.points(nest_.grid & ~axes).bound() <= few_uses) continue;
      const int along = nest_.is_contiguous(matrix.read, matrix.across) ? matrix.across : matrix.depths.back();
      Layout layout(operand(nest_, read, axis_bit(along), 0).axes);
      layout.extents.back() = Extent::ceil_div(layout.extents.back(), AXLE_BOX_SIDE) * AXLE_BOX_SIDE;
      read.replaceAllUsesWith(Producer(nest_.op).pass(read, layout));
    }
    erase_dead_ops(nest_.op);
  }

  void prepare_for_gpu(const Operand& whole) const {
    const auto part = [&](Value value) { return operand(nest_, value, whole.innermost, whole.reuse); };
    const std::optional<ScaledLevels> scaled =
        chain_ ? std::nullopt : as_scaled_levels(nest_, contraction_, whole.value);
    const Value elements = scaled ? scaled->levels : whole.value;
    if (!strided_read_behind(elements)) store_narrow(part(elements));
    if (scaled && !plain_read_of(scaled->steps)) {
      const Value read = Producer(nest_.op).pass(scaled->steps, Layout(part(scaled->steps).axes));
      whole.value.getDefiningOp()->setOperand(1, read);
    }
  }

  // Whether a tile may read an operand where it lies, although each step along the depth takes other cache lines.
  bool can_step_along_depth(const Access& read, const Operand& operand) const {
    if (chain_ || read.is_indirect()) return false;
    const bool is_used_little = nest_.points(operand.reuse).bound() <= few_uses;
    return llvm::any_of(axes_in(contraction_.depth), [&](int axis) {
      const std::optional<Extent> stride = read.stride_along(nest_.variable(axis));
      const std::int64_t size = size_of(tile::dtype_of(read.buffer()));
      return stride &&
             (stride->bound() * size <= friendly_stride ||
              (is_used_little && stride->is_static() && stride->constant() * size % (4 * friendly_stride) != 0));
    });
  }

  void pack_right(Operand right, const std::optional<Access>& read) const {
    const int columns = lane_axis(nest_, contraction_);
    if (read && nest_.is_contiguous(*read, columns) &&
        (read->is_in_panels() || nest_.length(columns) <= AXLE_PANEL ||
         (can_step_along_depth(*read, right) && !is_packed_once()) ||
         nest_.points(contraction_.depth | axis_bit(columns)).bound() <=
             unpacked_bytes / size_of(tile::dtype_of(read->buffer())))) {
      return;
    }
    llvm::erase(right.axes, nest_.axes[columns]);
    Layout layout(right.axes);
    tile::Builder b(right.value.getLoc(), right.value.getContext());
    b.setInsertionPointAfterValue(right.value);
    const std::size_t panels = right.axes.size() - std::popcount(contraction_.depth & nest_.axes_of(right.value));
    b.add_panels(nest_.variable(columns), nest_.extent(columns), panels, layout.indices, layout.extents);
    const Value buffer = Producer(nest_.op).store(right.value, layout);
    contraction_.fold->replaceUsesOfWith(right.value, b.read(buffer, layout.indices, layout.extents));
  }

  Nest nest_;
  const Machine& machine_;
  std::optional<Chain> chain_;
  Contraction contraction_;
};

}  // namespace

void prepare_dots(mlir::ModuleOp module, const Machine& machine) {
  for (const tile::NestOp nest : nests_in(module)) Preparer(nest, machine).choose_variants();
}

}  // namespace axle::lower
