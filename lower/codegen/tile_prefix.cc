// The lowering of prefix sums along each kind of dim. Later elements are selected away and never subtracted, so an
// infinity or a NaN reaches only the sums that contain it.
#include <mlir/Dialect/Arith/IR/Arith.h>

#include "lower/codegen/shuffles.h"
#include "lower/codegen/tile_lowering.h"

namespace axle::lower {

namespace arith = mlir::arith;
using mlir::Value;
using tile::TileDim;

// Groups of threads double in size, and the upper half of each adds the total of the lower.
Registers TileLowering::prefix_of_threads(const ScalarOpCall& add, const TileDim& dim, Registers totals) {
  const Value zero = arith::ConstantOp::create(b, b.getZeroAttr(totals[0].getType()));
  Registers sums(totals.size(), zero);
  for (std::int64_t group = 1; group < dim.size; group *= 2) {
    const TileDim halves = {dim.name, 2, TileDim::Kind::threads, dim.stride * group};
    const Value is_upper = arith::TruncIOp::create(b, b.getI1Type(), thread_position(halves));
    Registers lower = llvm::map_to_vector<4>(
        totals, [&](Value total) -> Value { return arith::SelectOp::create(b, is_upper, zero, total); });
    reduce_threads(add, halves, lower);
    reduce_threads(add, halves, totals);
    for (auto [sum, term] : llvm::zip(sums, lower))
      sum = apply(add, {sum, arith::SelectOp::create(b, is_upper, term, zero)});
  }
  return sums;
}

void TileLowering::lower_prefix(tile::PrefixOp prefix) {
  const llvm::ArrayRef<TileDim> dims = tile::dims_of(prefix);
  const TileDim dim = *std::ranges::find(dims, prefix.getAlongAttr(), &TileDim::name);
  const ScalarOpCall add = {ScalarOp::add, tile::dtype_of(prefix), tile::dtype_of(prefix)};
  const Registers inputs = registers_.at(prefix.getInput());
  const Value zero = arith::ConstantOp::create(b, b.getZeroAttr(inputs[0].getType()));
  Registers sums(inputs.size(), zero);
  if (dim.kind == TileDim::Kind::threads) {
    sums = prefix_of_threads(add, dim, inputs);
  } else if (dim.kind == TileDim::Kind::lanes) {
    const auto shifted = [&](Value x, std::int64_t by) { return take_lanes(b, zero, x, dim.size - by, dim.size); };
    for (auto [sum, input] : llvm::zip(sums, inputs)) {
      sum = shifted(input, 1);
      for (std::int64_t by = 1; by < dim.size; by *= 2) sum = apply(add, {sum, shifted(sum, by)});
    }
  } else {
    for (const Point& point : points_of(dims, dim.name)) {
      const auto at = [&](std::int64_t i) { return register_number(dims, with(point, dim, i)); };
      for (std::int64_t i = 1; i < dim.size; ++i)
        sums[at(i)] = i == 1 ? inputs[at(0)] : apply(add, {sums[at(i - 1)], inputs[at(i - 1)]});
    }
  }
  registers_[prefix] = std::move(sums);
}

}  // namespace axle::lower
