// One backward sweep serves all the gradients of a loss. Its ops are ordinary ones, so a later grad passes through
// them.
#include <functional>
#include <map>

#include <llvm/ADT/MapVector.h>

#include "lower/dialect/tile_builder.h"
#include "lower/gradient/gradient.h"
#include "lower/gradient/rules.h"
#include "lower/passes/passes.h"
#include "lower/passes/scans.h"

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
  BackwardSweep(const SweptOps& swept, Operation* place, Terms& terms)
      : swept_(swept), inputs_(swept.inputs), place_(place), builder_(place), terms_(terms) {}

  void run() && {
    const std::vector<Operation*> path = ops_between_inputs_and_losses();
    // The order of ops is asked for before any is added, which would void it.
    const auto cancelled =
        llvm::filter_to_vector(path, [&](Operation* op) { return is_cancelled_shift(op, swept_.losses, on_path_); });
    for (Operation* op : llvm::reverse(path)) find_curve(op);
    for (Operation* op : path) {
      TensorBuilder b(builder_, place_, op->getLoc());
      const auto g = llvm::map_to_vector(op->getResults(), [&](Value y) { return total_of(b, y, terms_[y]); });
      if (llvm::all_of(g, std::logical_not()) || llvm::is_contained(cancelled, op)) continue;
      if (auto scan = mlir::dyn_cast<ir::ScanOp>(op)) {
        scan_rule(scan, g, place_, [&](Value x) { return is_on_path(x); }, terms_);
      } else {
        pass_back(b, op, g.front());
      }
    }
  }

 private:
  bool is_on_path(Value x) const { return varying_.contains(x) && on_path_.contains(x.getDefiningOp()); }

  // The last comes first.
  std::vector<Operation*> ops_between_inputs_and_losses() {
    varying_ = inputs_;
    for (Operation* op : swept_.ops) {
      if (llvm::none_of(inputs_of(op), [&](Value x) { return varying_.contains(x); })) continue;
      for (const Value y : op->getResults()) {
        if (is_float(ir::type_of(y).dtype)) varying_.insert(y);
      }
    }
    const auto lead_to_loss = [&](llvm::ArrayRef<Value> values) {
      for (const Value x : values) {
        if (varying_.contains(x)) on_path_.insert(x.getDefiningOp());
      }
    };
    lead_to_loss(swept_.losses);
    std::vector<Operation*> path;
    for (Operation* op : llvm::reverse(swept_.ops)) {
      if (!on_path_.contains(op)) continue;
      places_[op] = path.size();
      path.push_back(op);
      lead_to_loss(inputs_of(op));
    }
    return path;
  }

  void pass_back(TensorBuilder& b, Operation* op, Value g) {
    if (op->getNumOperands() > 0 && (pass_through_shares(b, op, g) || pass_through_curve(b, op, g))) return;
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      if (!is_on_path(operand.get())) continue;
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
    const Value short_mean = swept_.is_gpu ? mean_from_dot(b, y, sum) : Value();
    const Value mean = b.broadcast_like(short_mean ? short_mean : b.sum_to(b.map(ScalarOp::multiply, {g, y}), sum), y);
    terms_[exponent].push_back(b.map(ScalarOp::multiply, {b.map(ScalarOp::subtract, {g, mean}), y}));
    return true;
  }

  // If the shares y only weigh the values of a dot, as in attention, sum(g * y) is also the sum of that dot's result
  // times its gradient. That spares a GPU a pass over oversized scores. Null otherwise.
  Value mean_from_dot(TensorBuilder& b, Value y, Value sum) {
    const ir::DotOp scores = dot_behind(y);
    for (Value weights = y; scores && is_oversized(scores) && !inputs_.contains(weights);) {
      const auto uses = llvm::filter_to_vector(llvm::make_pointer_range(weights.getUses()), [&](mlir::OpOperand* use) {
        return on_path_.contains(use->getOwner()) || use->getOwner()->getBlock() != y.getParentBlock();
      });
      if (uses.size() != 1 || !on_path_.contains(uses[0]->getOwner())) break;
      Operation* user = uses[0]->getOwner();
      weights = user->getResult(0);
      if (is_linear(*uses[0])) continue;
      const std::vector<Dim> rows = ir::type_of(sum).dims;
      const bool is_weighted_sum =
          mlir::isa<ir::DotOp>(user) && ir::dims_not_in(ir::type_of(sum), ir::type_of(weights)).empty() &&
          ir::dims_not_in(ir::type_of(y), ir::type_of(weights)) == ir::dims_not_in(ir::type_of(y), ir::type_of(sum));
      const Value g = is_weighted_sum ? total_of(b, weights, terms_[weights]) : Value();
      if (!g) break;
      const DType dtype = ir::type_of(y).dtype;
      return b.create<ir::DotOp>(b.type(dtype, rows), b.cast(g, dtype), b.cast(weights, dtype),
                                 b.names_of(ir::dims_not_in(ir::type_of(weights), ir::type_of(sum))), nullptr);
    }
    return {};
  }

  static bool is_linear(mlir::OpOperand& use) {
    auto map = mlir::dyn_cast<ir::MapOp>(use.getOwner());
    if (map && map.getKind() == ScalarOp::where) return is_full_of(map.getInputs()[3 - use.getOperandNumber()], 0);
    return map && (map.getKind() == ScalarOp::cast || map.getKind() == ScalarOp::multiply);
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
    if (!curve.is_costly || curve.length < shortest_curve || !is_on_path(curve.argument) ||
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
            is_on_path(operand.get()) ? tensor_rule(beside, operand, slopes.at(step->getResult(0))) : nullptr;
        if (!term) continue;
        Value& slope = slopes[operand.get()];
        slope = slope ? beside.map(ScalarOp::add, {term, slope}) : term;
        if (operand.get() != curve.argument) waiting.emplace(places_.at(source), source);
      }
    }
    if (const Value slope = slopes.lookup(curve.argument)) {
      // The step of a backward scan computes the function anew, just before it needs the slope.
      if (!mlir::isa<ir::NextOp>(place_)) slope.getDefiningOp()->setAttr(ir::kept_attribute, builder.getUnitAttr());
      terms_[curve.argument].push_back(b.map(ScalarOp::multiply, {g, slope}));
    }
    return true;
  }

  const SweptOps& swept_;
  const llvm::DenseSet<Value>& inputs_;
  Operation* place_;
  mlir::OpBuilder builder_;
  llvm::DenseSet<Value> varying_;
  llvm::DenseSet<Operation*> on_path_;
  llvm::DenseMap<Operation*, std::size_t> places_;
  llvm::DenseMap<Value, Curve> curves_;
  Terms& terms_;
};

// Where x was cut into slices, such as queries, keys and values, its gradient is theirs end to end.
void join_slices(TensorBuilder& b, Value x, llvm::SmallVector<Value>& terms) {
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

// All that runs before the op, in its own block and those around it. Within a step, a carry is given.
std::vector<Operation*> ops_before(Operation* op) {
  std::vector<Operation*> ops;
  for (; !mlir::isa<ir::FuncOp>(op); op = op->getParentOp()) {
    for (Operation* earlier = op->getPrevNode(); earlier != nullptr; earlier = earlier->getPrevNode()) {
      if (!mlir::isa<ir::CarryOp>(earlier)) ops.push_back(earlier);
    }
  }
  std::ranges::reverse(ops);
  return ops;
}

// They are all of one loss, and the first comes first.
void expand(llvm::MutableArrayRef<ir::GradOp> wanted, bool is_gpu) {
  for (Operation* op : ops_before(wanted.front())) {
    if (auto scan = mlir::dyn_cast<ir::ScanOp>(op)) stack_for_gradient(scan);
  }
  const Value loss = wanted.front().getLoss();
  SweptOps swept = {.ops = ops_before(wanted.front()), .inputs = {}, .losses = {loss}, .is_gpu = is_gpu};
  for (ir::GradOp grad : wanted) swept.inputs.insert(grad.getInput());
  mlir::OpBuilder builder(loss.getContext());
  Terms terms = {{loss, {TensorBuilder(builder, wanted.front()).full_like(loss, 1)}}};
  sweep_back(swept, wanted.front(), terms);
  for (ir::GradOp grad : wanted) {
    TensorBuilder b(builder, grad);
    const Value g = total_of(b, grad.getInput(), terms[grad.getInput()]);
    grad.replaceAllUsesWith(g ? b.create<ir::OrderOp>(grad.getType(), g) : b.full_like(grad, 0));
  }
  for (ir::GradOp grad : wanted) grad.erase();
}

}  // namespace

Value total_of(TensorBuilder& b, Value x, llvm::SmallVector<Value>& terms) {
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

void sweep_back(const SweptOps& swept, Operation* place, Terms& terms) { BackwardSweep(swept, place, terms).run(); }

void expand_gradients(mlir::ModuleOp module, const Options& options) {
  llvm::MapVector<std::pair<Value, mlir::Block*>, llvm::SmallVector<ir::GradOp>> sweeps;
  module.walk([&](ir::GradOp grad) { sweeps[{grad.getLoss(), grad->getBlock()}].push_back(grad); });
  for (auto& wanted : llvm::make_second_range(sweeps)) expand(wanted, options.is_gpu());
  module.walk([](ir::MapOp map) {
    if (map.getKind() != ScalarOp::stop_gradient) return;
    mlir::OpBuilder builder(map);
    map.replaceAllUsesWith(TensorBuilder(builder, map).create<ir::OrderOp>(map.getType(), map.getInputs()[0]));
    map.erase();
  });
}

}  // namespace axle::lower
