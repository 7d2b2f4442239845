// The part of an outline that comes from launch programs and kernels.
#include "lower/outline/outliner.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Interfaces/FunctionInterfaces.h>

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

bool is_launch(Operation* op) { return mlir::isa<tile::NestOp, tile::DistinctOp, tile::AllReduceOp>(op); }

bool is_written(mlir::OpOperand& buffer) {
  return mlir::isa<tile::WriteOp, tile::AllReduceOp>(buffer.getOwner()) ||
         (mlir::isa<tile::DistinctOp>(buffer.getOwner()) && buffer.getOperandNumber() > 0);
}

outline::Loop describe(tile::AxisOp axis) {
  const auto role = [&] {
    for (mlir::OpOperand& use : axis->getUses()) {
      if (mlir::isa<tile::SerialOp, tile::RunningSumOp>(use.getOwner())) return "serial";
    }
    for (Operation* user : axis->getUsers()) {
      auto fold = mlir::dyn_cast<tile::FoldOp>(user);
      if (fold && llvm::is_contained(fold.getAxes(), axis.getResult())) return "reduced";
    }
    return "parallel";
  };
  return {axis.getName().str(), Extent::min(axis.getChunk().value_or(axis.getExtent()), axis.getExtent()), role()};
}

// A temporary has no type, but the loops along which it is written say what it holds.
std::string axes_written(Value buffer) {
  tile::WriteOp first;
  for (Operation* user : buffer.getUsers()) {
    auto write = mlir::dyn_cast<tile::WriteOp>(user);
    if (write && (!first || write.getIndices().size() > first.getIndices().size())) first = write;
  }
  if (!first) return "";
  llvm::SmallSetVector<llvm::StringRef, 4> names;
  for (Value index : first.getIndices()) {
    // A panel's number and column are a loop variable's quotient and remainder.
    if (auto map = index.getDefiningOp<tile::MapOp>()) index = map.getInputs()[0];
    if (auto axis = index.getDefiningOp<tile::AxisOp>()) names.insert(axis.getName());
  }
  return "[" + llvm::join(names, ", ") + "]";
}

std::string text_of(Operation* op) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  op->print(stream, mlir::OpPrintingFlags().useLocalScope().assumeVerified());
  return text;
}

}  // namespace

void Outliner::read_nests(mlir::ModuleOp module) {
  weights_.clear();
  for (ir::WeightOp weight : module.getOps<ir::WeightOp>()) weights_[weight.getName()] = weight;
  for (auto [program, function] : llvm::zip(module.getOps<tile::ProgramOp>(), outline_.functions)) {
    // Sharding adds some.
    function.extents.clear();
    for (const auto extent : program.getExtents().getAsRange<ir::ExtentAttr>())
      function.extents.push_back(extent.getValue());
    read_steps(*program.getBody(), outline::none, function);
  }
}

void Outliner::read_steps(mlir::Block& block, int parent, outline::Function& function) {
  const auto add = [&](outline::Step step, Operation& op) {
    step.parent = parent;
    step.place = place_of(op.getLoc());
    function.steps.push_back(std::move(step));
    return static_cast<int>(function.steps.size() - 1);
  };
  for (Operation& op : block) {
    if (is_launch(&op)) {
      const int number = add(read_launch(&op, function), op);
      steps_[mark(&op)] = number;
      continue;
    }
    for (mlir::Region& region : op.getRegions()) {
      if (region.empty()) continue;
      outline::Step step;
      step.kind = "loop";
      step.formula = op.getName().stripDialect();
      if (auto choice = mlir::dyn_cast<mlir::scf::IfOp>(op)) {
        step.kind = "branch";
        step.formula = formula_of(choice.getCondition());
        if (region.getRegionNumber() > 0) step.formula = "!(" + step.formula + ")";
      } else if (auto strips = mlir::dyn_cast<tile::StripsOp>(op)) {
        const auto width = static_cast<std::int64_t>(strips.getWidth());
        step.formula = "each " + std::to_string(width) + " of " + strips.getExtent().to_string();
        step.rounds = Extent::ceil_div(Extent::max(strips.getExtent(), 1), width);
        step.variable = ir::strip_length(strips.getExtent(), width).origin();
        step.length = Extent::min(strips.getExtent(), width);
      } else if (auto scan = mlir::dyn_cast<tile::ScanOp>(op)) {
        step.formula = "each of " + scan.getExtent().to_string() + (scan.getReverse() ? ", from the last" : "");
        step.rounds = step.length = scan.getExtent();
        step.variable = scan.getPosition().origin();
      }
      read_steps(region.front(), add(std::move(step), op), function);
    }
  }
}

outline::Step Outliner::read_launch(Operation* nest, outline::Function& function) {
  outline::Step step;
  step.kind = "launch";
  llvm::SetVector<Value> buffers;
  step.formula = formula_of(nest, buffers);
  for (const Value buffer : buffers) step.buffers.push_back(buffer_number(buffer, function));

  llvm::SetVector<int> reads;
  llvm::SetVector<int> writes;
  llvm::SetVector<int> ops;
  // Equal constants were merged, and so are the formulas of them: their locations tell nothing.
  llvm::DenseSet<Value> constants;
  nest->walk([&](Operation* op) {
    if (auto axis = mlir::dyn_cast<tile::AxisOp>(op)) step.loops.push_back(describe(axis));
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      if (buffers.contains(operand.get())) (is_written(operand) ? writes : reads).insert(buffers_.at(operand.get()));
    }
    if (op != nest && llvm::all_of(op->getOperands(), [&](Value operand) { return constants.contains(operand); })) {
      if (!mlir::isa<tile::AxisOp>(op)) constants.insert_range(op->getResults());
    } else if (const auto origin = ops_.find(op->getLoc()); origin != ops_.end()) {
      ops.insert(origin->second);
    }
  });
  step.reads.assign(reads.begin(), reads.end());
  step.writes.assign(writes.begin(), writes.end());
  step.ops.assign(ops.begin(), ops.end());
  return step;
}

int Outliner::buffer_number(Value value, outline::Function& function) {
  const auto [entry, is_new] = buffers_.try_emplace(value, std::ssize(function.buffers));
  if (!is_new) return entry->second;
  outline::Buffer& buffer = function.buffers.emplace_back();
  buffer.type = name_of(tile::dtype_of(value));
  if (auto argument = value.getDefiningOp<tile::ArgumentOp>()) {
    buffer.name = argument.getName();
    for (const outline::Op& op : function.ops) {
      if ((op.name != "input" && op.name != "output") || op.detail != buffer.name) continue;
      buffer.role = op.name;
      buffer.type = op.type;
    }
  } else if (auto slot = value.getDefiningOp<tile::WeightOp>()) {
    ir::WeightOp weight = weights_.lookup(slot.getName());
    buffer.role = !weight ? "constant" : weight.getState() ? "state" : "param";
    buffer.name = weight ? as_utf8(slot.getName()) : "constant" + std::to_string(slot.getPosition());
    if (weight) buffer.type = mlir::cast<ir::NamedType>(weight.getType()).getValue().to_string();
  } else {
    buffer.role = "temporary";
    buffer.name = "t" + std::to_string(entry->second);
    buffer.type += axes_written(value);
    if (auto temporary = value.getDefiningOp<tile::TemporaryOp>())
      buffer.bytes = temporary.getElements() * size_of(tile::dtype_of(value));
  }
  return entry->second;
}

void Outliner::read_launches(mlir::ModuleOp module, const std::string& variant) {
  outline_.variant = variant;
  llvm::StringMap<int> kernels;
  for (tile::KernelOp kernel : module.getOps<tile::KernelOp>()) {
    kernels[kernel.getSymName()] = static_cast<int>(outline_.kernels.size());
    outline_.kernels.push_back(
        {kernel.getSymName().str(), static_cast<std::int64_t>(kernel.getThreads()), {{"tiles", text_of(kernel)}}});
  }
  for (auto [program, function] : llvm::zip(module.getOps<tile::ProgramOp>(), outline_.functions)) {
    function.workspace = program.getWorkspace().value_or(0);
    program.walk([&](tile::LaunchOp launch) {
      outline::Step& step = function.steps[steps_.at(launch.getLoc())];
      // The runtime has the code of an all-reduce.
      const auto [kernel, is_new] = kernels.try_emplace(launch.getKernel(), std::ssize(outline_.kernels));
      if (is_new) outline_.kernels.push_back({launch.getKernel().str(), 1, {}});
      step.kernel = kernel->second;
      step.tasks = launch.getTasks();
      step.bytes = launch.getBytes();
      step.operations = launch.getOperations();
    });
    program.walk([&](tile::TemporaryOp temporary) {
      const auto number = buffers_.find(temporary);
      if (number != buffers_.end()) function.buffers[number->second].offset = temporary.getOffset().value_or(0);
    });
  }
}

void Outliner::read_kernels(mlir::ModuleOp module) {
  llvm::StringMap<Operation*> functions;
  module.walk<mlir::WalkOrder::PreOrder>([&](mlir::FunctionOpInterface function) {
    functions[function.getName()] = function;
    return mlir::WalkResult::skip();
  });
  for (outline::Kernel& kernel : outline_.kernels) {
    if (Operation* function = functions.lookup(kernel.name)) kernel.code["kernels"] = text_of(function);
  }
}

void Outliner::read_llvm(const llvm::Module& module) {
  for (outline::Kernel& kernel : outline_.kernels) {
    llvm::raw_string_ostream stream(kernel.code["llvm"]);
    if (const llvm::Function* function = module.getFunction(kernel.name)) function->print(stream);
  }
}

void Outliner::read_machine_code(llvm::StringRef text, bool is_ptx) {
  llvm::StringMap<llvm::StringRef> functions;
  // Each runs from its label to the first mark of an end.
  const llvm::StringRef start = is_ptx ? ".entry " : "@function\n";
  for (text = text.split(start).second; !text.empty(); text = text.split(start).second) {
    const llvm::StringRef name = text.take_until([](char letter) { return letter == ':' || letter == '('; });
    const std::size_t end = text.find(is_ptx ? "\n}\n" : "\n.Lfunc_end");
    functions[name] = text.take_front(end == llvm::StringRef::npos || !is_ptx ? end : end + 2);
  }
  for (outline::Kernel& kernel : outline_.kernels) kernel.code[is_ptx ? "ptx" : "asm"] = functions.lookup(kernel.name);
}

}  // namespace axle::lower
