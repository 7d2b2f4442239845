#include "lower/cuda/cuda.h"

#include <llvm/Linker/Linker.h>
#include <llvm/Transforms/Utils/Cloning.h>
#include <mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h>
#include <mlir/Conversion/LLVMCommon/ConversionTarget.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Dialect/GPU/IR/GPUDialect.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

#include "lower/codegen/llvm.h"
#include "lower/cpu/cpu.h"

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

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(bool is_emulated) : is_emulated_(is_emulated) {}

  std::string variant() const override { return "cuda"; }
  Processor host() const override { return baseline_processor(); }

  Machine machine() const override {
    return {.vector_bytes = widest_access_bytes,
            .live_vectors = 8,
            .threads = 256,
            .warp = warp_threads,
            .task_cost = 32768,
            .few_tasks = 256,
            .many_tasks = 1024,
            .serial_groups = 32};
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
    for (const auto& [part, processor] :
         {std::pair(code.host.get(), host()), std::pair(code.device.get(), gpu_processor(architectures[0].second))}) {
      retarget(*part, processor);
      optimise(*part, processor);
    }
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

  static absl::Status embed_images(const llvm::Module& device, Program& program) {
    std::string oldest;
    for (const auto& [capability, architecture] : architectures) {
      const std::string ptx = emit_ptx(device, architecture);
      const absl::StatusOr<std::string> cubin = assemble(ptx, architecture);
      if (!cubin.ok()) return cubin.status();
      program.add_image({capability, /*is_ptx=*/0, program.keep(*cubin), std::ssize(*cubin)});
      if (oldest.empty()) oldest = ptx;
    }
    program.add_image({architectures[0].first, /*is_ptx=*/1, program.keep(oldest), std::ssize(oldest) + 1});
    return absl::OkStatus();
  }

  bool is_emulated_;
};

}  // namespace

std::unique_ptr<Backend> cuda_backend(bool is_emulated) { return std::make_unique<CudaBackend>(is_emulated); }

std::string emit_ptx(const llvm::Module& device, const std::string& architecture) {
  const std::unique_ptr<llvm::Module> copy = llvm::CloneModule(device);
  return emit_file(*copy, gpu_processor(architecture), llvm::CodeGenFileType::AssemblyFile);
}

}  // namespace axle::lower
