#include "lower/dialect/tile_builder.h"
#include "lower/fusion/fusion.h"
#include "lower/tiling/nest.h"

namespace axle::lower {
namespace {

bool is_contiguous(mlir::Operation* user, tile::AxisOp outer, tile::AxisOp inner) {
  if (auto fold = mlir::dyn_cast<tile::FoldOp>(user)) {
    return llvm::is_contained(fold.getAxes(), outer.getResult()) &&
           llvm::is_contained(fold.getAxes(), inner.getResult());
  }
  if (!mlir::isa<tile::ReadOp, tile::WriteOp>(user)) return false;
  const Access access(user);
  const std::optional<Extent> outer_stride = access.stride_along(outer);
  const std::optional<Extent> inner_stride = access.stride_along(inner);
  return outer_stride && inner_stride && *outer_stride == *inner_stride * inner.getExtent();
}

bool join(tile::AxisOp outer, tile::AxisOp inner) {
  const auto allows = [&](mlir::Operation* user) { return is_contiguous(user, outer, inner); };
  if (outer == inner || !llvm::all_of(outer->getUsers(), allows) || !llvm::all_of(inner->getUsers(), allows))
    return false;
  join_axes(outer, inner);
  return true;
}

}  // namespace

void join_axes(tile::AxisOp outer, tile::AxisOp inner) {
  tile::Builder b(inner.getLoc(), inner.getContext());
  b.setInsertionPointAfter(inner);
  llvm::SetVector<mlir::Operation*> users;
  for (tile::AxisOp axis : {outer, inner}) users.insert_range(axis->getUsers());
  std::optional<std::array<mlir::Value, 2>> digits;
  for (mlir::Operation* user : users) {
    if (!is_contiguous(user, outer, inner)) {
      if (!digits) {
        const mlir::Value length = b.extent(inner.getExtent());
        digits = {b.map(ScalarOp::divide, {inner, length}), b.map(ScalarOp::remainder, {inner, length})};
      }
      user->replaceUsesOfWith(outer, (*digits)[0]);
      user->replaceUsesOfWith(inner, (*digits)[1]);
    } else if (auto fold = mlir::dyn_cast<tile::FoldOp>(user)) {
      fold.getAxesMutable().erase(llvm::find(fold.getAxes(), outer.getResult()) - fold.getAxes().begin());
    } else {
      Access(user).erase_index(outer);
    }
  }
  inner.setName((outer.getName() + "_" + inner.getName()).str());
  inner.setExtent(outer.getExtent() * inner.getExtent());
  outer.erase();
}

void coalesce_axes(mlir::ModuleOp module) {
  module.walk([](tile::NestOp nest) {
    // A joined axis keeps the stride of its inner part, so each outer axis needs one try.
    for (const tile::AxisOp outer : llvm::to_vector(nest.getOps<tile::AxisOp>())) {
      for (const tile::AxisOp inner : nest.getOps<tile::AxisOp>()) {
        if (join(outer, inner)) break;
      }
    }
  });
}

}  // namespace axle::lower
