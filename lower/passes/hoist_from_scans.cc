// Work that waits for no carry need not be done step by step. With names, an op takes all steps at once as soon as its
// operands and its result have one more axis.
#include <axle/limits.h>
#include <mlir/IR/IRMapping.h>

#include "lower/passes/passes.h"
#include "lower/passes/scans.h"
#include "lower/passes/tensor_builder.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

// A dot with more rows in each step gains nothing from those of the other steps.
constexpr std::int64_t few_rows = 256;
// A scan may be there to save memory. So what is stored for all steps is small, or near what the scan reads and stacks.
constexpr std::int64_t small_bytes = 64 << 20;
constexpr std::int64_t most_growth = 16;

std::int64_t count_of(const std::vector<Dim>& dims) { return TensorType{DType::u8, dims}.element_count().bound(); }
std::int64_t bytes_of(Value x) { return count_of(ir::type_of(x).dims) * size_of(ir::type_of(x).dtype); }

void hoist_invariants(ir::ScanOp scan, llvm::function_ref<bool(Operation*)> may_move) {
  for (Operation& op : llvm::make_early_inc_range(scan.getBody()->without_terminator())) {
    if (!mlir::isa<ir::PositionOp, ir::CarryOp>(op) && may_move(&op) &&
        llvm::none_of(inputs_of(&op), [&](Value x) { return is_within(scan, x); })) {
      op.moveBefore(scan);
    }
  }
}

class Lifter {
 public:
  explicit Lifter(ir::ScanOp scan) : scan_(scan), along_(free_axis(scan)), builder_(scan) {
    std::int64_t bytes = 0;
    for (const Value y : scan.next().getStacked()) bytes += bytes_of(y);
    for (ir::GatherOp gather : scan.getOps<ir::GatherOp>()) bytes += as_step(scan, gather) ? bytes_of(gather) : 0;
    most_bytes_ = std::max(most_growth * bytes, small_bytes / std::max<std::int64_t>(along_.size(), 1));
  }

  // All that can be is lifted, and dies again unless an op that gains by it needs it.
  void run() {
    for (Operation& op : llvm::make_early_inc_range(scan_.getBody()->without_terminator())) {
      if (!can_lift(&op)) continue;
      Value result = op.getResult(0);
      const Value whole = lift(&op);
      wholes_.map(result, whole);
      if (!gains(&op)) continue;
      TensorBuilder b(builder_, &op);
      const Value position = b.create<ir::PositionOp>(b.type(DType::i32, {}));
      const Value step = b.create<ir::GatherOp>(result.getType(), whole, position, along_.name);
      result.replaceAllUsesWith(step);
      wholes_.map(step, whole);
    }
  }

 private:
  bool can_lift(Operation* op) const {
    if (!mlir::isa<ir::PositionOp, ir::MapOp, ir::DotOp, ir::ReduceOp, ir::GatherOp, ir::SliceOp, ir::SplitOp,
                   ir::MergeOp, ir::RenameOp, ir::OrderOp, ir::BroadcastOp>(op) ||
        llvm::any_of(op->getOperands(), [&](Value x) { return is_within(scan_, x) && !wholes_.contains(x); })) {
      return false;
    }
    const Value result = op->getResult(0);
    if (std::ssize(ir::type_of(result).dims) >= limits::rank || bytes_of(result) > most_bytes_) return false;
    return !mlir::isa<ir::DotOp>(op) || llvm::any_of(op->getOperands(), [&](Value x) {
      return !is_within(scan_, x) && count_of(ir::dims_not_in(ir::type_of(result), ir::type_of(x))) <= few_rows;
    });
  }

  // A dot then reads its weight once. A gather has one check, and its gradient is one scatter.
  bool gains(Operation* op) const {
    auto gather = mlir::dyn_cast<ir::GatherOp>(op);
    return gather ? !is_within(scan_, gather.getTable()) && !as_step(scan_, gather) : mlir::isa<ir::DotOp>(op);
  }

  Value lift(Operation* op) {
    TensorBuilder b(builder_, scan_, op->getLoc());
    if (mlir::isa<ir::PositionOp>(op)) return b.iota(along_);
    std::vector<Dim> dims = ir::type_of(op->getResult(0)).dims;
    dims.insert(dims.begin(), along_);
    const ir::NamedType type = b.type(ir::type_of(op->getResult(0)).dtype, dims);
    if (ir::GatherOp step = as_step(scan_, op->getResult(0))) return b.create<ir::RenameOp>(type, step.getTable());
    const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) {
      return mlir::isa<ir::MapOp>(op) && !wholes_.contains(x) ? b.broadcast(x, dims) : wholes_.lookupOrDefault(x);
    });
    Operation* clone = builder_.clone(*op);
    clone->setOperands(operands);
    clone->getResult(0).setType(type);
    return clone->getResult(0);
  }

  ir::ScanOp scan_;
  Dim along_;
  mlir::OpBuilder builder_;
  std::int64_t most_bytes_ = 0;
  // Each value of a step, for all steps.
  mlir::IRMapping wholes_;
};

}  // namespace

void hoist_from_scans(mlir::ModuleOp module) {
  module.walk([](ir::ScanOp scan) {
    hoist_invariants(scan, [](Operation*) { return true; });
    // A grad is by one op, which must stay the one that its loss uses.
    if (!scan.walk([](ir::GradOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted()) Lifter(scan).run();
  });
  prune_scans(module);
}

void hoist_conversions(mlir::ModuleOp module) {
  module.walk([](ir::ScanOp scan) {
    hoist_invariants(scan, [](Operation* op) {
      auto map = mlir::dyn_cast<ir::MapOp>(op);
      return map ? map.getKind() == ScalarOp::cast : mlir::isa<ir::ParamOp, ir::RenameOp, ir::SplitOp, ir::PackOp>(op);
    });
  });
}

}  // namespace axle::lower
