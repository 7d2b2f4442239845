#include "lower/tiling/rewrite_nest.h"

#include "lower/passes/passes.h"

namespace axle::lower {

using mlir::Value;

Layout::Layout(llvm::ArrayRef<tile::AxisOp> axes) {
  for (tile::AxisOp axis : axes) {
    indices.push_back(axis);
    extents.push_back(axis.getExtent());
  }
}

Producer::Producer(tile::NestOp consumer) {
  nest = mlir::cast<tile::NestOp>(mlir::OpBuilder(consumer).clone(*consumer, mapping_));
  for (tile::WriteOp write : llvm::make_early_inc_range(nest.getOps<tile::WriteOp>())) write.erase();
}

Producer::~Producer() { erase_dead_ops(nest); }

Value Producer::store(Value value, const Layout& layout) {
  tile::Builder b(value.getLoc(), nest);
  const Value buffer = b.temporary(tile::dtype_of(value), llvm::product_of(layout.extents, Extent(1)));
  b.setInsertionPointToEnd(nest.getBody());
  const auto indices = llvm::map_to_vector(layout.indices, [&](Value index) { return copy_of(index); });
  b.write(copy_of(value), buffer, indices, layout.extents);
  return buffer;
}

Value Producer::pass(Value value, const Layout& layout) {
  tile::Builder b(value.getLoc(), value.getContext());
  const Value buffer = store(value, layout);
  b.setInsertionPointAfterValue(value);
  return b.read(buffer, layout.indices, layout.extents);
}

}  // namespace axle::lower
