// From sm_90 on, a kernel may start while those before it still run, and wait for their results by itself. That hides
// the time to launch it, and meanwhile it can ask the L2 cache for its weights.
#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "lower/cuda/cuda.h"

namespace axle::lower {
namespace {

void assemble_here(llvm::IRBuilder<>& b, llvm::StringRef text, llvm::StringRef constraints = "~{memory}",
                   llvm::ArrayRef<llvm::Value*> operands = {}) {
  const auto types = llvm::map_to_vector(operands, [](llvm::Value* operand) { return operand->getType(); });
  auto* signature = llvm::FunctionType::get(b.getVoidTy(), types, /*isVarArg=*/false);
  b.CreateCall(llvm::InlineAsm::get(signature, text, constraints, /*hasSideEffects=*/true), operands);
}

// The first thread of each block asks for an equal share, in whole cache lines.
void prefetch(llvm::Argument& weight, llvm::Instruction* before) {
  constexpr std::uint32_t line = 128;
  llvm::IRBuilder<> b(before);
  const auto special = [&](llvm::Intrinsic::ID id) { return b.CreateIntrinsic(id, {}); };
  llvm::Value* lines = b.getInt32(weight.getDereferenceableBytes() / line);
  llvm::Value* share =
      b.CreateAdd(b.CreateUDiv(lines, special(llvm::Intrinsic::nvvm_read_ptx_sreg_nctaid_x)), b.getInt32(1));
  llvm::Value* first = b.CreateMul(share, special(llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x));
  llvm::Value* asks =
      b.CreateAnd(b.CreateIsNull(special(llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x)), b.CreateICmpULT(first, lines));
  b.SetInsertPoint(llvm::SplitBlockAndInsertIfThen(asks, before, /*Unreachable=*/false));
  llvm::Value* count = b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, share, b.CreateSub(lines, first));
  assemble_here(b, "cp.async.bulk.prefetch.L2.global [$0], $1;", "l,r",
                {b.CreatePtrAdd(&weight, b.CreateMul(first, b.getInt32(line))), b.CreateMul(count, b.getInt32(line))});
}

}  // namespace

void overlap_kernels(llvm::Module& device) {
  for (llvm::Function& kernel : device) {
    if (kernel.getCallingConv() != llvm::CallingConv::PTX_Kernel) continue;
    llvm::Instruction* first = &*kernel.getEntryBlock().getFirstNonPHIOrDbgOrAlloca();
    llvm::IRBuilder<> b(first);
    assemble_here(b, "griddepcontrol.launch_dependents;");
    for (llvm::Argument& argument : kernel.args()) {
      if (!argument.getType()->isPointerTy() || argument.hasByValAttr()) continue;
      if (argument.getDereferenceableBytes() > 0) prefetch(argument, first);
      // It would give loads that assume that nothing writes the memory while the kernel runs, and may pass the wait.
      argument.removeAttr(llvm::Attribute::ReadOnly);
    }
    b.SetInsertPoint(first);
    assemble_here(b, "griddepcontrol.wait;");
  }
}

}  // namespace axle::lower
