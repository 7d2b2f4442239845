#include "lower/tiling/kernel_builder.h"

#include <mlir/Dialect/SCF/IR/SCF.h>

namespace axle::lower {

using mlir::Value;

KernelBuilder::KernelBuilder(tile::NestOp nest, std::int64_t threads, const Extent& tasks)
    : Builder(nest.getLoc(), nest.getContext()), host_(nest.getLoc(), nest) {
  kernel = tile::KernelOp::create(*this, "kernel", threads);
  createBlock(&kernel->getRegion(), {}, getI64Type(), getLoc());
  capture(host_.extent(tasks));
}

Value KernelBuilder::capture(Value outer) {
  const auto position = llvm::find(arguments, outer) - arguments.begin();
  if (position < std::ssize(arguments)) return kernel->getBody()->getArgument(position + 1);
  arguments.push_back(outer);
  return kernel->getBody()->addArgument(outer.getType(), outer.getLoc());
}

Value KernelBuilder::extent(const Extent& extent) {
  if (extent.is_static()) return integer(extent.constant());
  Value& outer = extents_[ir::ExtentAttr::get(context, extent)];
  if (!outer) outer = host_.extent(extent);
  return capture(outer);
}

Carries KernelBuilder::repeat(Value begin, Value end, std::int64_t step, const Carries& carries,
                              llvm::function_ref<Carries(Value, const Carries&)> body) {
  if (tile::known_integer(begin) && tile::known_integer(begin) == tile::known_integer(end)) return carries;
  auto loop = mlir::scf::ForOp::create(*this, begin, end, integer(step), carries,
                                       [](mlir::OpBuilder&, mlir::Location, Value, mlir::ValueRange) {});
  const InsertionGuard guard(*this);
  const Scope scope(tiles_);
  setInsertionPointToEnd(loop.getBody());
  mlir::scf::YieldOp::create(*this, body(loop.getInductionVar(), Carries(loop.getRegionIterArgs())));
  return loop.getResults();
}

}  // namespace axle::lower
