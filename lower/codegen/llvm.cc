#include "lower/codegen/llvm.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Instrumentation/AddressSanitizer.h>
#include <llvm/Transforms/Instrumentation/ThreadSanitizer.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h>
#include <mlir/Conversion/LLVMCommon/ConversionTarget.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Conversion/UBToLLVM/UBToLLVM.h>
#include <mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Target/LLVMIR/Export.h>
#include <mlir/Transforms/DialectConversion.h>

namespace axle::lower {
namespace {

std::unique_ptr<llvm::TargetMachine> target_machine(const Processor& processor) {
  [[maybe_unused]] static const bool initialised = [] {
  // By name, so that a static link leaves LLVM's other targets out.
#define AXLE_INITIALISE(name)         \
  LLVMInitialize##name##TargetInfo(); \
  LLVMInitialize##name##Target();     \
  LLVMInitialize##name##TargetMC();   \
  LLVMInitialize##name##AsmPrinter()
    AXLE_INITIALISE(AArch64);
    AXLE_INITIALISE(NVPTX);
    AXLE_INITIALISE(X86);
    return true;
  }();
  const llvm::Triple triple(processor.triple);
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (target == nullptr) llvm::reportFatalInternalError(llvm::StringRef(error));
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(triple, processor.cpu, processor.features, llvm::TargetOptions(), llvm::Reloc::PIC_));
}

void run_passes(llvm::PassBuilder& builder, llvm::ModulePassManager& passes, llvm::Module& module) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  passes.run(module, modules);
}

}  // namespace

absl::Status convert(mlir::Operation* root, const mlir::ConversionTarget& target, mlir::RewritePatternSet patterns) {
  mlir::ConversionConfig config;
  config.allowPatternRollback = false;
  config.foldingMode = mlir::DialectConversionFoldingMode::Never;
  if (failed(mlir::applyPartialConversion(root, target, std::move(patterns), config))) {
    return absl::InternalError("could not lower to the llvm dialect");
  }
  llvm::SmallVector<mlir::UnrealizedConversionCastOp> casts;
  root->walk([&](mlir::UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  mlir::reconcileUnrealizedCasts(casts);
  return absl::OkStatus();
}

absl::Status convert_to_llvm_dialect(mlir::ModuleOp module) {
  mlir::MLIRContext* context = module.getContext();
  mlir::LLVMTypeConverter converter(context);
  mlir::RewritePatternSet patterns(context);
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::populateVectorToLLVMConversionPatterns(converter, patterns);
  mlir::populateMathToLLVMConversionPatterns(converter, patterns);
  // Or each call would search the module for its callee.
  mlir::SymbolTableCollection symbols;
  mlir::populateFuncToLLVMConversionPatterns(converter, patterns, &symbols);
  mlir::arith::populateArithToLLVMConversionPatterns(converter, patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  mlir::ub::populateUBToLLVMConversionPatterns(converter, patterns);
  return convert(module, mlir::LLVMConversionTarget(*context), std::move(patterns));
}

absl::StatusOr<std::unique_ptr<llvm::Module>> translate_module(mlir::ModuleOp module, llvm::LLVMContext& context) {
  std::unique_ptr<llvm::Module> translated =
      mlir::translateModuleToLLVMIR(module, context, module.getName().value_or(""));
  if (!translated) return absl::InternalError("could not translate to LLVM IR");
  return translated;
}

void retarget(llvm::Module& module, const Processor& processor) {
  module.setTargetTriple(llvm::Triple(processor.triple));
  module.setDataLayout(target_machine(processor)->createDataLayout());
  if (module.getTargetTriple().isNVPTX()) return;
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr("target-cpu", processor.cpu);
    function.addFnAttr("target-features", processor.features);
    // Or LLVM splits AVX-512 vectors in two, and turns short loops into calls of memset.
    function.addFnAttr("prefer-vector-width", "512");
    function.addFnAttr("no-builtins");
    // Scratch memory may be larger than the guard below the stack.
    function.addFnAttr("probe-stack", "inline-asm");
    function.setUWTableKind(llvm::UWTableKind::Default);
  }
}

void optimise(llvm::Module& module, const Processor& processor) {
  const std::unique_ptr<llvm::TargetMachine> machine = target_machine(processor);
  llvm::PassBuilder builder(machine.get());
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(
      passes,
      "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate,licm),"
      "loop(indvars,loop-deletion),simplifycfg,early-cse<memssa>,instcombine<no-verify-fixpoint>,adce,simplifycfg),"
      "globaldce"));
  run_passes(builder, passes, module);
}

void sanitize(llvm::Module& module) {
  const llvm::StringRef sanitizers = AXLE_SANITIZE;
  const bool addresses = sanitizers.contains("address");
  if (!addresses && !sanitizers.contains("thread")) return;
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr(addresses ? llvm::Attribute::SanitizeAddress : llvm::Attribute::SanitizeThread);
  }
  llvm::ModulePassManager passes;
  if (addresses) {
    // A call for each access keeps the kernels quick to compile.
    passes.addPass(llvm::AddressSanitizerPass(
        {.UseAfterReturn = llvm::AsanDetectStackUseAfterReturnMode::Never, .InstrumentationWithCallsThreshold = 0}));
  } else {
    passes.addPass(llvm::createModuleToFunctionPassAdaptor(llvm::ThreadSanitizerPass()));
  }
  llvm::PassBuilder builder;
  run_passes(builder, passes, module);
}

std::string emit_file(llvm::Module& module, const Processor& processor, llvm::CodeGenFileType type) {
  const std::unique_ptr<llvm::TargetMachine> machine = target_machine(processor);
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, stream, nullptr, type);
  passes.run(module);
  return std::string(bytes);
}

llvm::Function* pack_arguments(llvm::Function* kernel, std::int64_t packed, llvm::ArrayRef<llvm::Type*> extra) {
  llvm::IRBuilder<> b(kernel->getContext());
  const llvm::ArrayRef<llvm::Type*> parameters = kernel->getFunctionType()->params();
  llvm::SmallVector<llvm::Type*> types = {b.getPtrTy()};
  llvm::append_range(types, parameters.drop_front(packed));
  llvm::append_range(types, extra);
  llvm::Function* wrapper = llvm::Function::Create(llvm::FunctionType::get(b.getVoidTy(), types, /*isVarArg=*/false),
                                                   llvm::Function::ExternalLinkage, "", kernel->getParent());
  wrapper->takeName(kernel);
  wrapper->setDoesNotThrow();
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", wrapper));
  llvm::SmallVector<llvm::Value*> arguments;
  for (std::int64_t i = 0; i < std::ssize(parameters); ++i) {
    if (i >= packed) {
      arguments.push_back(wrapper->getArg(1 + i - packed));
      continue;
    }
    llvm::Value* word = b.CreateConstGEP1_64(b.getInt64Ty(), wrapper->getArg(0), i);
    arguments.push_back(kernel->getArg(i)->hasByValAttr() ? word : b.CreateLoad(parameters[i], word));
  }
  llvm::CallInst* call = b.CreateCall(kernel, arguments);
  b.CreateRetVoid();
  // Inlining keeps what the parameters said of aliasing.
  llvm::InlineFunctionInfo info;
  llvm::InlineFunction(*call, info);
  kernel->eraseFromParent();
  return wrapper;
}

void set_parameter_attributes(mlir::FunctionOpInterface function, tile::KernelOp kernel) {
  using Dialect = mlir::LLVM::LLVMDialect;
  const auto unit = mlir::UnitAttr::get(kernel.getContext());
  const bool has_barrier = kernel.walk([](tile::BarrierOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
  for (const auto [position, argument] : llvm::enumerate(kernel.getBody()->getArguments().drop_front())) {
    if (!mlir::isa<tile::BufferType>(argument.getType())) continue;
    const bool is_written = llvm::any_of(
        argument.getUsers(), [](mlir::Operation* user) { return mlir::hasEffect<mlir::MemoryEffects::Write>(user); });
    const bool is_read = llvm::any_of(argument.getUsers(), llvm::IsaPred<tile::LoadOp>);
    // LLVM keeps unaliased memory in registers across a barrier, which would hide what other threads stored.
    if (!(has_barrier && is_written && is_read)) function.setArgAttr(position, Dialect::getNoAliasAttrName(), unit);
    if (!is_written) function.setArgAttr(position, Dialect::getReadonlyAttrName(), unit);
  }
}

llvm::SmallVector<mlir::Type> parameter_types(tile::KernelOp kernel, unsigned address_space) {
  return llvm::map_to_vector(
      llvm::drop_begin(kernel.getBody()->getArgumentTypes()), [&](mlir::Type type) -> mlir::Type {
        return mlir::isa<tile::BufferType>(type) ? mlir::LLVM::LLVMPointerType::get(type.getContext(), address_space)
                                                 : type;
      });
}

}  // namespace axle::lower
