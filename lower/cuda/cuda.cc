#include "lower/cuda/cuda.h"

#include <llvm/IR/Constants.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h>
#include <mlir/Conversion/LLVMCommon/ConversionTarget.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

#include "lower/codegen/llvm.h"
#include "lower/cpu/cpu.h"
#include "lower/dialect/tile_builder.h"
#include "lower/tiling/reducer.h"

namespace axle::lower {
namespace {

// PTX 8.0 is the first that has sm_90a, and any CUDA 12 driver reads it.
Processor gpu_processor(const std::string& architecture) { return {"nvptx64-nvidia-cuda", architecture, "+ptx80"}; }

// PTX for the oldest architecture also serves GPUs that have no cubin.
constexpr std::array<std::pair<std::int64_t, const char*>, 2> architectures = {{{80, "sm_80"}, {90, "sm_90a"}}};

// Upstream's pass for this would send the math that is already lowered to libdevice.
absl::Status convert_to_nvvm(mlir::gpu::GPUModuleOp kernels) {
  mlir::MLIRContext* context = kernels.getContext();
  mlir::LLVMTypeConverter converter(context);
  mlir::configureGpuToNVVMTypeConverter(converter);
  mlir::RewritePatternSet patterns(context);
  mlir::populateGpuToNVVMConversionPatterns(converter, patterns);
  mlir::LLVMConversionTarget target(*context);
  target.addLegalDialect<mlir::NVVM::NVVMDialect>();
  target.addLegalOp<mlir::gpu::GPUModuleOp>();
  return convert(kernels, target, std::move(patterns));
}

// Moves the kernels into a module of their own, in the llvm and nvvm dialects.
absl::StatusOr<mlir::OwningOpRef<mlir::ModuleOp>> extract_device_module(mlir::ModuleOp module) {
  mlir::gpu::GPUModuleOp kernels = *module.getOps<mlir::gpu::GPUModuleOp>().begin();
  if (absl::Status status = convert_to_nvvm(kernels); !status.ok()) return status;
  mlir::OwningOpRef<mlir::ModuleOp> device = mlir::ModuleOp::create(module.getLoc(), module.getName());
  device->getBodyRegion().takeBody(kernels.getBodyRegion());
  kernels.erase();
  return device;
}

// TMA reads its descriptors where the launch put them.
void pass_maps_by_value(llvm::Function& kernel, std::int64_t maps) {
  llvm::LLVMContext& context = kernel.getContext();
  llvm::AttrBuilder attributes(context);
  attributes.addByValAttr(llvm::ArrayType::get(llvm::Type::getInt8Ty(context), maps * sizeof(AxleTensorMap)));
  attributes.addAlignmentAttr(llvm::Align(64)).addAttribute("nvvm.grid_constant");
  kernel.addParamAttrs(kernel.arg_size() - 1, attributes);
}

// Only memory that the launch asks for can exceed 48 KiB.
void make_shared_memory_dynamic(llvm::Module& device) {
  for (llvm::GlobalVariable* fixed : llvm::to_vector(llvm::make_pointer_range(device.globals()))) {
    if (fixed->getAddressSpace() != shared_memory) continue;
    fixed->replaceInitializer(
        llvm::UndefValue::get(llvm::ArrayType::get(llvm::Type::getInt8Ty(device.getContext()), 0)));
    fixed->setInitializer(nullptr);
    fixed->setLinkage(llvm::GlobalValue::ExternalLinkage);
  }
}

bool has_narrow_dot(mlir::ModuleOp fused) {
  const auto is_narrow = [](mlir::Value wide) { return is_narrow_float(tile::dtype_of(tile::before_cast(wide))); };
  const auto visit = [&](tile::FoldOp fold) {
    return mlir::WalkResult(mlir::failure(is_product(fold) && llvm::all_of(fold.getInputs(), is_narrow)));
  };
  return fused.walk(visit).wasInterrupted();
}

// The GPUs that a variant has images for.
enum class Gpus : std::uint8_t { all, hopper, others };

class CudaBackend final : public Backend {
 public:
  CudaBackend(bool is_emulated, Gpus gpus) : is_emulated_(is_emulated), gpus_(gpus) {}

  std::string variant() const override { return gpus_ == Gpus::hopper ? AXLE_HOPPER_VARIANT : "cuda"; }
  Processor host() const override { return baseline_processor(); }

  Machine machine() const override {
    return {.vector_bytes = widest_access_bytes,
            .live_vectors = 8,
            .threads = 256,
            .warp = warp_threads,
            .task_cost = 32768,
            .few_tasks = 256,
            .many_tasks = 1024,
            .serial_groups = 32,
            .has_warp_groups = gpus_ == Gpus::hopper};
  }

  void lower_kernels(mlir::ModuleOp module) const override { lower_to_gpu_kernels(module); }

  absl::StatusOr<Code> translate(mlir::ModuleOp module, std::vector<KernelCode> kernels,
                                 llvm::LLVMContext& context) const override {
    if (absl::Status status = convert_to_llvm_dialect(module); !status.ok()) return status;
    const auto device_module = extract_device_module(module);
    if (!device_module.ok()) return device_module.status();
    auto device = translate_module(**device_module, context);
    if (!device.ok()) return device.status();
    auto launches = translate_module(module, context);
    if (!launches.ok()) return launches.status();

    Code code = {*std::move(launches), *std::move(device), std::move(kernels)};
    for (const KernelCode& kernel : code.kernels) {
      if (kernel.tensor_maps > 0) pass_maps_by_value(*code.device->getFunction(kernel.name), kernel.tensor_maps);
    }
    for (const auto& [part, processor] : {std::pair(code.host.get(), host()),
                                          std::pair(code.device.get(), gpu_processor(architecture_of(variant())))}) {
      retarget(*part, processor);
      optimise(*part, processor);
    }
    if (gpus_ == Gpus::hopper && !is_emulated_) overlap_kernels(*code.device);
    for (KernelCode& kernel : code.kernels) {
      const llvm::GlobalVariable* shared = code.device->getNamedGlobal(shared_symbol(kernel.name));
      if (shared != nullptr)
        kernel.shared_bytes = static_cast<std::int64_t>(shared->getValueType()->getArrayNumElements());
    }
    return code;
  }

  absl::Status embed(Code& code, Program& program) const override {
    return is_emulated_ ? embed_for_host(code) : embed_images(*code.device, program);
  }

 private:
  absl::Status embed_for_host(Code& code) const {
    if (absl::Status status = emulate_kernels(*code.device, code.kernels); !status.ok()) return status;
    retarget(*code.device, host());
    llvm::Linker::linkModules(*code.host, std::move(code.device));
    return absl::OkStatus();
  }

  absl::Status embed_images(const llvm::Module& device, Program& program) const {
    std::string oldest;
    for (const auto& [capability, architecture] : architectures) {
      if (gpus_ != Gpus::all && (gpus_ == Gpus::hopper) != (architecture == architecture_of(AXLE_HOPPER_VARIANT)))
        continue;
      const std::string ptx = emit_ptx(device, architecture);
      const absl::StatusOr<std::string> cubin = assemble(ptx, architecture);
      if (!cubin.ok()) return cubin.status();
      program.add_image({capability, /*is_ptx=*/0, program.keep(*cubin), std::ssize(*cubin)});
      if (oldest.empty()) oldest = ptx;
    }
    if (gpus_ != Gpus::hopper)
      program.add_image({architectures[0].first, /*is_ptx=*/1, program.keep(oldest), std::ssize(oldest) + 1});
    return absl::OkStatus();
  }

  bool is_emulated_;
  Gpus gpus_;
};

}  // namespace

std::vector<std::unique_ptr<Backend>> cuda_backends(bool is_emulated, std::string_view variant, mlir::ModuleOp fused) {
  std::vector<std::unique_ptr<Backend>> backends;
  const bool has_hopper = variant == AXLE_HOPPER_VARIANT && has_narrow_dot(fused);
  if (has_hopper) backends.push_back(std::make_unique<CudaBackend>(is_emulated, Gpus::hopper));
  if (!has_hopper || !is_emulated)
    backends.push_back(std::make_unique<CudaBackend>(is_emulated, has_hopper ? Gpus::others : Gpus::all));
  return backends;
}

std::string architecture_of(std::string_view variant) {
  return architectures[variant == AXLE_HOPPER_VARIANT ? 1 : 0].second;
}

std::string emit_ptx(const llvm::Module& device, const std::string& architecture) {
  const std::unique_ptr<llvm::Module> copy = llvm::CloneModule(device);
  make_shared_memory_dynamic(*copy);
  return emit_file(*copy, gpu_processor(architecture), llvm::CodeGenFileType::AssemblyFile);
}

}  // namespace axle::lower
