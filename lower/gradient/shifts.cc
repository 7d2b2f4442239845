// Supposes that the maximum grows by some c, which may differ along its axes, and follows what that does to each value
// after it. If the change dies out before the loss, the maximum's gradient is exactly zero.
#include <cmath>
#include <set>

#include "lower/gradient/rules.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr std::size_t search_limit = 256;

// A value becomes (value + added * c) * exp(scaled * c), where one of the two is 0.
struct Change {
  double added = 0;
  double scaled = 0;

  bool operator==(const Change& other) const {
    constexpr double rounding = 1e-6;
    return std::abs(added - other.added) < rounding && std::abs(scaled - other.scaled) < rounding;
  }
};

class Follower {
 public:
  explicit Follower(Value maximum) : axes_(ir::type_of(maximum)) { changes_[maximum] = {.added = 1}; }

  // False if the change takes a form that is not followed.
  bool follow(Operation* op) {
    const std::optional<Change> change = change_of(op);
    if (change && *change != Change{}) changes_[op->getResult(0)] = *change;
    return change.has_value();
  }

  bool changes(Value value) const { return changes_.contains(value); }

 private:
  static std::optional<Change> when(bool holds, const Change& change) {
    return holds ? std::optional(change) : std::nullopt;
  }

  std::optional<Change> change_of(Operation* op) const {
    const Change first = changes_.lookup(op->getOperand(0));
    const Change last = changes_.lookup(op->getOperands().back());
    if (auto map = mlir::dyn_cast<ir::MapOp>(op)) return change_of(map, first, last);
    if (mlir::isa<ir::BroadcastOp, ir::OrderOp>(op)) return first;
    const bool keeps_axes = llvm::all_of(op->getOperands(), [&](Value operand) {
      return llvm::all_of(ir::dims_not_in(ir::type_of(operand), ir::type_of(op->getResult(0))),
                          [&](const Dim& dropped) { return axes_.find(dropped.name) == nullptr; });
    });
    if (auto gather = mlir::dyn_cast<ir::GatherOp>(op)) return when(axes_.find(gather.getAxis()) == nullptr, first);
    const bool only_scales = keeps_axes && first.added == 0 && last.added == 0;
    if (mlir::isa<ir::DotOp>(op)) return when(only_scales, {.scaled = first.scaled + last.scaled});
    return when(only_scales && mlir::isa<ir::ReduceOp>(op), first);
  }

  std::optional<Change> change_of(ir::MapOp map, const Change& first, const Change& last) const {
    const mlir::OperandRange x = map.getInputs();
    const bool only_adds = first.scaled == 0 && last.scaled == 0;
    const bool only_scales = first.added == 0 && last.added == 0;
    const double sign = map.getKind() == ScalarOp::subtract || map.getKind() == ScalarOp::divide ? -1 : 1;
    switch (map.getKind()) {
      case ScalarOp::cast:
        return first;
      case ScalarOp::stop_gradient:
        return Change{};
      case ScalarOp::negate:
        return Change{-first.added, first.scaled};
      case ScalarOp::exp:
        return when(only_adds, {.scaled = first.added});
      case ScalarOp::log:
        return when(only_scales, {.added = first.scaled});
      case ScalarOp::add:
      case ScalarOp::subtract:
        return only_adds ? Change{.added = first.added + sign * last.added} : when(first == last, first);
      case ScalarOp::multiply:
        for (const int i : {0, 1}) {
          const Change& other = i == 0 ? last : first;
          if (const auto factor = real_everywhere(x[i])) return Change{other.added * *factor, other.scaled};
        }
        [[fallthrough]];
      case ScalarOp::divide:
        return when(only_scales, {.scaled = first.scaled + sign * last.scaled});
      case ScalarOp::where: {
        const Change if_true = changes_.lookup(x[1]);
        if (is_full_of(x[1], 0)) return when(last.added == 0, last);
        return when(if_true == last || (is_full_of(x[2], 0) && if_true.added == 0), if_true);
      }
      default:
        return std::nullopt;
    }
  }

  const TensorType& axes_;
  llvm::DenseMap<Value, Change> changes_;
};

}  // namespace

bool is_cancelled_shift(Operation* op, llvm::ArrayRef<Value> losses, const llvm::DenseSet<Operation*>& leads_to_loss) {
  auto reduce = mlir::dyn_cast<ir::ReduceOp>(op);
  if (!reduce || reduce.getKind() != Reduction::max) return false;
  Follower follower(reduce);
  const auto is_earlier = [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); };
  std::set<Operation*, decltype(is_earlier)> waiting;
  for (std::size_t count = 0; count < search_limit; ++count) {
    if (follower.changes(op->getResult(0))) {
      if (llvm::is_contained(losses, op->getResult(0))) return false;
      for (Operation* user : op->getUsers()) {
        if (user->getBlock() != op->getBlock()) return false;
        if (leads_to_loss.contains(user)) waiting.insert(user);
      }
    }
    if (waiting.empty()) return true;
    op = waiting.extract(waiting.begin()).value();
    if (!follower.follow(op)) return false;
  }
  return false;
}

}  // namespace axle::lower
