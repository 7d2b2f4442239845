#include "lower/cpu/cpu.h"

#include <array>

#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/TargetParser/Host.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include "lower/codegen/llvm.h"
#include "lower/codegen/tile_lowering.h"
#include "lower/compiler.h"
#include "lower/tiling/reducer.h"

namespace axle::lower {
namespace {

struct Variant {
  const char* name;
  const char* cpu;
  // The host features by which to tell that it runs here.
  const char* needs;
  std::int64_t vector_bytes;
  std::int64_t vector_registers;
  MathFeatures math;
  // For LLVM, beyond those of the CPU.
  const char* features = "";
  // The variant that is as fast for a model with no dot that these features serve.
  const char* plainer = nullptr;
};

#define AXLE_V3 "avx2 fma f16c bmi bmi2 lzcnt movbe"
#define AXLE_V4 "avx512f avx512bw avx512cd avx512dq avx512vl"
// clang-format off
constexpr std::array variants = {
    Variant{"x86-64-v4-bf16", "x86-64-v4", AXLE_V4 " avx512vnni avx512bf16", 64, 32,
            {.fma = true, .avx512 = true, .bf16_dot = true, .int8_dot = true, .x86_vector_bits = 512},
            "+avx512vnni,+avx512bf16", "x86-64-v4-vnni"},
    Variant{"x86-64-v4-vnni", "x86-64-v4", AXLE_V4 " avx512vnni", 64, 32,
            {.fma = true, .avx512 = true, .int8_dot = true, .x86_vector_bits = 512}, "+avx512vnni", "x86-64-v4"},
    Variant{"x86-64-v4", "x86-64-v4", AXLE_V4, 64, 32, {.fma = true, .avx512 = true, .x86_vector_bits = 512}},
    Variant{"x86-64-v3-vnni", "x86-64-v3", AXLE_V3 " avxvnni", 32, 16,
            {.fma = true, .int8_dot = true, .x86_vector_bits = 256}, "+avxvnni", "x86-64-v3"},
    Variant{"x86-64-v3", "x86-64-v3", AXLE_V3, 32, 16, {.fma = true, .x86_vector_bits = 256}},
    Variant{"x86-64-v2", "x86-64-v2", "", 16, 16, {.x86_vector_bits = 128}},
    Variant{"aarch64", "generic", "", 16, 32, {.fma = true}},
};
// clang-format on

Processor processor_of(const Variant& variant) {
  const bool is_x86 = variant.math.x86_vector_bits != 0;
  return {is_x86 ? "x86_64-unknown-linux-gnu" : "aarch64-unknown-linux-gnu", variant.cpu, variant.features};
}

// Those of one architecture, the fastest first.
llvm::SmallVector<Variant> variants_like(const std::string& triple) {
  return llvm::filter_to_vector(variants, [&](const Variant& variant) {
    return llvm::Triple(processor_of(variant).triple).getArch() == llvm::Triple(triple).getArch();
  });
}

auto host_variants() { return variants_like(llvm::sys::getProcessTriple()); }

std::vector<std::string> names_of(llvm::ArrayRef<Variant> some) {
  std::vector<std::string> names;
  for (const Variant& variant : some) names.emplace_back(variant.name);
  return names;
}

bool has_word_dot(mlir::ModuleOp fused, DType sum) {
  const auto visit = [&](tile::FoldOp fold) {
    return mlir::WalkResult(mlir::failure(multiplies_words(fold) && tile::dtype_of(fold.getResult(0)) == sum));
  };
  return fused.walk(visit).wasInterrupted();
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const Variant& variant) : variant_(variant) {}

  std::string variant() const override { return variant_.name; }
  Processor host() const override { return processor_of(variant_); }

  Machine machine() const override {
    return {.vector_bytes = variant_.vector_bytes,
            .live_vectors = variant_.vector_registers / 2,
            .task_cost = 32768,
            .few_tasks = 8,
            .many_tasks = 256,
            .prefetch_bytes = 1024,
            .scratch_bytes = 64 << 10,
            .cache_bytes = 512 << 10,
            .streaming_bytes = llvm::Triple(host().triple).isX86() ? 16 << 20 : 0};
  }

  // A kernel takes its arguments and then a range of tasks.
  void lower_kernels(mlir::ModuleOp module) const override {
    for (tile::KernelOp kernel : llvm::make_early_inc_range(module.getOps<tile::KernelOp>())) {
      mlir::ImplicitLocOpBuilder b(kernel.getLoc(), kernel);
      llvm::SmallVector<mlir::Type> types = parameter_types(kernel, 0);
      types.append(2, b.getI64Type());
      auto function = mlir::func::FuncOp::create(b, kernel.getSymName(), b.getFunctionType(types, {}));
      set_parameter_attributes(function, kernel);
      b.setInsertionPointToStart(function.addEntryBlock());
      const auto range = function.getArguments().take_back(2);
      auto tasks = mlir::scf::ForOp::create(b, range[0], range[1], integer_constant(b, b.getI64Type(), 1));
      mlir::func::ReturnOp::create(b);
      b.setInsertionPointToStart(tasks.getBody());
      TileLowering(b, variant_.math).lower(kernel, tasks.getInductionVar(), function.getArguments());
      // Streaming stores are not ordered with the store that reports the tasks as done.
      if (kernel.walk([](tile::StoreOp store) { return mlir::WalkResult(mlir::failure(store.getStreaming())); })
              .wasInterrupted()) {
        b.setInsertionPointAfter(tasks);
        mlir::LLVM::CallIntrinsicOp::create(b, b.getStringAttr("llvm.x86.sse.sfence"), mlir::ValueRange());
      }
      kernel.erase();
    }
  }

  absl::StatusOr<Code> translate(mlir::ModuleOp module, std::vector<KernelCode> kernels,
                                 llvm::LLVMContext& context) const override {
    if (absl::Status status = convert_to_llvm_dialect(module); !status.ok()) return status;
    auto translated = translate_module(module, context);
    if (!translated.ok()) return translated.status();
    Code code = {*std::move(translated), nullptr, std::move(kernels)};
    for (const KernelCode& kernel : code.kernels)
      pack_arguments(code.host->getFunction(kernel.name), kernel.argument_count);
    retarget(*code.host, host());
    optimise(*code.host, host());
    return code;
  }

  absl::Status embed(Code& /*code*/, Program& /*program*/) const override { return absl::OkStatus(); }

 private:
  const Variant& variant_;
};

}  // namespace

std::vector<std::string> known_cpu_variants() { return names_of(variants); }

std::vector<std::string> all_cpu_variants() { return names_of(host_variants()); }

std::string host_cpu_variant() {
  const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  return llvm::find_if(host_variants(),
                       [&](const Variant& variant) {
                         return llvm::all_of(llvm::split(variant.needs, ' '), [&](llvm::StringRef name) {
                           return name.empty() || features.lookup(name);
                         });
                       })
      ->name;
}

Processor baseline_processor(const std::string& triple) { return processor_of(variants_like(triple).back()); }

Processor baseline_processor() { return baseline_processor(llvm::sys::getProcessTriple()); }

absl::StatusOr<std::unique_ptr<Backend>> cpu_backend(std::string_view variant, mlir::ModuleOp fused) {
  const auto* found = llvm::find_if(variants, [&](const Variant& known) { return known.name == variant; });
  if (found != variants.end() && found->plainer != nullptr &&
      !has_word_dot(fused, found->math.bf16_dot ? DType::f32 : DType::i32))
    return cpu_backend(found->plainer, fused);
  if (found != variants.end()) return std::make_unique<CpuBackend>(*found);
  return absl::InvalidArgumentError("unknown CPU variant '" + std::string(variant) + "'; the variants are " +
                                    llvm::join(known_cpu_variants(), ", "));
}

}  // namespace axle::lower
