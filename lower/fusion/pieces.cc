#include "lower/fusion/pieces.h"

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/SetVector.h>
#include <mlir/IR/Builders.h>

namespace axle::lower {
namespace {

using mlir::Operation;

// The ops before `op` that depend on the weight.
llvm::SetVector<Operation*> dependents_of(Operation* weight, Operation* op) {
  llvm::SetVector<Operation*> reached;
  reached.insert(weight);
  for (std::size_t i = 0; i < reached.size(); ++i) {
    for (Operation* user : reached[i]->getUsers()) {
      user = op->getBlock()->findAncestorOpInBlock(*user);
      if (user->isBeforeInBlock(op)) reached.insert(user);
    }
  }
  return reached;
}

}  // namespace

std::vector<Piece> pieces_of(Operation* op) {
  if (auto write = mlir::dyn_cast<ir::WriteOp>(op)) {
    return {{write.getInput(), write.getAxis()}, {write.getPart(), write.getAxis(), 0, write.getStart()}};
  }
  if (auto pad = mlir::dyn_cast<ir::PadOp>(op)) return {{pad.getFill()}, {pad.getInput()}};
  auto concat = mlir::cast<ir::ConcatOp>(op);
  std::vector<Piece> pieces;
  Extent offset = 0;
  for (const mlir::Value part : concat.getParts()) {
    pieces.push_back({part, concat.getAxis(), offset});
    offset = offset + ir::type_of(part).find(concat.getAxis())->extent;
  }
  return pieces;
}

void stage_dependent_pieces(ir::FuncOp function) {
  llvm::DenseMap<Operation*, Operation*> bases;
  llvm::MapVector<Operation*, llvm::SmallVector<Operation*>> writers;
  for (Operation& op : *function.getBody()) {
    if (!has_pieces(&op)) continue;
    Operation* first = op.getOperand(0).getDefiningOp();
    Operation* base = bases.lookup_or(first, first);
    bases[&op] = base;
    if (mlir::isa<ir::ParamOp>(base)) writers[base].push_back(&op);
  }
  for (const auto& [weight, ops] : writers) {
    const llvm::SetVector<Operation*> dependents = dependents_of(weight, ops.back());
    for (Operation* op : ops) {
      const std::vector<Piece> pieces = pieces_of(op);
      mlir::OpBuilder b(op);
      for (unsigned i = 1; i < pieces.size(); ++i) {
        const mlir::Value x = pieces[i].value;
        if (!dependents.contains(x.getDefiningOp())) continue;
        op->setOperand(i, ir::ConcatOp::create(b, op->getLoc(), x.getType(), mlir::ValueRange(x), pieces[i].axis));
      }
    }
  }
}

}  // namespace axle::lower
