// Copies a module into steps for the evaluator, and wraps them as a program for the runtime.
#include "lower/reference/reference.h"

#include <deque>

#include <llvm/ADT/DenseMap.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/TypeSwitch.h>

#include "lower/dialect/axle.h"
#include "lower/dialect/state_extents.h"
#include "lower/program.h"
#include "lower/reference/evaluator.h"

namespace axle::lower {
namespace reference {
namespace {

graph::Full read_full(mlir::Attribute number) {
  if (auto real = mlir::dyn_cast<mlir::FloatAttr>(number)) return {real.getValueAsDouble()};
  return {mlir::cast<mlir::IntegerAttr>(number).getInt()};
}

std::vector<std::string> read_names(mlir::ArrayAttr axes) {
  const std::vector<std::string_view> names = ir::names_in(axes);
  return {names.begin(), names.end()};
}

graph::Scatter read_scatter(ir::ScatterOp op) {
  const std::vector<std::string_view> over = ir::names_in(op.getOver());
  return {op.getAdds(), op.getAxis().str(), {over.begin(), over.end()}};
}

class LoadedProgram {
 public:
  explicit LoadedProgram(mlir::ModuleOp module) : program_(module, AXLE_REFERENCE) {
    for (ir::WeightOp weight : module.getOps<ir::WeightOp>()) {
      weights_.try_emplace(weight.getName(), weights_.size());
      types_.push_back(weight.getType().getValue());
    }
    std::vector<AxleEntry> entries;
    for (const ir::FuncOp function : module.getOps<ir::FuncOp>()) {
      entries.push_back({[](const i64*) { return i64{0}; },
                         [](AxleFrame* frame) { evaluate(*static_cast<const Function*>(frame->context), *frame); },
                         &functions_.emplace_back(read(function))});
    }
    program_.add_variant({"reference", program_.keep(entries), 0, nullptr});
  }

  const AxleProgram& get() const { return program_.get(); }

 private:
  using Positions = llvm::DenseMap<mlir::Value, std::size_t>;

  Function read(ir::FuncOp source) {
    Function function;
    function.dynamic_extents = ir::dynamic_extents(source);
    function.extents_weight = weights_.size();
    for (const ir::StateExtentUse& use : ir::state_extent_uses(source)) function.state_extents.push_back(use.after);
    Positions positions;
    read(*source.getBody(), function, positions);
    return function;
  }

  void read(ir::ScanOp scan, Function& function, Positions& positions) {
    const std::size_t start = function.steps.size();
    function.steps.emplace_back();
    read(*scan.getBody(), function, positions);
    Loop loop = {scan.getExtent(), scan.getReverse(), function.steps.size()};
    for (ir::PositionOp position : scan.getOps<ir::PositionOp>()) loop.positions.push_back(positions.at(position));
    for (const mlir::Value x : scan.next().getCarries()) loop.carries.push_back(positions.at(x));
    for (const mlir::Value x : scan.next().getNexts()) loop.nexts.push_back(positions.at(x));
    for (const mlir::Value x : scan.next().getStacked()) loop.stacked.push_back(positions.at(x));
    function.steps[start].op = std::move(loop);
    for (const mlir::Value result : scan.getResults()) {
      positions[result] = function.steps.size();
      function.steps.push_back({OfLoop{}, {}, ir::type_of(result)});
    }
  }

  void read(mlir::Block& block, Function& function, Positions& positions) {
    for (mlir::Operation& op : block) {
      if (auto scan = mlir::dyn_cast<ir::ScanOp>(op)) read(scan, function, positions);
      if (mlir::isa<ir::ScanOp, ir::NextOp>(op)) continue;
      if (auto output = mlir::dyn_cast<ir::OutputOp>(op)) {
        function.outputs.push_back(positions.at(output.getValue()));
        continue;
      }
      if (auto update = mlir::dyn_cast<ir::UpdateOp>(op)) {
        const i64 weight = weights_.at(update.getName());
        function.updates.push_back({weight, types_[weight], positions.at(update.getValue())});
        continue;
      }
      Step step{read(op, function), {}, ir::type_of(op.getResult(0))};
      for (const mlir::Value operand : op.getOperands()) step.operands.push_back(positions.at(operand));
      if (can_fail(step)) step.check = program_.add_check(&op);
      positions[op.getResult(0)] = function.steps.size();
      function.steps.push_back(std::move(step));
    }
  }

  Step::Op read(mlir::Operation& source, Function& function) const {
    return llvm::TypeSwitch<mlir::Operation*, Step::Op>(&source)
        .Case([&](ir::InputOp) { return Argument{function.input_count++}; })
        .Case([&](ir::ParamOp op) { return Weight{weights_.at(op.getName())}; })
        .Case([](ir::FullOp op) { return read_full(op.getValue()); })
        .Case([](ir::ConstantOp op) { return graph::Constant{op.getBytes().str()}; })
        .Case([](ir::IotaOp) { return graph::Iota{}; })
        .Case([](ir::ExtentOp op) { return graph::ExtentOf{op.getExtent()}; })
        .Case([](ir::MapOp op) { return graph::Map{op.getKind()}; })
        .Case([](ir::ReduceOp op) { return graph::Reduce{op.getKind(), read_names(op.getAxes())}; })
        .Case([](ir::DotOp op) { return graph::Dot{read_names(op.getAxes()), op.getSkipsZeros()}; })
        .Case([](ir::GatherOp op) { return graph::Gather{op.getAxis().str()}; })
        .Case([](ir::ScatterOp op) { return read_scatter(op); })
        .Case([](ir::CumsumOp op) { return graph::Cumsum{op.getAxis().str()}; })
        .Case([](ir::TopKOp op) { return graph::TopK{op.getAxis().str(), op.getBest().str()}; })
        .Case([](ir::WriteOp op) { return graph::Write{op.getAxis().str()}; })
        .Case([](ir::ConcatOp op) { return graph::Concat{op.getAxis().str()}; })
        .Case([](ir::SliceOp op) { return graph::Slice{op.getAxis().str()}; })
        .Case([](ir::SplitOp op) { return graph::Split{op.getAxis().str(), read_names(op.getParts())}; })
        .Case([](ir::MergeOp op) { return graph::Merge{op.getAxis().str(), read_names(op.getParts())}; })
        .Case([](ir::WindowOp op) {
          return graph::Window{op.getAxis().str(), op.getTap().str(), op.slide(), read_full(op.getFill())};
        })
        .Case([](ir::RenameOp) { return graph::Rename{}; })
        .Case<ir::OrderOp, ir::BroadcastOp>([](auto) { return Arrange{}; })
        .Case<ir::PositionOp, ir::CarryOp>([](auto) { return OfLoop{}; })
        .DefaultUnreachable("an op that no written model has");
  }

  Program program_;
  llvm::StringMap<i64> weights_;
  std::vector<TensorType> types_;
  std::deque<Function> functions_;
};

}  // namespace
}  // namespace reference

std::shared_ptr<const AxleProgram> load_reference(mlir::ModuleOp module) {
  const auto loaded = std::make_shared<const reference::LoadedProgram>(module);
  return {loaded, &loaded->get()};
}

}  // namespace axle::lower
