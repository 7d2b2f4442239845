// One backward sweep serves all the gradients of a loss. Its ops are ordinary ones, so a later grad passes through
// them.
#include <map>

#include "lower/dialect/tile_builder.h"
#include "lower/gradient/gradient.h"
#include "lower/gradient/rules.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr int shortest_curve = 3;
constexpr int longest_curve = 24;

// The exponent z, if the op is exp(z) over its own sum.
Value exponent_of_shares(Operation* op) {
  ir::MapOp divide = match_map(op->getResult(0), ScalarOp::divide);
  ir::MapOp exp = divide ? match_map(divide.getInputs()[0], ScalarOp::exp) : nullptr;
  auto sum = exp ? without_broadcast(divide.getInputs()[1]).getDefiningOp<ir::ReduceOp>() : nullptr;
  return sum && sum.getKind() == Reduction::sum && sum.getInput() == exp ? exp.getInputs()[0] : nullptr;
}

// A function of one tensor, element by element, such as an activation.
struct Curve {
  Value argument;
  // Whether it has a function that is dearer than a load, among other ops.
  bool is_costly = false;
  int length = 0;
};

class BackwardSweep {
 public:
  // They are all of one loss, and the first comes first.
  explicit BackwardSweep(llvm::ArrayRef<ir::GradOp> wanted) : wanted_(wanted), builder_(wanted_.front()) {
    for (ir::GradOp grad : wanted_) inputs_.insert(grad.getInput());
  }

  void run() && {
    const Value loss = wanted_.front().getLoss();
    const std::vector<Operation*> path = ops_between_inputs_and(loss);
    // The order of ops is asked for before any is added, which would void it.
    const auto cancelled =
        llvm::filter_to_vector(path, [&](Operation* op) { return is_cancelled_shift(op, loss, on_path_); });
    for (Operation* op : llvm::reverse(path)) find_curve(op);
    terms_[loss].push_back(TensorBuilder(builder_, wanted_.front()).full_like(loss, 1));
    for (Operation* op : path) {
      TensorBuilder b(builder_, wanted_.front(), op->getLoc());
      const Value g = total_of(b, op->getResult(0));
      if (g && !llvm::is_contained(cancelled, op)) pass_back(b, op, g);
    }
    for (ir::GradOp grad : wanted_) {
      TensorBuilder b(builder_, grad);
      const Value g = total_of(b, grad.getInput());
      grad.replaceAllUsesWith(g ? b.create<ir::OrderOp>(grad.getType(), g) : b.full_like(grad, 0));
    }
    for (ir::GradOp grad : wanted_) grad.erase();
  }

 private:
  // The last comes first.
  std::vector<Operation*> ops_between_inputs_and(Value loss) {
    Operation* last = loss.getDefiningOp();
    const auto ops = llvm::make_range(last->getBlock()->begin(), std::next(last->getIterator()));
    llvm::DenseSet<Value> varying = inputs_;
    for (Operation& op : ops) {
      if (op.getNumResults() == 1 && is_float(ir::type_of(op.getResult(0)).dtype) &&
          llvm::any_of(op.getOperands(), [&](Value operand) { return varying.contains(operand); })) {
        varying.insert(op.getResult(0));
      }
    }
    std::vector<Operation*> path;
    if (varying.contains(loss)) on_path_.insert(last);
    for (Operation& op : llvm::reverse(ops)) {
      if (!on_path_.contains(&op)) continue;
      places_[&op] = path.size();
      path.push_back(&op);
      for (const Value operand : op.getOperands()) {
        if (varying.contains(operand)) on_path_.insert(operand.getDefiningOp());
      }
    }
    return path;
  }

  void pass_back(TensorBuilder& b, Operation* op, Value g) {
    if (op->getNumOperands() > 0 && (pass_through_shares(b, op, g) || pass_through_curve(b, op, g))) return;
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      if (!on_path_.contains(operand.get().getDefiningOp())) continue;
      if (const std::optional<Term> past = convolution_rule(b, operand, g, inputs_)) {
        terms_[past->x].push_back(past->value);
      } else if (const Value term = tensor_rule(b, operand, g)) {
        terms_[operand.get()].push_back(term);
      }
    }
  }

  // The rules for /, sum and exp together give y * (g - sum(g * y)), which needs no more than the result y.
  bool pass_through_shares(TensorBuilder& b, Operation* op, Value g) {
    const Value exponent = exponent_of_shares(op);
    if (!exponent) return false;
    const Value sum = without_broadcast(op->getOperand(1));
    if (llvm::any_of(std::array{op->getOperand(0), op->getOperand(1), sum},
                     [&](Value x) { return inputs_.contains(x); }))
      return false;
    const Value y = op->getResult(0);
    const Value mean = b.broadcast_like(b.sum_to(b.map(ScalarOp::multiply, {g, y}), sum), y);
    terms_[exponent].push_back(b.map(ScalarOp::multiply, {b.map(ScalarOp::subtract, {g, mean}), y}));
    return true;
  }

  void find_curve(Operation* op) {
    auto map = mlir::dyn_cast<ir::MapOp>(op);
    if (!map) return;
    Curve curve = {.argument = nullptr, .is_costly = tile::cost_of(map.getKind(), DType::f32) > 1, .length = 1};
    for (const Value operand : map.getInputs()) {
      if (real_everywhere(operand)) continue;
      // A condition has no gradient, but it may be part of the function.
      if (!is_float(ir::type_of(operand).dtype) && curve_of_condition(operand).argument == nullptr) return;
      const Curve part = is_float(ir::type_of(operand).dtype) ? curve_of(operand) : curve_of_condition(operand);
      if (curve.argument && curve.argument != part.argument) return;
      curve = {part.argument, curve.is_costly || part.is_costly, std::max(curve.length, part.length + 1)};
    }
    if (curve.argument && curve.length <= longest_curve) curves_[map] = curve;
  }

  Curve curve_of(Value x) const { return curves_.contains(x) && !inputs_.contains(x) ? curves_.at(x) : Curve{x}; }

  Curve curve_of_condition(Value condition) const {
    auto map = condition.getDefiningOp<ir::MapOp>();
    const bool compares = map && map.getInputs().size() == 2 && real_everywhere(map.getInputs()[1]);
    return compares ? curve_of(map.getInputs()[0]) : Curve{};
  }

  // The slope is found beside the function, with which it shares its dear parts. It is then all that the backward pass
  // needs of them.
  bool pass_through_curve(TensorBuilder& b, Operation* op, Value g) {
    const Value y = op->getResult(0);
    const Curve curve = curves_.lookup(y);
    if (!curve.is_costly || curve.length < shortest_curve || !on_path_.contains(curve.argument.getDefiningOp()) ||
        ir::type_of(y).dtype != ir::type_of(curve.argument).dtype) {
      return false;
    }
    mlir::OpBuilder builder(op);
    TensorBuilder beside(builder, op->getNextNode(), op->getLoc());
    llvm::DenseMap<Value, Value> slopes = {{y, beside.full_like(y, 1)}};
    std::map<std::size_t, Operation*> waiting = {{places_.at(op), op}};
    while (!waiting.empty()) {
      Operation* step = waiting.extract(waiting.begin()).mapped();
      for (mlir::OpOperand& operand : step->getOpOperands()) {
        Operation* source = operand.get().getDefiningOp();
        const Value term =
            on_path_.contains(source) ? tensor_rule(beside, operand, slopes.at(step->getResult(0))) : nullptr;
        if (!term) continue;
        Value& slope = slopes[operand.get()];
        slope = slope ? beside.map(ScalarOp::add, {term, slope}) : term;
        if (operand.get() != curve.argument) waiting.emplace(places_.at(source), source);
      }
    }
    if (const Value slope = slopes.lookup(curve.argument)) {
      slope.getDefiningOp()->setAttr(ir::kept_attribute, builder.getUnitAttr());
      terms_[curve.argument].push_back(b.map(ScalarOp::multiply, {g, slope}));
    }
    return true;
  }

  // Null if there is no term.
  Value total_of(TensorBuilder& b, Value x) {
    llvm::SmallVector<Value>& terms = terms_[x];
    if (terms.size() < 2) return terms.empty() ? Value() : terms.front();
    join_slices(b, x, terms);
    // A scatter into zeros can start from the other terms instead.
    const auto as_scatter = [](Value term) {
      auto scatter = term.getDefiningOp<ir::ScatterOp>();
      return scatter && scatter.getAdds() && is_full_of(scatter.getBase(), 0) ? scatter : nullptr;
    };
    const auto dense = llvm::find_if_not(terms, as_scatter);
    if (dense != terms.end()) std::iter_swap(terms.begin(), dense);
    Value total = terms.front();
    for (const Value term : llvm::drop_begin(terms)) {
      ir::ScatterOp scatter = as_scatter(term);
      total = scatter ? b.create<ir::ScatterOp>(x.getType(), total, scatter.getUpdates(), scatter.getIds(),
                                                scatter.getAxis(), scatter.getOver(), true)
                      : b.map(ScalarOp::add, {term, total});
    }
    terms = {total};
    return total;
  }

  // Where x was cut into slices, such as queries, keys and values, its gradient is theirs end to end.
  static void join_slices(TensorBuilder& b, Value x, llvm::SmallVector<Value>& terms) {
    std::map<std::int64_t, ir::WriteOp> pieces;
    for (const Value term : terms) {
      auto write = term.getDefiningOp<ir::WriteOp>();
      const auto start = write && is_full_of(write.getInput(), 0) ? integer_everywhere(write.getStart()) : std::nullopt;
      if (!start || !pieces.try_emplace(*start, write).second) return;
    }
    const llvm::StringRef axis = pieces.begin()->second.getAxis();
    llvm::SmallVector<Value> parts;
    Extent end = 0;
    for (auto [start, write] : pieces) {
      if (write.getAxis() != axis || end != start) return;
      parts.push_back(write.getPart());
      end = end + ir::type_of(write.getPart()).find(axis)->extent;
    }
    if (end == ir::type_of(x).find(axis)->extent) terms = {b.create<ir::ConcatOp>(x.getType(), parts, axis)};
  }

  llvm::SmallVector<ir::GradOp> wanted_;
  mlir::OpBuilder builder_;
  llvm::DenseSet<Value> inputs_;
  llvm::DenseSet<Operation*> on_path_;
  llvm::DenseMap<Operation*, std::size_t> places_;
  llvm::DenseMap<Value, Curve> curves_;
  // What adds up to each value's gradient.
  llvm::DenseMap<Value, llvm::SmallVector<Value>> terms_;
};

}  // namespace

void expand_gradients(mlir::ModuleOp module) {
  std::vector<llvm::SmallVector<ir::GradOp>> sweeps;
  llvm::DenseMap<Value, std::size_t> sweep_of;
  module.walk([&](ir::GradOp grad) {
    const auto [entry, is_new] = sweep_of.try_emplace(grad.getLoss(), sweeps.size());
    (is_new ? sweeps.emplace_back() : sweeps[entry->second]).push_back(grad);
  });
  for (const auto& wanted : sweeps) BackwardSweep(wanted).run();
  module.walk([](ir::MapOp map) {
    if (map.getKind() != ScalarOp::stop_gradient) return;
    mlir::OpBuilder builder(map);
    map.replaceAllUsesWith(TensorBuilder(builder, map).create<ir::OrderOp>(map.getType(), map.getInputs()[0]));
    map.erase();
  });
}

}  // namespace axle::lower
