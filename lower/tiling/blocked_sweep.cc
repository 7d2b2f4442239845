// The sums of a task, some rows by one tile of columns, sit in scratch. The summed axis goes by in blocks that fit the
// cache, and for each block every tile of rows is summed in registers and added to its place.
#include "lower/tiling/blocked_sweep.h"

#include "lower/tiling/mask_bounds.h"
#include "lower/tiling/reducer.h"

namespace axle::lower {
namespace {

using mlir::Value;

class BlockedWriter {
 public:
  BlockedWriter(KernelBuilder& b, AxisLoops& loops, const Nest& nest, const Schedule& schedule,
                const Blocking& blocking, llvm::function_ref<Value(Value)> tile_of)
      : b_(b),
        loops_(loops),
        nest_(nest),
        schedule_(schedule),
        blocking_(blocking),
        tile_of_(tile_of),
        fold_(mlir::cast<tile::FoldOp>(nest.folds.front().ops.front())),
        dtype_(tile::dtype_of(fold_.getResult(0))),
        columns_(*llvm::find_if(schedule.order, [&](int axis) { return schedule.axes[axis].has_lanes; })),
        rows_(loops.range_of(blocking.rows)),
        sums_(rows_of_scratch("sums", schedule.axes[blocking.rows].span + blocking.epilogue_run)) {}

  void write(llvm::function_ref<void()> epilogue) {
    for_each_step(blocking_.rows, rows_, [&] { b_.store(zeros(), sums_address()); });
    const Carries shift_and_sum = nest_.nested.empty() ? sum_products() : sum_weighted_values();
    AxisTiling transposing = schedule_.axes[blocking_.rows];
    if (blocking_.epilogue_run > 1) transposing = {.run = blocking_.epilogue_run, .span = transposing.span};
    loops_.retile(blocking_.rows, transposing);
    Range rows = rows_;
    rows.is_regular = blocking_.epilogue_run == 1 || rows.length >= nest_.length(blocking_.rows);
    for_each_step(blocking_.rows, rows, [&] {
      for (const auto [result, state] : llvm::zip(fold_.getResults(), shift_and_sum)) b_.remember(result, state);
      b_.remember(fold_.getResults().back(), b_.load(sums_address()));
      epilogue();
    });
    loops_.retile(blocking_.rows, schedule_.axes[blocking_.rows]);
  }

 private:
  std::int64_t width() const { return schedule_.axes[columns_].step(); }
  Value rows_of_scratch(llvm::StringRef name, std::int64_t rows) { return b_.scratch(dtype_, rows * width(), name); }
  Value zeros() {
    return b_.spread(identity_of(b_, fold_).back(), loops_.dims_of(axis_bit(blocking_.rows) | axis_bit(columns_)));
  }

  void for_each_step(int axis, const Range& range, llvm::function_ref<void()> body) {
    loops_.over_range(axis, range, {}, [&](const Carries&) {
      body();
      return Carries();
    });
  }

  // The current tile of columns in these rows of a scratch buffer.
  Address row_address(Value buffer, Value rows) {
    const Step& step = loops_.step(columns_);
    const Value runs = loops_.relative(columns_, llvm::ArrayRef(step.dims).drop_back(), DType::i64);
    return {buffer, b_.add(b_.multiply(rows, b_.integer(width())), runs), step.run};
  }

  Address sums_address() {
    return row_address(sums_, b_.subtract(loops_.index(blocking_.rows, DType::i64), rows_.begin));
  }

  Carries for_each_block(const Range& range, std::int64_t length, const Carries& carries,
                         llvm::function_ref<Carries(const Range&, const Carries&)> body) {
    return b_.repeat(range.begin, range.end, length, carries, [&](Value begin, const Carries& current) {
      return body({begin, b_.minimum(b_.add(begin, b_.integer(length)), range.end), length, range.is_regular}, current);
    });
  }

  Carries sum_products() {
    // A block takes short inner axes, such as taps, whole.
    llvm::SmallVector<int> outer = schedule_.in_order(nest_.folds.front().axes);
    llvm::SmallVector<int> inner;
    std::int64_t length = blocking_.block;
    while (outer.size() > 1 && 2 * nest_.length(outer.back()) <= length) {
      length /= nest_.length(outer.back());
      inner.insert(inner.begin(), outer.pop_back_val());
    }
    const int cut = outer.pop_back_val();
    const auto add_products = [&](const Carries& sum) {
      return Carries{b_.multiply_add(tile_of_(fold_.getInputs()[0]), tile_of_(fold_.getInputs()[1]), sum[0],
                                     multiplies_words(fold_))};
    };
    const auto add_block = [&](const Range& block, const Carries&) {
      for_each_step(blocking_.rows, rows_, [&] {
        const Carries part = loops_.over_range(
            cut, block, {zeros()}, [&](const Carries& sum) { return loops_.over(inner, sum, add_products); });
        b_.store(b_.add(b_.load(sums_address()), part[0]), sums_address());
      });
      return Carries();
    };
    return loops_.over(outer, {},
                       [&](const Carries&) { return for_each_block(loops_.range_of(cut), length, {}, add_block); });
  }

  // For each block of keys: scores and their maximum, then weights, then weighted values.
  Carries sum_weighted_values() {
    const int keys = std::countr_zero(nest_.folds.front().axes);
    const Value weights = rows_of_scratch("weights", blocking_.block);
    const Value seen_keys = b_.scratch(DType::i64, blocking_.block, "seen keys");
    const Range range = unmasked_range(b_, loops_, nest_, keys, loops_.range_of(keys), fold_.getInputs()[0], tile_of_);
    const tile::Dims queries = loops_.dims_of(axis_bit(columns_));
    const Tuple identity = identity_of(b_, fold_);
    const Value zero = b_.spread(identity[1], queries);
    return for_each_block(
        range, blocking_.block, {b_.spread(identity[0], queries), zero}, [&](const Range& block, const Carries& old) {
          const Carries peak = loops_.over_range(keys, block, {old[0]}, [&](const Carries& so_far) {
            const Value scores =
                b_.spread(tile_of_(fold_.getInputs()[0]), loops_.dims_of(axis_bit(keys) | axis_bit(columns_)));
            b_.store(scores, row_address(weights, b_.subtract(loops_.index(keys, DType::i64), block.begin)));
            const Value best = b_.reduce(ScalarOp::maximum, scores, loops_.step(keys).dims, /*loose=*/true);
            return Carries{b_.map(ScalarOp::maximum, {best, so_far[0]}, /*loose=*/true)};
          });
          const Value shift = clamp_to_finite(b_, peak[0]);

          // Keys that no query sees are dropped here, so whatever their values hold is never read.
          const Carries totals =
              b_.repeat(block.begin, block.end, 1, {zero, b_.integer(0)}, [&](Value key, const Carries& so_far) {
                const Value scores = b_.load(row_address(weights, b_.subtract(key, block.begin)));
                const Value terms = b_.map(ScalarOp::exp, b_.subtract(scores, shift));
                b_.store(terms, row_address(weights, so_far[1]));
                b_.store(key, {seen_keys, so_far[1]});
                const Value sees =
                    b_.both(loops_.mask_of(axis_bit(columns_)), b_.map(ScalarOp::not_equal, {scores, identity[0]}));
                return Carries{b_.add(so_far[0], terms),
                               b_.add(so_far[1], b_.cast(b_.reduce(ScalarOp::maximum, sees, queries), DType::i64))};
              });

          const Value rescale = b_.map(ScalarOp::exp, b_.subtract(old[0], shift));
          for_each_step(blocking_.rows, rows_, [&] {
            const Value start = b_.multiply(b_.load(sums_address()), rescale);
            const Carries sums = b_.repeat(b_.integer(0), totals[1], 1, {start}, [&](Value i, const Carries& sum) {
              loops_.take_index(keys, b_.load({seen_keys, i}));
              return Carries{
                  b_.multiply_add(tile_of_(fold_.getInputs().back()), b_.load(row_address(weights, i)), sum[0])};
            });
            b_.store(sums[0], sums_address());
          });
          return Carries{shift, b_.multiply_add(old[1], rescale, totals[0])};
        });
  }

  KernelBuilder& b_;
  AxisLoops& loops_;
  const Nest& nest_;
  const Schedule& schedule_;
  const Blocking& blocking_;
  llvm::function_ref<Value(Value)> tile_of_;
  tile::FoldOp fold_;
  DType dtype_;
  int columns_;
  Range rows_;
  Value sums_;
};

}  // namespace

void write_blocked_sweep(KernelBuilder& b, AxisLoops& loops, const Nest& nest, const Schedule& schedule,
                         const Blocking& blocking, llvm::function_ref<Value(Value)> tile_of,
                         llvm::function_ref<void()> epilogue) {
  BlockedWriter(b, loops, nest, schedule, blocking, tile_of).write(epilogue);
}

}  // namespace axle::lower
