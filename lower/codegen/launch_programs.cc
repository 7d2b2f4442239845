#include "lower/codegen/launch_programs.h"

#include <cstddef>

#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include "lower/codegen/tile_lowering.h"

namespace axle::lower {
namespace {

namespace arith = mlir::arith;
namespace LLVM = mlir::LLVM;
using mlir::Value;

constexpr std::int64_t word = sizeof(std::int64_t);

// What the launch programs of a module share.
struct Tables {
  llvm::StringMap<std::int64_t> kernel_numbers;
  llvm::StringMap<LLVM::GlobalOp> sources;
  std::int64_t most_arguments = 0;
};

class LaunchLowering final : public TileLowering {
 public:
  LaunchLowering(mlir::ImplicitLocOpBuilder& builder, tile::ProgramOp program, Tables& tables)
      : TileLowering(builder, {}),
        program_(program),
        tables_(tables),
        pointer_(LLVM::LLVMPointerType::get(b.getContext())) {}

  void write_workspace_function() {
    read_extents(start_function(workspace_symbol(program_.getName()), b.getI64Type()));
    mlir::func::ReturnOp::create(b, evaluate(program_.getWorkspace().value_or(0)));
  }

  void write_run_function() {
    frame_ = start_function(run_symbol(program_.getName()), {});
    read_extents(load(pointer_, frame_, offsetof(AxleFrame, extents)));
    const Value words = index(sizeof(AxleLaunch) / word + tables_.most_arguments);
    launch_ = LLVM::AllocaOp::create(b, pointer_, b.getI64Type(), words, word);
    store(field(launch_, sizeof(AxleLaunch)), launch_, offsetof(AxleLaunch, arguments));
    lower(*program_.getBody());
    mlir::func::ReturnOp::create(b);
  }

 private:
  // Gives its one argument, a pointer.
  Value start_function(const std::string& name, mlir::Type result) {
    b.setInsertionPoint(program_);
    const mlir::FunctionType type = b.getFunctionType(pointer_, result ? mlir::TypeRange(result) : mlir::TypeRange());
    mlir::Block* body = mlir::func::FuncOp::create(b, name, type).addEntryBlock();
    b.setInsertionPointToStart(body);
    return body->getArgument(0);
  }

  Value field(Value base, std::int64_t bytes) { return advance(base, b.getI8Type(), index(bytes)); }
  Value load(mlir::Type type, Value base, std::int64_t bytes) {
    return LLVM::LoadOp::create(b, type, field(base, bytes), word);
  }
  void store(Value value, Value base, std::int64_t bytes) { LLVM::StoreOp::create(b, value, field(base, bytes), word); }

  void read_extents(Value extents) {
    std::int64_t position = 0;
    for (const mlir::Attribute extent : program_.getExtents()) {
      dynamic_[tile::extent_in(extent).to_string()] = load(b.getI64Type(), extents, word * position++);
    }
  }

  Value evaluate(const Extent::Factor& factor) {
    using Kind = Extent::Factor::Kind;
    if (factor.kind == Kind::dynamic) return dynamic_.lookup(factor.text);
    const Value left = evaluate(factor.left);
    const Value right = evaluate(factor.right);
    if (factor.kind == Kind::min) return arith::MinUIOp::create(b, left, right);
    if (factor.kind == Kind::max) return arith::MaxUIOp::create(b, left, right);
    return arith::DivUIOp::create(b, arith::AddIOp::create(b, left, arith::SubIOp::create(b, right, index(1))), right);
  }

  Value evaluate(const Extent& extent) {
    Value sum = index(extent.constant());
    for (const Extent::Term& term : extent.terms()) {
      Value product = index(term.coefficient);
      for (const auto& factor : term.factors) product = b.createOrFold<arith::MulIOp>(evaluate(*factor), product);
      sum = b.createOrFold<arith::AddIOp>(product, sum);
    }
    return sum;
  }

  Value source_text(mlir::Location location) {
    const std::string text = ir::source_of(location);
    LLVM::GlobalOp& global = tables_.sources[text];
    if (!global) {
      mlir::OpBuilder outside(program_);
      global = LLVM::GlobalOp::create(outside, location, LLVM::LLVMArrayType::get(b.getI8Type(), text.size() + 1),
                                      /*isConstant=*/true, LLVM::Linkage::Private,
                                      "source." + std::to_string(tables_.sources.size()), b.getStringAttr(text + '\0'));
    }
    return LLVM::AddressOfOp::create(b, global);
  }

  void lower_launch(tile::LaunchOp launch) {
    store(index(tables_.kernel_numbers.lookup(launch.getKernel())), launch_, offsetof(AxleLaunch, kernel));
    store(evaluate(launch.getTasks()), launch_, offsetof(AxleLaunch, tasks));
    store(evaluate(launch.getBytes()), launch_, offsetof(AxleLaunch, bytes));
    store(evaluate(launch.getOperations()), launch_, offsetof(AxleLaunch, operations));
    store(source_text(launch.getLoc()), launch_, offsetof(AxleLaunch, source));
    std::int64_t bytes = sizeof(AxleLaunch);
    for (const Value argument : launch.getArguments()) {
      store(mlir::isa<tile::BufferType>(argument.getType()) ? address_of(argument) : scalar(argument), launch_, bytes);
      bytes += word;
    }
    const auto type = LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()), {pointer_, pointer_});
    LLVM::CallOp::create(b, type, {load(pointer_, frame_, offsetof(AxleFrame, launch)), frame_, launch_});
  }

  // Found afresh for each launch, so that a long program keeps nothing live.
  Value address_of(Value buffer) {
    const auto slot = [&](std::int64_t table, std::uint64_t position) {
      return load(pointer_, load(pointer_, frame_, table), word * static_cast<std::int64_t>(position));
    };
    return llvm::TypeSwitch<mlir::Operation*, Value>(buffer.getDefiningOp())
        .Case([&](tile::ArgumentOp op) { return slot(offsetof(AxleFrame, arguments), op.getPosition()); })
        .Case([&](tile::WeightOp op) { return slot(offsetof(AxleFrame, weights), op.getPosition()); })
        .Case([&](tile::FaultOp) { return load(pointer_, frame_, offsetof(AxleFrame, fault)); })
        .Case([&](tile::TemporaryOp op) {
          return advance(load(pointer_, frame_, offsetof(AxleFrame, workspace)), b.getI8Type(),
                         evaluate(op.getOffset().value_or(0)));
        });
  }

  void lower_strips(tile::StripsOp strips) {
    const Extent extent = strips.getExtent();
    const auto width = static_cast<std::int64_t>(strips.getWidth());
    auto loop = mlir::scf::ForOp::create(b, index(0), evaluate(Extent::max(extent, 1)), index(width));
    const mlir::OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBody());
    const Value left = arith::SubIOp::create(b, evaluate(extent), loop.getInductionVar());
    dynamic_[ir::strip_start(extent).to_string()] = loop.getInductionVar();
    dynamic_[ir::strip_length(extent, width).to_string()] = arith::MinUIOp::create(b, left, index(width));
    lower(*strips.getBody());
  }

  void lower_other(mlir::Operation* op) override {
    if (auto strips = mlir::dyn_cast<tile::StripsOp>(op)) lower_strips(strips);
    if (auto extent = mlir::dyn_cast<tile::ExtentOp>(op)) bind(extent, evaluate(extent.getExtent()));
    if (auto launch = mlir::dyn_cast<tile::LaunchOp>(op)) lower_launch(launch);
  }

  tile::ProgramOp program_;
  Tables& tables_;
  mlir::Type pointer_;
  llvm::StringMap<Value> dynamic_;
  Value frame_;
  Value launch_;  // an AxleLaunch, with its arguments behind it
};

}  // namespace

std::vector<KernelCode> describe_kernels(mlir::ModuleOp module) {
  std::vector<KernelCode> kernels;
  for (tile::KernelOp kernel : module.getOps<tile::KernelOp>()) {
    kernels.push_back({kernel.getSymName().str(), kernel.getBody()->getNumArguments() - 1,
                       static_cast<std::int64_t>(kernel.getThreads())});
  }
  return kernels;
}

void lower_launch_programs(mlir::ModuleOp module) {
  Tables tables;
  for (const KernelCode& kernel : describe_kernels(module)) {
    tables.kernel_numbers.try_emplace(kernel.name, tables.kernel_numbers.size());
    tables.most_arguments = std::max(tables.most_arguments, kernel.argument_count);
  }
  for (tile::ProgramOp program : llvm::make_early_inc_range(module.getOps<tile::ProgramOp>())) {
    mlir::ImplicitLocOpBuilder b(program.getLoc(), module.getContext());
    LaunchLowering(b, program, tables).write_workspace_function();
    LaunchLowering(b, program, tables).write_run_function();
    program.erase();
  }
  for (ir::WeightOp weight : llvm::make_early_inc_range(module.getOps<ir::WeightOp>())) weight.erase();
}

}  // namespace axle::lower
