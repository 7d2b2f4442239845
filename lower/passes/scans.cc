#include "lower/passes/scans.h"

#include <llvm/ADT/StringSet.h>
#include <mlir/IR/Builders.h>
#include <mlir/Transforms/RegionUtils.h>

#include "lower/passes/passes.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

bool prune(ir::ScanOp scan) {
  ir::NextOp next = scan.next();
  ScanResults kept(scan);
  kept.stacked.clear();
  for (const auto [y, stack] : llvm::zip(next.getStacked(), scan.stacks())) {
    if (!stack.use_empty()) kept.stacked.insert(y);
  }
  llvm::SmallVector<Value> roots(kept.stacked.getArrayRef());
  for (const auto [carry, last] : llvm::zip(next.getCarries(), scan.finals())) {
    if (!last.use_empty()) roots.push_back(carry);
  }
  const llvm::DenseSet<Value> needed = needed_by(scan, roots, [](Operation*, Value) { return true; });
  llvm::erase_if(kept.carries, [&](const auto& carry) { return !needed.contains(carry.first); });
  if (kept.carries.size() + kept.stacked.size() == scan.getNumResults()) return false;
  with_results(scan, kept);
  return true;
}

}  // namespace

llvm::SmallVector<Value> inputs_of(Operation* op) {
  if (!mlir::isa<ir::ScanOp>(op)) return op->getOperands();
  llvm::SetVector<Value> used;
  mlir::getUsedValuesDefinedAbove(op->getRegions(), used);
  return used.takeVector();
}

ir::GatherOp as_step(ir::ScanOp scan, Value x) {
  auto gather = x.getDefiningOp<ir::GatherOp>();
  return gather && ir::scan_of_position(gather.getIds()) == scan && !is_within(scan, gather.getTable()) &&
                 ir::type_of(gather.getTable()).find(gather.getAxis())->extent == scan.getExtent()
             ? gather
             : nullptr;
}

llvm::DenseSet<Value> needed_by(ir::ScanOp scan, llvm::ArrayRef<Value> roots,
                                llvm::function_ref<bool(Operation*, Value)> follows) {
  const llvm::DenseMap<Value, Value> nexts(llvm::from_range, ScanResults(scan).carries);
  llvm::SetVector<Value> needed(roots.begin(), roots.end());
  for (std::size_t i = 0; i < needed.size(); ++i) {
    const Value x = needed[i];
    if (!is_within(scan, x)) continue;
    if (const Value next = nexts.lookup(x)) needed.insert(next);
    for (const Value input : inputs_of(x.getDefiningOp())) {
      if (follows(x.getDefiningOp(), input)) needed.insert(input);
    }
  }
  return {needed.begin(), needed.end()};
}

Dim free_axis(ir::ScanOp scan) {
  llvm::StringSet<> taken;
  const auto take_names = [&](mlir::ValueRange values) {
    for (const Value x : values) {
      for (const Dim& dim : ir::type_of(x).dims) taken.insert(dim.name);
    }
  };
  for (Operation& op : scan.getOps()) {
    take_names(op.getResults());
    if (op.getNumResults() != 1 || !as_step(scan, op.getResult(0))) take_names(op.getOperands());
  }
  Dim axis = {scan.getAxis().str(), scan.getExtent()};
  while (taken.contains(axis.name)) axis.name += "_";
  return axis;
}

Value stack_of(ir::ScanOp scan, Value y) {
  for (const auto [stacked, stack] : llvm::zip(scan.next().getStacked(), scan.stacks())) {
    if (stacked == y) return stack;
  }
  return nullptr;
}

ScanResults::ScanResults(ir::ScanOp scan) {
  ir::NextOp next = scan.next();
  for (const auto [carry, after] : llvm::zip(next.getCarries(), next.getNexts())) carries.emplace_back(carry, after);
  stacked.insert_range(next.getStacked());
}

ir::ScanOp with_results(ir::ScanOp scan, const ScanResults& results) {
  const auto carries = llvm::to_vector(llvm::make_first_range(results.carries));
  auto types = llvm::to_vector(mlir::ValueRange(carries).getTypes());
  const Dim along = free_axis(scan);
  for (const Value y : results.stacked) {
    TensorType type = ir::type_of(y);
    type.dims.insert(type.dims.begin(), along);
    const Value known = stack_of(scan, y);
    types.push_back(known ? known.getType() : ir::NamedType::get(y.getContext(), type));
  }
  mlir::OpBuilder b(scan);
  auto fresh = ir::ScanOp::create(b, scan.getLoc(), types, scan.getAxis(), scan.getExtent(), scan.getReverse());
  ir::NextOp next = scan.next();
  auto old = llvm::to_vector(next.getCarries());
  llvm::append_range(old, next.getStacked());
  const std::size_t old_carries = next.getCarries().size();
  next.getCarriesMutable().assign(carries);
  next.getNextsMutable().assign(llvm::to_vector(llvm::make_second_range(results.carries)));
  next.getStackedMutable().assign(results.stacked.getArrayRef());
  fresh.getRegion().takeBody(scan.getRegion());

  for (auto [of, result] : llvm::zip(old, scan.getResults())) {
    if (result.use_empty()) continue;
    Value same = result.getResultNumber() < old_carries ? fresh.getResult(llvm::find(carries, of) - carries.begin())
                                                        : stack_of(fresh, of);
    if (same.getType() != result.getType()) same = ir::RenameOp::create(b, scan.getLoc(), result.getType(), same);
    result.replaceAllUsesWith(same);
  }
  scan.erase();
  return fresh;
}

void prune_scans(mlir::ModuleOp module) {
  for (bool is_changed = true; std::exchange(is_changed, false);) {
    erase_dead_ops(module);
    module.walk([&](ir::ScanOp scan) { is_changed |= prune(scan); });
  }
}

}  // namespace axle::lower
