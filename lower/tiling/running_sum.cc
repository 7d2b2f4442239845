// Only one addition a step waits for the step before. It is made in f64, so errors do not grow along the axis.
#include "lower/tiling/running_sum.h"

namespace axle::lower {

using mlir::Value;

Carries start_running_sum(KernelBuilder& b, const AxisLoops& loops, const Nest& nest) {
  tile::RunningSumOp op = nest.running_sum;
  if (!op) return {};
  const DType dtype = tile::dtype_of(op);
  return {b.spread(b.zero(is_float(dtype) ? DType::f64 : dtype), loops.dims_of(nest.grid))};
}

Carries advance_running_sum(KernelBuilder& b, AxisLoops& loops, const Nest& nest, const Carries& carries,
                            llvm::function_ref<Value(Value)> tile_of) {
  tile::RunningSumOp op = nest.running_sum;
  if (!op) return {};
  const DType dtype = tile::dtype_of(op);
  const Step& step = loops.step(nest.number_of(op.getAxis().getDefiningOp<tile::AxisOp>()));
  Value total = b.spread(b.where(step.mask, tile_of(op.getInput()), b.zero(dtype)), step.dims);
  Value sums = total;
  for (const tile::TileDim& dim : llvm::reverse(step.dims)) {
    sums = b.add(sums, tile::PrefixOp::create(b, total.getType(), total, dim.name));
    total = b.reduce(ScalarOp::add, total, dim);
  }
  b.remember(op, b.add(sums, b.cast(carries[0], dtype)));
  return {b.add(carries[0], b.cast(total, tile::dtype_of(carries[0])))};
}

}  // namespace axle::lower
