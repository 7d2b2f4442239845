// The gradient of a scan is a scan the other way. Each of its steps computes the forward step again, from the carries
// and the dots that the forward scan has stacked, and sweeps back through that.
#include <functional>

#include <axle/rules.h>
#include <mlir/IR/IRMapping.h>

#include "lower/gradient/rules.h"
#include "lower/passes/passes.h"
#include "lower/passes/scans.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

// A dot this deep in each step pays for adding its result to those of the other steps.
constexpr std::int64_t deep = 128;

// What is added to a dot, such as a bias, takes no more room in the same stack.
Value with_addends(Value x) {
  while (x.hasOneUse() && x.user_begin()->getNumResults() == 1 && x.user_begin()->getBlock() == x.getParentBlock() &&
         match_map(x.user_begin()->getResult(0), ScalarOp::add)) {
    x = x.user_begin()->getResult(0);
  }
  return x;
}

bool passes_gradient(Operation* op, Value input) {
  return is_float(ir::type_of(input).dtype) && !match_map(op->getResult(0), ScalarOp::stop_gradient);
}

class BackwardScan {
 public:
  BackwardScan(ir::ScanOp forward, Operation* place, llvm::function_ref<bool(Value)> is_wanted)
      : forward_(forward),
        place_(place),
        is_wanted_(is_wanted),
        builder_(place),
        scan_(start_scan()),
        results_(scan_),
        position_(within().create<ir::PositionOp>(within().type(DType::i32, {}))) {}

  void write(llvm::ArrayRef<Value> gradients, Terms& terms) && {
    copy_step();
    sweep(gradients);
    for (const Value y : forward_.next().getStacked()) {
      if (const Value stored = stored_.lookup(y)) copies_.lookup(y).replaceAllUsesWith(stored);
    }
    for (ir::GatherOp gather : forward_.getOps<ir::GatherOp>()) {
      if (as_step(forward_, gather)) add_sequence(gather);
    }
    const auto captured = llvm::filter_to_vector(inputs_of(forward_), is_wanted_);
    for (const Value x : captured) llvm::erase_if(terms_[x], [&](Value term) { return put_off_dot(x, term); });
    for (const Value x : captured) add_up(x);

    scan_ = with_results(scan_, results_);
    TensorBuilder after(builder_, place_, forward_.getLoc());
    for (const auto& [x, finish] : shares_) terms[x].push_back(finish(after));
  }

 private:
  ir::ScanOp start_scan() {
    auto scan = ir::ScanOp::create(builder_, forward_.getLoc(), mlir::TypeRange(), forward_.getAxis(),
                                   forward_.getExtent(), !forward_.getReverse());
    builder_.createBlock(&scan.getRegion());
    ir::NextOp::create(builder_, scan.getLoc(), mlir::ValueRange(), mlir::ValueRange(), mlir::ValueRange());
    return scan;
  }

  // They share one insertion point, so only the last to be made may be used.
  TensorBuilder before() { return {builder_, scan_}; }
  TensorBuilder within() { return {builder_, scan_.next()}; }

  Value step_of(Value sequence, Value stack) {
    return within().gather(sequence, position_, ir::type_of(stack).dims.front().name);
  }

  void copy_step() {
    for (const auto [y, stack] : llvm::zip(forward_.next().getStacked(), forward_.stacks())) {
      if (!is_within(forward_, y) || as_step(forward_, y)) continue;
      if (y.getDefiningOp<ir::CarryOp>()) {
        copies_.map(y, step_of(stack, stack));
      } else if (is_float(ir::type_of(y).dtype)) {
        stored_[y] = step_of(stack, stack);
      }
    }
    for (Operation& op : forward_.getBody()->without_terminator()) {
      if (mlir::isa<ir::PositionOp>(op)) copies_.map(op.getResult(0), position_);
      if (mlir::isa<ir::PositionOp, ir::CarryOp>(op)) continue;
      builder_.setInsertionPoint(scan_.next());
      Operation* copy = builder_.clone(op, copies_);
      ir::GatherOp step = op.getNumResults() == 1 ? as_step(forward_, op.getResult(0)) : nullptr;
      if (!step) {
        sweep_.ops.push_back(copy);
      } else if (is_wanted_(step.getTable())) {
        sweep_.inputs.insert(copy->getResult(0));
      }
    }
  }

  void seed(Value x, Value g) {
    sweep_.losses.push_back(copies_.lookupOrDefault(x));
    terms_[sweep_.losses.back()].push_back(g);
  }

  void sweep(llvm::ArrayRef<Value> gradients) {
    ir::NextOp next = forward_.next();
    const std::size_t count = next.getCarries().size();
    llvm::SmallVector<Value> roots;
    for (const auto [i, g] : llvm::enumerate(gradients)) {
      if (!g) continue;
      roots.push_back(i < count ? next.getCarries()[i] : next.getStacked()[i - count]);
      if (i >= count) seed(roots.back(), step_of(g, forward_.getResult(i)));
    }
    // Zeros for another carry would turn an infinite slope that does not matter into NaN.
    const llvm::DenseSet<Value> needed = needed_by(forward_, roots, passes_gradient);
    llvm::SmallVector<std::pair<ir::CarryOp, Value>> carried;
    for (const auto [carry, after, g] : llvm::zip(next.getCarries(), next.getNexts(), gradients)) {
      if (!needed.contains(carry)) continue;
      const Value first = g ? g : before().full_like(carry, 0);
      carried.emplace_back(carry.getDefiningOp<ir::CarryOp>(), within().create<ir::CarryOp>(carry.getType(), first));
      seed(after, carried.back().second);
      sweep_.inputs.insert(copies_.lookup(carry));
    }
    sweep_.inputs.insert_range(llvm::make_filter_range(inputs_of(forward_), is_wanted_));
    sweep_back(sweep_, scan_.next(), terms_);
    for (auto [carry, gradient] : carried) {
      const Value total = total_for(copies_.lookup(carry.getResult()));
      add_carry(gradient, total ? total : within().full_like(gradient, 0), carry.getFirst());
    }
  }

  Value total_for(Value x) {
    TensorBuilder b = within();
    return total_of(b, x, terms_[x]);
  }

  // The carry's last value is part of the gradient of x.
  void add_carry(Value carry, Value next, Value x) {
    const std::size_t number = results_.carries.size();
    results_.carries.emplace_back(carry, next);
    if (!is_wanted_(x)) return;
    shares_.emplace_back(x,
                         [=, this](TensorBuilder& b) { return b.cast(scan_.getResult(number), ir::type_of(x).dtype); });
  }

  void add_sequence(ir::GatherOp step) {
    const Value table = step.getTable();
    const Value total = is_wanted_(table) ? total_for(copies_.lookup(step.getResult())) : nullptr;
    if (!total) return;
    results_.stacked.insert(total);
    shares_.emplace_back(table, [=, this](TensorBuilder& b) { return whole(b, total, ir::GatherOp(step).getAxis()); });
  }

  bool is_stored(Value x) const { return results_.stacked.contains(x) || as_step(scan_, x); }

  // A stored value of all steps, along an axis of this name.
  Value whole(TensorBuilder& b, Value x, llvm::StringRef axis) {
    ir::GatherOp step = as_step(scan_, x);
    const Value all = step ? step.getTable() : stack_of(scan_, x);
    TensorType type = ir::type_of(all);
    std::ranges::find(type.dims, step ? step.getAxis().str() : type.dims.front().name, &Dim::name)->name = axis;
    return type == ir::type_of(all) ? all : b.create<ir::RenameOp>(b.type(type.dtype, type.dims), all);
  }

  // The steps' shallow dots, as in the gradient of a recurrent weight, make one deep dot after the loop.
  bool put_off_dot(Value x, Value term) {
    auto dot = term.getDefiningOp<ir::DotOp>();
    if (!dot || !is_within(scan_, dot.getLeft()) || !is_within(scan_, dot.getRight())) return false;
    const std::vector<Dim> summed = ir::dims_named(ir::type_of(dot.getLeft()), dot.getAxes());
    const bool is_deep = TensorType{DType::u8, summed}.element_count().bound() >= deep;
    for (const Value operand : dot->getOperands()) {
      if (!is_stored(operand) && (is_deep || is_windowed(operand))) return false;
    }
    for (const Value operand : dot->getOperands()) {
      if (!is_stored(operand)) results_.stacked.insert(operand);
    }
    shares_.emplace_back(x, [=, this](TensorBuilder& b) mutable {
      std::vector<Dim> axes = summed;
      axes.insert(axes.begin(), free_axis(scan_));
      const Value left = whole(b, dot.getLeft(), axes.front().name);
      const Value right = whole(b, dot.getRight(), axes.front().name);
      return b.create<ir::DotOp>(dot.getType(), left, right, b.names_of(axes), nullptr);
    });
    return true;
  }

  // What every step adds to the gradient of a value from before the loop.
  void add_up(Value x) {
    const DType wide = rules::working_dtype(ir::type_of(x).dtype);
    llvm::SmallVector<Value> rest;
    for (const Value term : terms_[x]) {
      if (!is_stored(term)) {
        rest.push_back(within().cast(term, wide));
        continue;
      }
      shares_.emplace_back(x,
                           [=, this](TensorBuilder& b) { return b.sum_to(whole(b, term, free_axis(scan_).name), x); });
    }
    if (rest.empty()) return;
    const Value zeros = before().full(wide, ir::type_of(x).dims, 0);
    TensorBuilder b = within();
    const Value sum = b.create<ir::CarryOp>(zeros.getType(), zeros);
    rest.insert(rest.begin(), sum);
    add_carry(sum, total_of(b, sum, rest), x);
  }

  ir::ScanOp forward_;
  Operation* place_;
  llvm::function_ref<bool(Value)> is_wanted_;
  mlir::OpBuilder builder_;
  ir::ScanOp scan_;
  ScanResults results_;
  Value position_;
  // For the values of the forward step: their copies, and what a stack holds of them.
  mlir::IRMapping copies_;
  llvm::DenseMap<Value, Value> stored_;
  SweptOps sweep_;
  Terms terms_;
  // Values before the scan, and how to get a term of each one's gradient once the scan has its results.
  std::vector<std::pair<Value, std::function<Value(TensorBuilder&)>>> shares_;
};

}  // namespace

void stack_for_gradient(ir::ScanOp outermost) {
  outermost.walk([](ir::ScanOp scan) {
    ScanResults results(scan);
    results.stacked.insert_range(scan.next().getCarries());
    for (const ir::DotOp dot : scan.getOps<ir::DotOp>()) {
      if (!is_oversized(dot)) results.stacked.insert(with_addends(dot->getResult(0)));
    }
    with_results(scan, results);
  });
}

void scan_rule(ir::ScanOp scan, llvm::ArrayRef<Value> gradients, Operation* place,
               llvm::function_ref<bool(Value)> is_wanted, Terms& terms) {
  BackwardScan(scan, place, is_wanted).write(gradients, terms);
}

}  // namespace axle::lower
