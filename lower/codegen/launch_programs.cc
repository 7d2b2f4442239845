#include "lower/codegen/launch_programs.h"

#include <cstddef>

#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include "lower/codegen/tile_lowering.h"
#include "lower/shard/shard.h"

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
};

// An integer itself, and for a buffer its offset in the workspace or in an array of pointers.
Extent formula_of(Value argument) {
  return llvm::TypeSwitch<mlir::Operation*, Extent>(argument.getDefiningOp())
      .Case<tile::ArgumentOp, tile::WeightOp>(
          [](auto op) { return word * static_cast<std::int64_t>(op.getPosition()); })
      .Case([](tile::TemporaryOp op) { return op.getOffset().value_or(0); })
      .Case([](tile::FaultOp) { return 0; })
      .Case([](tile::ExtentOp op) { return op.getExtent(); })
      .Case([](tile::NumberOp op) { return static_cast<std::int64_t>(op.getValue()); })
      .Case([](tile::ConstantOp op) { return mlir::cast<mlir::IntegerAttr>(op.getValue()).getInt(); });
}

class LaunchLowering final : public TileLowering {
 public:
  LaunchLowering(mlir::ImplicitLocOpBuilder& builder, tile::ProgramOp program, Tables& tables)
      : TileLowering(builder, {}),
        program_(program),
        tables_(tables),
        pointer_(LLVM::LLVMPointerType::get(b.getContext())) {}

  void write_workspace_function() {
    read_extents(start_function(workspace_symbol(program_.getName()), pointer_, b.getI64Type())->getArgument(0));
    mlir::func::ReturnOp::create(b, evaluate(program_.getWorkspace().value_or(0)));
  }

  void write_run_function() {
    frame_ = start_function(run_symbol(program_.getName()), pointer_, {})->getArgument(0);
    read_extents(load(pointer_, frame_, offsetof(AxleFrame, extents)));
    lower(*program_.getBody());
    mlir::func::ReturnOp::create(b);
    b.setInsertionPoint(program_);
    LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI64Type(), numbers_.size()), /*isConstant=*/true,
                           LLVM::Linkage::Private, numbers_symbol(), b.getI64TensorAttr(numbers_));
  }

 private:
  std::string numbers_symbol() { return run_symbol(program_.getName()) + ".numbers"; }

  mlir::Block* start_function(const std::string& name, mlir::TypeRange arguments, mlir::TypeRange results) {
    b.setInsertionPoint(program_);
    mlir::Block* body = mlir::func::FuncOp::create(b, name, b.getFunctionType(arguments, results)).addEntryBlock();
    b.setInsertionPointToStart(body);
    return body;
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
    if (factor.kind == Kind::excess) return arith::SubIOp::create(b, arith::MaxUIOp::create(b, left, right), right);
    return arith::DivUIOp::create(b, arith::AddIOp::create(b, left, arith::SubIOp::create(b, right, index(1))), right);
  }

  // `number` gives the value of the constant, and then of each coefficient.
  Value evaluate(const Extent& extent, llvm::function_ref<Value(std::int64_t)> number) {
    Value sum = number(extent.constant());
    for (const Extent::Term& term : extent.terms()) {
      Value product = number(term.coefficient);
      for (const auto& factor : term.factors) product = b.createOrFold<arith::MulIOp>(evaluate(*factor), product);
      sum = b.createOrFold<arith::AddIOp>(product, sum);
    }
    return sum;
  }

  Value evaluate(const Extent& extent) {
    return evaluate(extent, [&](std::int64_t number) { return index(number); });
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

  // Layers launch alike but for some numbers, such as where their weights and temporaries are. So they share the code
  // that does it, which takes the frame, the source line, where those numbers start, and the variables of the loops
  // around it.
  void lower_launch(tile::LaunchOp launch) {
    llvm::SmallVector<Value> operands = {frame_, source_text(launch.getLoc()), index(std::ssize(numbers_))};
    llvm::SmallVector<mlir::Attribute> key = {launch->getAttrDictionary()};
    for (const std::string& variable : loop_variables_) {
      operands.push_back(dynamic_.lookup(variable));
      key.push_back(b.getStringAttr(variable));
    }
    for (const Value argument : launch.getArguments()) {
      const Extent formula = formula_of(argument);
      key.push_back(argument.getDefiningOp()->getName().getIdentifier());
      numbers_.push_back(formula.constant());
      for (const Extent::Term& term : formula.terms()) {
        numbers_.push_back(term.coefficient);
        key.push_back(b.getUnitAttr());
        for (const auto& factor : term.factors) key.push_back(b.getStringAttr(factor->text));
      }
    }
    mlir::func::FuncOp& launcher = launchers_[b.getArrayAttr(key)];
    if (!launcher) {
      mlir::ImplicitLocOpBuilder inside = b;
      const std::string name = run_symbol(program_.getName()) + "." + std::to_string(launchers_.size());
      launcher = LaunchLowering(inside, program_, tables_)
                     .write_launcher(launch, name, mlir::ValueRange(operands).getTypes(), loop_variables_);
    }
    mlir::func::CallOp::create(b, launcher, operands);
  }

  mlir::func::FuncOp write_launcher(tile::LaunchOp launch, const std::string& name, mlir::TypeRange types,
                                    llvm::ArrayRef<std::string> loop_variables) {
    mlir::Block* body = start_function(name, types, {});
    frame_ = body->getArgument(0);
    read_extents(load(pointer_, frame_, offsetof(AxleFrame, extents)));
    for (const auto [variable, value] : llvm::zip(loop_variables, body->getArguments().drop_front(3)))
      dynamic_[variable] = value;
    const Value words = index(std::int64_t{sizeof(AxleLaunch)} / word + std::ssize(launch.getArguments()));
    const Value record = LLVM::AllocaOp::create(b, pointer_, b.getI64Type(), words, word);
    store(index(tables_.kernel_numbers.lookup(launch.getKernel())), record, offsetof(AxleLaunch, kernel));
    store(evaluate(launch.getTasks()), record, offsetof(AxleLaunch, tasks));
    store(evaluate(launch.getBytes()), record, offsetof(AxleLaunch, bytes));
    store(evaluate(launch.getOperations()), record, offsetof(AxleLaunch, operations));
    store(body->getArgument(1), record, offsetof(AxleLaunch, source));
    std::int64_t bytes = sizeof(AxleLaunch);
    store(field(record, bytes), record, offsetof(AxleLaunch, arguments));
    const Value numbers =
        advance(LLVM::AddressOfOp::create(b, pointer_, numbers_symbol()), b.getI64Type(), body->getArgument(2));
    std::int64_t taken = 0;
    const auto next_number = [&](std::int64_t) { return load(b.getI64Type(), numbers, word * taken++); };
    for (const Value argument : launch.getArguments()) {
      store(value_of(argument, evaluate(formula_of(argument), next_number)), record, bytes);
      bytes += word;
    }
    const auto type = LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()), {pointer_, pointer_});
    LLVM::CallOp::create(b, type, {load(pointer_, frame_, offsetof(AxleFrame, launch)), frame_, record});
    mlir::func::ReturnOp::create(b);
    return mlir::cast<mlir::func::FuncOp>(body->getParentOp());
  }

  // `number` is the value of the argument's formula.
  Value value_of(Value argument, Value number) {
    const auto within = [&](std::int64_t array) {
      return advance(load(pointer_, frame_, array), b.getI8Type(), number);
    };
    return llvm::TypeSwitch<mlir::Operation*, Value>(argument.getDefiningOp())
        .Case([&](tile::ArgumentOp) { return load(pointer_, within(offsetof(AxleFrame, arguments)), 0); })
        .Case([&](tile::WeightOp) { return load(pointer_, within(offsetof(AxleFrame, weights)), 0); })
        .Case([&](tile::TemporaryOp) { return within(offsetof(AxleFrame, workspace)); })
        .Case([&](tile::FaultOp) { return load(pointer_, frame_, offsetof(AxleFrame, fault)); })
        .Default(number);
  }

  void lower_loop_body(mlir::Block& body, llvm::ArrayRef<std::pair<Extent, Value>> variables) {
    for (const auto& [extent, value] : variables) dynamic_[loop_variables_.emplace_back(extent.to_string())] = value;
    lower(body);
    loop_variables_.pop_back_n(variables.size());
  }

  void lower_strips(tile::StripsOp strips) {
    const Extent extent = strips.getExtent();
    const auto width = static_cast<std::int64_t>(strips.getWidth());
    auto loop = mlir::scf::ForOp::create(b, index(0), evaluate(Extent::max(extent, 1)), index(width));
    const mlir::OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBody());
    const Value left = arith::SubIOp::create(b, evaluate(extent), loop.getInductionVar());
    lower_loop_body(*strips.getBody(),
                    {{ir::strip_start(extent), loop.getInductionVar()},
                     {ir::strip_length(extent, width), arith::MinUIOp::create(b, left, index(width))}});
  }

  void lower_scan(tile::ScanOp scan) {
    const Value steps = evaluate(scan.getExtent());
    auto loop = mlir::scf::ForOp::create(b, index(0), steps, index(1));
    const mlir::OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(loop.getBody());
    Value position = loop.getInductionVar();
    if (scan.getReverse()) position = arith::SubIOp::create(b, arith::SubIOp::create(b, steps, index(1)), position);
    lower_loop_body(*scan.getBody(), {{scan.getPosition(), position}});
  }

  void lower_other(mlir::Operation* op) override {
    if (auto strips = mlir::dyn_cast<tile::StripsOp>(op)) lower_strips(strips);
    if (auto scan = mlir::dyn_cast<tile::ScanOp>(op)) lower_scan(scan);
    auto extent = mlir::dyn_cast<tile::ExtentOp>(op);
    if (extent && !llvm::all_of(op->getUsers(), llvm::IsaPred<tile::LaunchOp>))
      bind(extent, evaluate(extent.getExtent()));
    if (auto launch = mlir::dyn_cast<tile::LaunchOp>(op)) lower_launch(launch);
  }

  tile::ProgramOp program_;
  Tables& tables_;
  mlir::Type pointer_;
  llvm::StringMap<Value> dynamic_;
  Value frame_;
  // The numbers of all launches, end to end.
  std::vector<std::int64_t> numbers_;
  // Keys of dynamic_, from the outermost loop on.
  llvm::SmallVector<std::string> loop_variables_;
  llvm::DenseMap<mlir::Attribute, mlir::func::FuncOp> launchers_;
};

}  // namespace

std::vector<KernelCode> describe_kernels(mlir::ModuleOp module) {
  std::vector<KernelCode> kernels;
  for (tile::KernelOp kernel : module.getOps<tile::KernelOp>()) {
    const auto maps = static_cast<std::int64_t>(kernel.getTensorMaps());
    const std::int64_t map_words = maps == 0 ? 0 : 1 + maps * std::int64_t{sizeof(AxleTensorMap)} / word;
    kernels.push_back(
        {.name = kernel.getSymName().str(),
         .argument_count = kernel.getBody()->getNumArguments() - 1 + map_words,
         .threads = kernel.block_threads(),
         .tensor_maps = maps,
         .is_paired = kernel.getCluster() > 1,
         .is_persistent =
             kernel.walk([](tile::GroupDotOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted()});
  }
  return kernels;
}

void lower_launch_programs(mlir::ModuleOp module) {
  Tables tables;
  for (const KernelCode& kernel : describe_kernels(module)) {
    tables.kernel_numbers.try_emplace(kernel.name, tables.kernel_numbers.size());
  }
  tables.kernel_numbers[all_reduce_kernel] = AXLE_ALL_REDUCE;
  for (tile::ProgramOp program : llvm::make_early_inc_range(module.getOps<tile::ProgramOp>())) {
    mlir::ImplicitLocOpBuilder b(program.getLoc(), module.getContext());
    LaunchLowering(b, program, tables).write_workspace_function();
    LaunchLowering(b, program, tables).write_run_function();
    program.erase();
  }
  for (ir::WeightOp weight : llvm::make_early_inc_range(module.getOps<ir::WeightOp>())) weight.erase();
}

}  // namespace axle::lower
