// The NVPTX back end.
#pragma once

#include <memory>
#include <string>

#include "lower/codegen/backend.h"

namespace axle::lower {

// The two targets share everything down to the device's optimised LLVM module. `variant` is as in Options; sm_90a has a
// back end of its own only if the fused module has a dot that it might speed up.
std::vector<std::unique_ptr<Backend>> cuda_backends(bool is_emulated, std::string_view variant, mlir::ModuleOp fused);
// The oldest GPU that runs a back end's variant.
std::string architecture_of(std::string_view variant);

// The device's module as PTX for a GPU such as "sm_80".
std::string emit_ptx(const llvm::Module& device, const std::string& architecture);

// The parts of the back end.

inline constexpr std::int64_t warp_threads = 32;
inline constexpr std::int64_t widest_access_bytes = 16;
inline constexpr unsigned global_memory = 1;
inline constexpr unsigned shared_memory = 3;

// Replaces the tile.kernels by gpu.funcs in one gpu.module.
void lower_to_gpu_kernels(mlir::ModuleOp module);
// The variable that holds a kernel's shared memory, if it has any.
inline std::string shared_symbol(llvm::StringRef kernel) { return kernel.str() + "_shared"; }

// Lets each kernel start before the last has ended. The runtime relies on that for AXLE_HOPPER_VARIANT.
void overlap_kernels(llvm::Module& device);

// Turns each kernel into an AxleKernel.run_thread for the host.
absl::Status emulate_kernels(llvm::Module& device, const std::vector<KernelCode>& kernels);

// A cubin, made by the toolkit's ptxas.
absl::StatusOr<std::string> assemble(const std::string& ptx, const std::string& architecture);

}  // namespace axle::lower
