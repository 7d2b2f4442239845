#include "lower/fusion/cones.h"

#include <llvm/Support/xxhash.h>

#include "lower/dialect/tile_builder.h"
#include "lower/fusion/pieces.h"

namespace axle::lower {
namespace {

using mlir::Operation;

constexpr double load_cost = 4;
constexpr double scattered_load_cost = 16;

std::uint64_t hash_bit(llvm::StringRef name) { return std::uint64_t{1} << llvm::xxh3_64bits(name) % 64; }

Operation* later(Operation* a, Operation* b) { return a == nullptr || (b != nullptr && a->isBeforeInBlock(b)) ? b : a; }

}  // namespace

bool Cone::may_reduce(llvm::StringRef axis) const { return (hash_bit(axis) & reduced_axes) != 0; }

Cones::Cones(ir::FuncOp function) {
  function.getBody()->walk([&](Operation* op) {
    if (op->getNumResults() > 0) cones_[op] = find(op);
  });
}

Cone Cones::find(Operation* op) {
  if (mlir::isa<ir::InputOp, ir::ParamOp, ir::ConstantOp, ir::StripsOp, ir::ScanOp, ir::CarryOp, ir::PackOp,
                ir::AllReduceOp>(op) ||
      is_serial(op) || has_pieces(op)) {
    return {load_cost, new_source(), 0, nullptr, mlir::isa<ir::ParamOp, ir::ConstantOp, ir::WriteOp>(op)};
  }
  if (auto broadcast = mlir::dyn_cast<ir::BroadcastOp>(op))
    return {.is_normalised = of(broadcast.getInput().getDefiningOp()).reduced_axes != 0};
  Cone cone;
  for (const mlir::Value operand : op->getOperands()) {
    const Cone part = of(operand.getDefiningOp());
    cone = {
        cone.cost + part.cost,
        cone.sources | part.sources,
        cone.reduced_axes | part.reduced_axes,
        later(cone.dot,
              mlir::isa<ir::MapOp>(op) && operand.getDefiningOp()->getBlock() == op->getBlock() ? part.dot : nullptr),
        cone.reads_weight || part.reads_weight,
        cone.is_normalised || part.is_normalised};
  }
  if (auto map = mlir::dyn_cast<ir::MapOp>(op)) {
    cone.cost += static_cast<double>(tile::cost_of(map.getKind(), ir::type_of(map).dtype));
  } else if (auto gather = mlir::dyn_cast<ir::GatherOp>(op)) {
    const bool takes_rows = ir::type_of(gather.getTable()).dims.back().name != gather.getAxis();
    cone.cost = takes_rows ? of(gather.getTable().getDefiningOp()).cost : cone.cost + scattered_load_cost;
    cone.reads_weight = false;
  } else if (auto slice = mlir::dyn_cast<ir::SliceOp>(op)) {
    cone.cost = of(slice.getInput().getDefiningOp()).cost;
  } else if (is_dot(op)) {
    cone = {load_cost, new_source(), 0, op};
  } else if (is_reduction(op)) {
    cone = {load_cost, cone.sources};
    for (const auto axis : ir::names_in(op->getAttrOfType<mlir::ArrayAttr>("axes")))
      cone.reduced_axes |= hash_bit(axis);
  }
  cone.cost = std::min(cone.cost, 1e6);
  return cone;
}

}  // namespace axle::lower
