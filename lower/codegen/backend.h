// What a target adds to the shared passes.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <llvm/IR/Module.h>

#include "lower/dialect/tile.h"
#include "lower/program.h"
#include "lower/tiling/machine.h"

namespace axle::lower {

// A kind of processor, as LLVM names it.
struct Processor {
  std::string triple;
  std::string cpu;
  std::string features;
};

// The parts of an AxleKernel. Where the host runs it, its code is the function of that name in the host's module.
struct KernelCode {
  std::string name;
  std::int64_t argument_count = 0;
  std::int64_t threads = 1;
  std::int64_t shared_bytes = 0;
  std::int64_t tensor_maps = 0;
  bool is_paired = false;
  bool is_persistent = false;
};

// One variant of a program in LLVM IR. Launches refer to kernels by position.
struct Code {
  std::unique_ptr<llvm::Module> host;
  std::unique_ptr<llvm::Module> device;  // null unless kernels run elsewhere
  std::vector<KernelCode> kernels;
};

class Backend {
 public:
  virtual ~Backend() = default;

  // The name in AxleVariant.
  virtual std::string variant() const = 0;
  virtual Machine machine() const = 0;
  // What runs the launch program.
  virtual Processor host() const = 0;

  // Replaces each tile.kernel by a function in scf and vector, or gpu.
  virtual void lower_kernels(mlir::ModuleOp module) const = 0;
  // Translates a module whose kernels and launch programs are lowered, and optimises it. `kernels` are as
  // describe_kernels gave them.
  virtual absl::StatusOr<Code> translate(mlir::ModuleOp module, std::vector<KernelCode> kernels,
                                         llvm::LLVMContext& context) const = 0;
  // Moves the device's code, if any, to where the runtime will look for it.
  virtual absl::Status embed(Code& code, Program& program) const = 0;
};

}  // namespace axle::lower
