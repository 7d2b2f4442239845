// The two dots have depth and values in lanes, and give or take one number for each key. Between them, a block of those
// numbers passes through scratch, so that the softmax can have the keys in lanes.
#include "lower/tiling/few_queries.h"

#include "lower/tiling/mask_bounds.h"
#include "lower/tiling/reducer.h"

namespace axle::lower {
namespace {

using mlir::Value;

constexpr std::int64_t block_keys = 256;

struct Writer {
  KernelBuilder& b;
  AxisLoops& loops;
  const Nest& nest;
  const Schedule& schedule;
  std::int64_t lanes;
  llvm::function_ref<Value(Value)> tile_of;

  tile::FoldOp fold = mlir::cast<tile::FoldOp>(nest.folds.front().ops.front());
  Value dot = nest.nested.front().ops.front()->getResult(0);
  Value score = fold.getInputs().front();
  int keys = std::countr_zero(nest.folds.front().axes);
  AxisSet queries = nest.axes_of(score) & nest.grid;
  Tuple identity = identity_of(b, fold);
  Value scores = b.scratch(tile::dtype_of(score), schedule.tile_points(nest, queries) * block_keys, "scores");
  Value weights = b.scratch(tile::dtype_of(score), schedule.tile_points(nest, queries) * block_keys, "weights");

  void write() {
    const Range range = unmasked_range(b, loops, nest, keys, loops.range_of(keys), score, tile_of);
    const Carries start = {b.spread(identity[0], loops.dims_of(queries)), b.spread(identity[1], loops.dims_of(queries)),
                           b.spread(identity[2], loops.dims_of(nest.axes_of(fold)))};
    const Carries states = b.repeat(range.begin, range.end, block_keys, start, [&](Value begin, const Carries& old) {
      return absorb({begin, b.minimum(b.add(begin, b.integer(block_keys)), range.end), block_keys, false}, old);
    });
    for (const auto [result, state] : llvm::zip(fold.getResults(), states)) b.remember(result, state);
  }

  Address place(Value buffer, const Range& block) const {
    Value offset = b.integer(0);
    for (const int axis : axes_in(queries)) {
      offset = b.add(b.multiply(offset, b.integer(schedule.axes[axis].step())),
                     loops.relative(axis, loops.step(axis).dims, DType::i64));
    }
    const Step& step = loops.step(keys);
    return {buffer, b.add(b.multiply(offset, b.integer(block_keys)), b.subtract(step.run_start, block.begin)),
            step.run};
  }

  Value for_each_key(Value x) const { return b.spread(x, loops.dims_of(queries | axis_bit(keys))); }

  Carries absorb(const Range& block, const Carries& old) {
    loops.over_range(keys, block, {}, [&](const Carries&) {
      b.store(for_each_key(tile_of(dot)), place(scores, block));
      return Carries();
    });

    loops.retile(keys, {.run = lanes, .has_lanes = true});
    const tile::TileDim run = loops.dim(keys, AxisLoops::Role::run);
    const Value none = b.spread(b.spread(neutral(b, ScalarOp::minimum, DType::i32), run), loops.dims_of(queries));
    const Carries found = loops.over_range(keys, block, {b.spread(old[0], run), none}, [&](const Carries& so_far) {
      b.remember(dot, b.load(place(scores, block)));
      const Value x = b.where(loops.step(keys).mask, for_each_key(tile_of(score)), identity[0]);
      b.store(x, place(scores, block));
      const Value hidden = b.where(b.map(ScalarOp::equal, {x, identity[0]}), loops.index(keys, DType::i32), none);
      return Carries{b.map(ScalarOp::maximum, {x, so_far[0]}, /*loose=*/true), b.minimum(hidden, so_far[1])};
    });
    const Value shift = clamp_to_finite(b, b.reduce(ScalarOp::maximum, found[0], run, /*loose=*/true));
    const Value zeros = b.spread(b.spread(identity[1], run), loops.dims_of(queries));
    const Carries total = loops.over_range(keys, block, {zeros}, [&](const Carries& so_far) {
      const Value terms = b.map(ScalarOp::exp, b.subtract(b.load(place(scores, block)), shift));
      b.store(terms, place(weights, block));
      return Carries{b.add(so_far[0], terms)};
    });
    loops.retile(keys, schedule.axes[keys]);

    // From the first hidden key on, the values must be kept out, whatever they hold.
    const Value first_hidden = b.cast(b.reduce(ScalarOp::minimum, found[1], tile::dims_of(found[1])), DType::i64);
    const Value border = b.minimum(first_hidden, block.end);
    const Value rescale = b.map(ScalarOp::exp, b.subtract(old[0], shift));
    Carries sums = {b.multiply(old[2], rescale)};
    loops.retile(keys, {});
    for (const bool may_hide : {false, true}) {
      const Range part = {may_hide ? border : block.begin, may_hide ? block.end : border, block_keys, false};
      sums = loops.over_range(keys, part, sums, [&](const Carries& sum) {
        const Value is_seen =
            may_hide ? b.map(ScalarOp::not_equal, {b.load(place(scores, block)), identity[0]}) : Value();
        const Value values = b.where(is_seen, tile_of(fold.getInputs().back()), identity[2]);
        return Carries{b.multiply_add(b.load(place(weights, block)), values, sum[0])};
      });
    }
    loops.retile(keys, schedule.axes[keys]);
    return {shift, b.multiply_add(old[1], rescale, b.reduce(ScalarOp::add, total[0], run)), sums[0]};
  }
};

}  // namespace

void write_sweep_for_few_queries(KernelBuilder& b, AxisLoops& loops, const Nest& nest, const Schedule& schedule,
                                 std::int64_t lanes, llvm::function_ref<Value(Value)> tile_of) {
  Writer{b, loops, nest, schedule, lanes, tile_of}.write();
}

}  // namespace axle::lower
