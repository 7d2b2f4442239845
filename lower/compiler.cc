#include "lower/compiler.h"

#include <functional>

#include <llvm/Support/xxhash.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>

#include "lower/codegen/descriptor.h"
#include "lower/codegen/launch_programs.h"
#include "lower/codegen/llvm.h"
#include "lower/codegen/load_object.h"
#include "lower/cpu/cpu.h"
#include "lower/cuda/cuda.h"
#include "lower/import.h"
#include "lower/outline/outliner.h"
#include "lower/pipeline.h"
#include "lower/reference/reference.h"

namespace axle::lower {

using OwnedModule = mlir::OwningOpRef<mlir::ModuleOp>;

struct Module::State {
  // Models are written in the axle dialect alone; the others are loaded when one is compiled.
  State() : context(mlir::MLIRContext::Threading::DISABLED) {
    context.loadDialect<ir::AxleDialect>();
    context.printOpOnDiagnostic(false);
  }

  absl::Status adopt(const std::function<OwnedModule()>& make);

  mutable mlir::MLIRContext context;
  OwnedModule module;
  std::unique_ptr<Program> signature;
};

namespace {

// Gathers what MLIR reports while it lives.
class Diagnostics {
 public:
  explicit Diagnostics(mlir::MLIRContext* context)
      : handler_(context, [this](mlir::Diagnostic& diagnostic) {
          const std::string source = ir::source_of(diagnostic.getLocation());
          text_ += (text_.empty() ? "" : "\n") + (source == "unknown" ? "" : source + ": ") + diagnostic.str();
          return mlir::success();
        }) {}

  const std::string& text() const { return text_; }

  // A failure inside the compiler is never the user's, and says so.
  template <class T>
  absl::StatusOr<T> explain(absl::StatusOr<T> result) const {
    if (!absl::IsInternal(result.status())) return result;
    return absl::InternalError("internal compiler error: " + std::string(result.status().message()) + "\n" + text_);
  }

 private:
  std::string text_;
  mlir::ScopedDiagnosticHandler handler_;
};

template <class Printable, class... Arguments>
std::string to_text(Printable&& printable, Arguments... arguments) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  std::forward<Printable>(printable).print(stream, arguments...);
  return text;
}

std::string to_text(mlir::ModuleOp module) { return to_text(module, mlir::OpPrintingFlags().enableDebugInfo()) + "\n"; }

absl::StatusOr<std::vector<std::unique_ptr<Backend>>> backends_for(const Options& options, mlir::ModuleOp fused) {
  std::vector<std::unique_ptr<Backend>> backends;
  if (options.target == AXLE_REFERENCE) {
    return absl::InvalidArgumentError(
        "the reference target evaluates a model and generates no code; use cpu, cuda or cuda-emulated");
  }
  if (options.target != AXLE_CPU)
    return cuda_backends(options.target == AXLE_CUDA_EMULATED, options.gpu_variant, fused);
  for (const std::string& variant :
       options.cpu_variants.empty() ? std::vector{host_cpu_variant()} : options.cpu_variants) {
    auto backend = cpu_backend(variant, fused);
    if (!backend.ok()) return backend.status();
    if (!backends.empty() && (*backend)->host().triple != backends.front()->host().triple) {
      return absl::InvalidArgumentError("the CPU variants " + options.cpu_variants.front() + " and " + variant +
                                        " are of different architectures, so each needs an object of its own");
    }
    const auto is_same = [&](const std::unique_ptr<Backend>& other) {
      return other->variant() == (*backend)->variant();
    };
    if (llvm::none_of(backends, is_same)) backends.push_back(*std::move(backend));
  }
  return backends;
}

// One run of the compiler, which stops with the text of a stage or goes on to an object.
class Compilation {
 public:
  Compilation(mlir::ModuleOp source, const Options& options, std::optional<Stage> stop)
      : options_(options), pipeline_(options), stop_(stop), fused_(source.clone()) {
    mlir::MLIRContext& context = *source.getContext();
    context.loadDialect<tile::TileDialect, mlir::arith::ArithDialect, mlir::cf::ControlFlowDialect,
                        mlir::func::FuncDialect, mlir::gpu::GPUDialect, mlir::LLVM::LLVMDialect,
                        mlir::math::MathDialect, mlir::scf::SCFDialect, mlir::vector::VectorDialect>();
    mlir::registerBuiltinDialectTranslation(context);
    mlir::registerLLVMDialectTranslation(context);
    if (options.target != AXLE_CPU) {
      mlir::registerNVVMDialectTranslation(context);
      context.getOrLoadDialect("nvvm");
    }
  }

  // Has the run show these stages to an outliner.
  void show(Outliner& outliner, llvm::ArrayRef<Stage> stages) {
    outliner_ = &outliner;
    shown_ = stages;
  }

  absl::StatusOr<std::string> run(bool for_this_process = false) {
    if (absl::Status status = pipeline_.to_primitives(*fused_); !status.ok()) return status;
    Program program(*fused_, options_.target);
    if (absl::Status status = pipeline_.to_fused(*fused_, program); !status.ok()) return status;
    if (outliner_ && stop_ == Stage::fused) outliner_->read_nests(*fused_);
    if (!options_.shard.empty()) program.set_fingerprint(llvm::xxh3_64bits(to_text(*fused_, mlir::OpPrintingFlags())));
    if (stop_ == Stage::fused) return to_text(*fused_);
    const auto backends = backends_for(options_, *fused_);
    if (!backends.ok()) return backends.status();
    std::vector<VariantCode> variants;
    for (const std::unique_ptr<Backend>& backend : *backends) {
      const OwnedModule module = fused_->clone();
      if (absl::Status status = pipeline_.to_final_nests(*module, *backend); !status.ok()) return status;
      if (outliner_) outliner_->read_nests(*module);
      if (absl::Status status = pipeline_.to_tiles(*module, *backend); !status.ok()) return status;
      if (outliner_) outliner_->read_launches(*module, backend->variant());
      if (stop_ == Stage::tiles) return to_text(*module);
      std::vector<KernelCode> kernels = describe_kernels(*module);
      if (absl::Status status = pipeline_.to_kernels(*module, *backend); !status.ok()) return status;
      if (llvm::is_contained(shown_, Stage::kernels)) outliner_->read_kernels(*module);
      if (stop_ == Stage::kernels) return to_text(*module);
      absl::StatusOr<Code> code = backend->translate(*module, std::move(kernels), llvm_);
      if (!code.ok()) return code.status();
      if (llvm::is_contained(shown_, Stage::llvm)) outliner_->read_llvm(code->device ? *code->device : *code->host);
      if (stop_ == Stage::llvm) return to_text(code->device ? *code->device : *code->host, nullptr);
      if (stop_ == Stage::ptx) return emit_ptx(*code->device, architecture_of(backend->variant()));
      if (absl::Status status = backend->embed(*code, program); !status.ok()) return status;
      if (stop_ == Stage::assembly) return emit_file(*code->host, backend->host(), llvm::CodeGenFileType::AssemblyFile);
      if (for_this_process && options_.target == AXLE_CPU) sanitize(*code->host);
      variants.push_back({backend->variant(), *std::move(code)});
    }
    return emit_file(*link_program(program.get(), std::move(variants)),
                     baseline_processor(backends->front()->host().triple), llvm::CodeGenFileType::ObjectFile);
  }

 private:
  const Options& options_;
  Pipeline pipeline_;
  std::optional<Stage> stop_;
  OwnedModule fused_;
  llvm::LLVMContext llvm_;
  Outliner* outliner_ = nullptr;
  llvm::ArrayRef<Stage> shown_;
};

absl::Status check_stage(Stage stage, const Options& options) {
  if (stage != Stage::ptx || options.target == AXLE_CUDA || options.target == AXLE_CUDA_EMULATED)
    return absl::OkStatus();
  return absl::InvalidArgumentError("only the targets cuda and cuda-emulated have the stage ptx");
}

}  // namespace

absl::Status Module::State::adopt(const std::function<OwnedModule()>& make) {
  const Diagnostics diagnostics(&context);
  module = make();
  if (!module || failed(mlir::verify(*module)) || failed(ir::verify_model(*module))) {
    return absl::InvalidArgumentError(diagnostics.text());
  }
  signature = std::make_unique<Program>(*module, AXLE_CPU);
  return absl::OkStatus();
}

absl::StatusOr<Module> Module::from_graph(const graph::Graph& graph) {
  auto state = std::make_shared<State>();
  if (absl::Status status = state->adopt([&] { return import_graph(graph, &state->context); }); !status.ok())
    return status;
  return Module(std::move(state));
}

absl::StatusOr<Module> Module::parse(std::string_view text, std::string_view file) {
  auto state = std::make_shared<State>();
  // The lexer needs a zero at the end, and takes a byte order mark for a stray character.
  const std::string source(text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text);
  const mlir::ParserConfig config(&state->context, /*verifyAfterParse=*/false);
  const auto read = [&] { return mlir::parseSourceString<mlir::ModuleOp>(source, config, file); };
  if (absl::Status status = state->adopt(read); !status.ok()) return status;
  return Module(std::move(state));
}

const AxleProgram& Module::signature() const { return state_->signature->get(); }

absl::StatusOr<std::shared_ptr<const AxleProgram>> Module::signature(const Options& options) const {
  if (options.shard.empty()) return std::shared_ptr<const AxleProgram>(state_, &signature());
  // A precision would change the weights.
  Options plain;
  plain.shard = options.shard;
  const OwnedModule module = state_->module.get().clone();
  if (absl::Status status = Pipeline(plain).to_primitives(*module); !status.ok()) return status;
  const auto program = std::make_shared<Program>(*module, AXLE_CPU);
  if (absl::Status status = Pipeline(plain).to_one_rank(*module, *program); !status.ok()) return status;
  return std::shared_ptr<const AxleProgram>(program, &program->get());
}

absl::StatusOr<std::string> Module::dump(Stage stage, const Options& options) const {
  if (stage == Stage::axle) return to_text(*state_->module);
  if (absl::Status status = check_stage(stage, options); !status.ok()) return status;
  const Diagnostics diagnostics(&state_->context);
  return diagnostics.explain(Compilation(*state_->module, options, stage).run());
}

absl::StatusOr<outline::Outline> Module::outline(const std::vector<Stage>& stages, const Options& options) const {
  const Stage last = std::ranges::max(stages);
  if (absl::Status status = check_stage(last, options); !status.ok()) return status;
  const OwnedModule marked = state_->module.get().clone();
  Outliner outliner(*marked);
  if (last == Stage::axle) return std::move(outliner).take();
  const Diagnostics diagnostics(&state_->context);
  Compilation compilation(*marked, options, last);
  compilation.show(outliner, stages);
  const absl::StatusOr<std::string> text = diagnostics.explain(compilation.run());
  if (!text.ok()) return text.status();
  if (last >= Stage::assembly) outliner.read_machine_code(*text, last == Stage::ptx);
  return std::move(outliner).take();
}

absl::StatusOr<std::string> Module::compile(const Options& options) const {
  const Diagnostics diagnostics(&state_->context);
  return diagnostics.explain(Compilation(*state_->module, options, std::nullopt).run());
}

absl::StatusOr<std::shared_ptr<const AxleProgram>> Module::load(const Options& options) const {
  if (options.target == AXLE_REFERENCE) {
    if (!options.shard.empty()) {
      return absl::InvalidArgumentError("the reference target cannot be sharded; use cpu, cuda or cuda-emulated");
    }
    const OwnedModule module = state_->module.get().clone();
    if (absl::Status status = Pipeline(options).to_primitives(*module); !status.ok()) return status;
    return load_reference(*module);
  }
  const Diagnostics diagnostics(&state_->context);
  const absl::StatusOr<std::string> object =
      diagnostics.explain(Compilation(*state_->module, options, std::nullopt).run(/*for_this_process=*/true));
  if (!object.ok()) return object.status();
  return load_object(*object, program_symbol(signature()));
}

}  // namespace axle::lower
