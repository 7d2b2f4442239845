// From upstream MLIR dialects down to machine code.
#pragma once

#include <memory>
#include <string>

#include <absl/status/statusor.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/CodeGen.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Interfaces/FunctionInterfaces.h>
#include <mlir/Transforms/DialectConversion.h>

#include "lower/codegen/backend.h"

namespace axle::lower {

// Applies conversion patterns to whatever they match.
absl::Status convert(mlir::Operation* root, const mlir::ConversionTarget& target, mlir::RewritePatternSet patterns);

// Lowers scf, vector, math, arith and func to the llvm dialect, and leaves other ops alone.
absl::Status convert_to_llvm_dialect(mlir::ModuleOp module);

// Needs a module wholly in the llvm and nvvm dialects.
absl::StatusOr<std::unique_ptr<llvm::Module>> translate_module(mlir::ModuleOp module, llvm::LLVMContext& context);

// Makes the module, and each function in it, one for this processor. Functions keep that when modules are linked.
void retarget(llvm::Module& module, const Processor& processor);

// Cleans up scalar code. Vectors and unrolling are explicit by now, so it adds neither.
void optimise(llvm::Module& module, const Processor& processor);
// Where the project is built with AXLE_SANITIZE, lets that sanitizer see what the module reads and writes.
void sanitize(llvm::Module& module);

std::string emit_file(llvm::Module& module, const Processor& processor, llvm::CodeGenFileType type);

// Replaces `kernel` by a function that loads its first `packed` parameters from an array of 64-bit words. The array
// is its first parameter; the kernel's other parameters follow, and then `extra`.
llvm::Function* pack_arguments(llvm::Function* kernel, std::int64_t packed, llvm::ArrayRef<llvm::Type*> extra = {});

// Says which buffers the kernel only reads, and that no buffer overlaps one that it stores to.
void set_parameter_attributes(mlir::FunctionOpInterface function, tile::KernelOp kernel);

// The types of a kernel's arguments, with buffers as pointers into this address space.
llvm::SmallVector<mlir::Type> parameter_types(tile::KernelOp kernel, unsigned address_space);

}  // namespace axle::lower
