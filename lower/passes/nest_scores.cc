// Tensor cores compute a shallow dot again faster than memory could bring its results back. So the three gradients of
// attention, and the two statistics that they need, each become a chain that stores no scores.
#include <llvm/ADT/SetVector.h>
#include <mlir/IR/IRMapping.h>

#include "lower/passes/passes.h"
#include "lower/passes/tensor_builder.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;
using Ops = llvm::SetVector<Operation*>;

constexpr std::size_t most_dots = 2;
// Fusion must fit each copy in one nest.
constexpr std::size_t most_ops = 96;

bool is_narrow(ir::DotOp dot) {
  const DType dtype = ir::type_of(dot.getLeft()).dtype;
  return is_narrow_float(dtype) && ir::type_of(dot.getRight()).dtype == dtype && ir::type_of(dot).dtype == DType::f32 &&
         !dot.getSkipsZeros();
}

std::vector<Dim> summed_by(Operation* op) {
  return ir::dims_not_in(ir::type_of(op->getOperand(0)), ir::type_of(op->getResult(0)));
}

// The oversized dots and the maps that follow from them.
llvm::DenseSet<Operation*> find_wide(mlir::Block& block) {
  llvm::DenseSet<Operation*> wide;
  for (Operation& op : block) {
    auto dot = mlir::dyn_cast<ir::DotOp>(op);
    const bool follows = llvm::any_of(op.getOperands(), [&](Value x) { return wide.contains(x.getDefiningOp()); });
    if (dot ? !follows && is_oversized(dot) : follows && mlir::isa<ir::MapOp>(op)) wide.insert(&op);
  }
  return wide;
}

// Wide ops that are linked by their values, and the other ops that use them.
struct Cluster {
  Cluster(ir::DotOp first, const llvm::DenseSet<Operation*>& wide) {
    ops.insert(first);
    for (std::size_t i = 0; i < ops.size(); ++i) {
      if (auto dot = mlir::dyn_cast<ir::DotOp>(ops[i])) dots.push_back(dot);
      for (Operation* user : ops[i]->getUsers()) (wide.contains(user) ? ops : ends).insert(user);
      for (const Value operand : ops[i]->getOperands()) {
        if (wide.contains(operand.getDefiningOp())) ops.insert(operand.getDefiningOp());
      }
    }
  }

  bool can_be_nested() const {
    const auto is_shallow = [](ir::DotOp dot) {
      const std::vector<Dim> depth = summed_by(dot);
      return is_narrow(dot) && depth.size() == 1 && depth[0].size() <= deepest_gpu_chain / std::int64_t{most_dots} &&
             has_batch_axes(dot);
    };
    return dots.size() <= most_dots && ops.size() <= most_ops && llvm::all_of(dots, is_shallow) &&
           llvm::any_of(ends, llvm::IsaPred<ir::DotOp>) &&
           llvm::all_of(ends, [&](Operation* end) { return fits(end); });
  }

  // An end must run along axes that one operand of each dot lacks.
  bool fits(Operation* end) const {
    auto dot = mlir::dyn_cast<ir::DotOp>(end);
    const auto is_wide = [&](Value x) { return ops.contains(x.getDefiningOp()); };
    if (dot ? !is_narrow(dot) || llvm::all_of(end->getOperands(), is_wide)
            : !mlir::isa<ir::ReduceOp, ir::ExpSumOp>(end) || summed_by(end).size() != 1) {
      return false;
    }
    const auto lacks_them = [&](Value x) {
      return llvm::none_of(summed_by(end), [&](const Dim& dim) { return ir::type_of(x).find(dim.name) != nullptr; });
    };
    return llvm::all_of(dots, [&](ir::DotOp scores) { return llvm::any_of(scores->getOperands(), lacks_them); });
  }

  Value copy(Value value, mlir::OpBuilder& builder, mlir::IRMapping& copies) const {
    Operation* op = value.getDefiningOp();
    if (!ops.contains(op) || copies.contains(value)) return copies.lookupOrDefault(value);
    for (const Value operand : op->getOperands()) copy(operand, builder, copies);
    Operation* clone = builder.clone(*op, copies);
    clone->removeAttr(ir::kept_attribute);
    if (mlir::isa<ir::DotOp>(op)) clone->setAttr(ir::inner_attribute, builder.getUnitAttr());
    return clone->getResult(0);
  }

  Ops ops;
  Ops ends;
  llvm::SmallVector<ir::DotOp> dots;
};

// A chain runs along one axis. Others, such as the query heads that share a key, are summed afterwards.
void sum_longest_axis_first(ir::DotOp dot) {
  const std::vector<Dim> summed = summed_by(dot);
  if (summed.size() < 2) return;
  const Dim longest = std::ranges::max(summed, {}, &Dim::size);
  std::vector<Dim> dims = ir::dims_not_in({DType::f32, summed}, {DType::f32, {longest}});
  llvm::append_range(dims, ir::type_of(dot).dims);
  mlir::OpBuilder builder(dot);
  TensorBuilder b(builder, dot);
  const Value parts =
      b.create<ir::DotOp>(b.type(DType::f32, dims), dot.getLeft(), dot.getRight(), b.names_of({longest}), nullptr);
  dot.replaceAllUsesWith(b.sum_to(parts, dot));
}

void nest(mlir::Block& block) {
  const llvm::DenseSet<Operation*> wide = find_wide(block);
  llvm::DenseSet<Operation*> seen;
  std::vector<Cluster> clusters;
  for (const ir::DotOp dot : block.getOps<ir::DotOp>()) {
    if (!wide.contains(dot) || seen.contains(dot)) continue;
    Cluster cluster(dot, wide);
    seen.insert_range(cluster.ops);
    if (cluster.can_be_nested()) clusters.push_back(std::move(cluster));
  }
  for (const Cluster& cluster : clusters) {
    for (Operation* end : cluster.ends) {
      mlir::OpBuilder builder(end);
      mlir::IRMapping copies;
      for (mlir::OpOperand& operand : end->getOpOperands()) operand.set(cluster.copy(operand.get(), builder, copies));
      if (auto dot = mlir::dyn_cast<ir::DotOp>(end)) sum_longest_axis_first(dot);
      if (mlir::isa<ir::ReduceOp>(end)) end->setAttr(ir::kept_attribute, builder.getUnitAttr());
    }
  }
}

}  // namespace

void nest_scores(mlir::ModuleOp module, const Program& program) {
  if (program.get().target == AXLE_CPU) return;
  for (ir::FuncOp function : module.getOps<ir::FuncOp>()) nest(*function.getBody());
}

}  // namespace axle::lower
