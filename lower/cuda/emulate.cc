// The emulated target takes the very module that becomes PTX, and replaces only what a host lacks: special registers,
// barriers, shuffles, shared memory, asynchronous copies and matrix instructions. Each goes through the
// AxleEmulatedThread.
#include <cstddef>

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/ReplaceConstant.h>

#include "lower/codegen/llvm.h"
#include "lower/cuda/cuda.h"

namespace axle::lower {
namespace {

class ThreadRewriter {
 public:
  explicit ThreadRewriter(llvm::Function& function)
      : function_(function), b_(function.getContext()), thread_(function.getArg(1)) {}

  void use_shared_memory(llvm::GlobalVariable* variable) {
    variable->removeDeadConstantUsers();
    llvm::convertUsersOfConstantsToInstructions(variable);
    b_.SetInsertPointPastAllocas(&function_);
    variable->replaceAllUsesWith(field(variable->getType(), offsetof(AxleEmulatedThread, shared)));
    variable->eraseFromParent();
  }

  absl::Status rewrite() {
    for (llvm::Instruction* instruction : llvm::to_vector(llvm::make_pointer_range(llvm::instructions(function_)))) {
      b_.SetInsertPoint(instruction);
      if (llvm::Value* address = llvm::getLoadStorePointerOperand(instruction)) announce(instruction, address);
      if (auto* text = llvm::dyn_cast<llvm::CallInst>(instruction); text != nullptr && text->isInlineAsm()) {
        execute(*text);
        continue;
      }
      if (llvm::isa<llvm::FPTruncInst>(instruction) && instruction->getType()->getScalarType()->isBFloatTy()) {
        round_to_bf16(*instruction);
        continue;
      }
      auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(instruction);
      if (call == nullptr || !call->getCalledFunction()->isTargetIntrinsic()) continue;
      llvm::Value* replacement = replace(*call);
      if (replacement == nullptr) {
        return absl::InternalError("the emulator lacks " + call->getCalledFunction()->getName().str());
      }
      call->replaceAllUsesWith(replacement);
      call->eraseFromParent();
    }
    return absl::OkStatus();
  }

 private:
  llvm::Value* field(llvm::Type* type, std::size_t offset) {
    return b_.CreateLoad(type, b_.CreateConstGEP1_64(b_.getInt8Ty(), thread_, offset));
  }

  llvm::Value* special_register(std::size_t offset) {
    return b_.CreateTrunc(field(b_.getInt64Ty(), offset), b_.getInt32Ty());
  }

  llvm::Value* call_back(std::size_t offset, llvm::Type* result, llvm::SmallVector<llvm::Value*> arguments) {
    arguments.insert(arguments.begin(), thread_);
    const auto types = llvm::map_to_vector(arguments, [](llvm::Value* argument) { return argument->getType(); });
    return b_.CreateCall(llvm::FunctionType::get(result, types, /*isVarArg=*/false), field(b_.getPtrTy(), offset),
                         arguments);
  }

  // An access becomes instructions as wide as its alignment allows, and the runtime checks each.
  void announce(llvm::Instruction* access, llvm::Value* address) {
    if (address->getType()->getPointerAddressSpace() != global_memory) return;
    const std::uint64_t bytes = function_.getDataLayout().getTypeStoreSize(llvm::getLoadStoreType(access));
    const std::uint64_t width = std::min(bytes, llvm::getLoadStoreAlignment(access).value());
    for (std::uint64_t offset = 0; offset < bytes; offset += width) {
      call_back(offsetof(AxleEmulatedThread, access), b_.getVoidTy(),
                {b_.CreateConstGEP1_64(b_.getInt8Ty(), address, offset), b_.getInt64(width)});
    }
  }

  // A matrix instruction's registers are passed in memory, which all such calls share.
  llvm::Value* matrix_register(unsigned number) {
    constexpr unsigned most_registers = 10;
    if (registers_ == nullptr) {
      llvm::IRBuilder<> entry(&function_.getEntryBlock().front());
      registers_ = entry.CreateAlloca(llvm::ArrayType::get(b_.getInt32Ty(), most_registers));
    }
    return b_.CreateConstGEP1_64(b_.getInt32Ty(), registers_, number);
  }

  llvm::Value* matrix_results(llvm::IntrinsicInst& call, unsigned first) {
    llvm::Value* results = llvm::PoisonValue::get(call.getType());
    for (const unsigned i : llvm::seq(call.getType()->getStructNumElements())) {
      llvm::Value* result = b_.CreateLoad(call.getType()->getStructElementType(i), matrix_register(first + i));
      results = b_.CreateInsertValue(results, result, i);
    }
    return results;
  }

  llvm::Value* load_matrices(llvm::IntrinsicInst& call, bool is_transposed) {
    call_back(offsetof(AxleEmulatedThread, load_matrices), b_.getVoidTy(),
              {matrix_register(0), call.getArgOperand(0), b_.getInt64(is_transposed ? 1 : 0)});
    return matrix_results(call, 0);
  }

  llvm::Value* multiply_matrices(llvm::IntrinsicInst& call, AxleDType dtype) {
    for (const unsigned i : llvm::seq(call.arg_size())) b_.CreateStore(call.getArgOperand(i), matrix_register(i));
    call_back(offsetof(AxleEmulatedThread, multiply_matrices), b_.getVoidTy(),
              {matrix_register(0), b_.getInt64(dtype)});
    return matrix_results(call, call.arg_size() - call.getType()->getStructNumElements());
  }

  // Inline PTX has its operands in memory too. A result starts as the argument that is tied to it, if any.
  void execute(llvm::CallInst& call) {
    constexpr unsigned most_operands = 160;
    if (operands_ == nullptr) {
      llvm::IRBuilder<> entry(&function_.getEntryBlock().front());
      operands_ = entry.CreateAlloca(llvm::ArrayType::get(b_.getInt64Ty(), most_operands));
    }
    const auto operand = [&](std::size_t i) { return b_.CreateConstGEP1_64(b_.getInt64Ty(), operands_, i); };
    const auto& ptx = *llvm::cast<llvm::InlineAsm>(call.getCalledOperand());
    const llvm::InlineAsm::ConstraintInfoVector constraints = ptx.ParseConstraints();
    const bool is_struct = call.getType()->isStructTy();
    const unsigned results = is_struct ? call.getType()->getStructNumElements() : call.getType()->isVoidTy() ? 0 : 1;
    const bool is_tied = results > 0 && constraints[0].hasMatchingInput();
    const unsigned inputs = call.arg_size() - (is_tied ? results : 0);
    // wgmma ends at once here, so what waits for it only passes its registers on.
    const bool passes = is_tied && inputs == 0;
    if (!passes) {
      for (const unsigned i : llvm::seq(call.arg_size()))
        b_.CreateStore(call.getArgOperand(i), operand(i < inputs ? results + i : i - inputs));
      call_back(offsetof(AxleEmulatedThread, execute), b_.getVoidTy(),
                {b_.CreateGlobalString(ptx.getAsmString()), operands_});
    }
    llvm::Value* all = is_struct ? llvm::PoisonValue::get(call.getType()) : nullptr;
    for (const unsigned i : llvm::seq(results)) {
      llvm::Type* type = is_struct ? call.getType()->getStructElementType(i) : call.getType();
      llvm::Value* result = passes ? call.getArgOperand(i) : b_.CreateLoad(type, operand(i));
      all = is_struct ? b_.CreateInsertValue(all, result, i) : result;
    }
    if (results > 0) call.replaceAllUsesWith(all);
    call.eraseFromParent();
  }

  // As cvt.rn does it, for which the host would need a library.
  void round_to_bf16(llvm::Instruction& rounding) {
    llvm::Value* x = rounding.getOperand(0);
    llvm::Type* words = x->getType()->getWithNewType(b_.getInt32Ty());
    const auto number = [&](std::uint64_t value) { return llvm::ConstantInt::get(words, value); };
    llvm::Value* bits = b_.CreateBitCast(x, words);
    llvm::Value* half = b_.CreateAdd(b_.CreateAnd(b_.CreateLShr(bits, 16), 1), number(0x7fff));
    llvm::Value* rounded =
        b_.CreateSelect(b_.CreateFCmpUNO(x, x), number(0x7fff), b_.CreateLShr(b_.CreateAdd(bits, half), 16));
    llvm::Value* narrow = b_.CreateTrunc(rounded, words->getWithNewBitWidth(16));
    rounding.replaceAllUsesWith(b_.CreateBitCast(narrow, rounding.getType()));
    rounding.eraseFromParent();
  }

  llvm::Value* replace(llvm::IntrinsicInst& call) {
    switch (call.getIntrinsicID()) {
      case llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x:
        return special_register(offsetof(AxleEmulatedThread, thread));
      case llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x:
        return special_register(offsetof(AxleEmulatedThread, block));
      case llvm::Intrinsic::nvvm_read_ptx_sreg_nctaid_x:
        return special_register(offsetof(AxleEmulatedThread, block_count));
      case llvm::Intrinsic::nvvm_barrier_cta_sync_aligned_all:
        return call_back(offsetof(AxleEmulatedThread, barrier), b_.getVoidTy(), {});
      case llvm::Intrinsic::nvvm_shfl_sync_bfly_i32:
      case llvm::Intrinsic::nvvm_shfl_sync_bfly_f32: {
        llvm::Value* lane = b_.CreateAnd(special_register(offsetof(AxleEmulatedThread, thread)), warp_threads - 1);
        llvm::Value* bits = call_back(
            offsetof(AxleEmulatedThread, shuffle), b_.getInt32Ty(),
            {b_.CreateBitCast(call.getArgOperand(1), b_.getInt32Ty()), b_.CreateXor(lane, call.getArgOperand(2))});
        return b_.CreateBitCast(bits, call.getType());
      }
      case llvm::Intrinsic::nvvm_cp_async_cg_shared_global_16_s:
        return call_back(
            offsetof(AxleEmulatedThread, copy_async), b_.getVoidTy(),
            {call.getArgOperand(0), call.getArgOperand(1), b_.CreateZExt(call.getArgOperand(2), b_.getInt64Ty())});
      case llvm::Intrinsic::nvvm_cp_async_commit_group:
        return call_back(offsetof(AxleEmulatedThread, commit_copies), b_.getVoidTy(), {});
      case llvm::Intrinsic::nvvm_cp_async_wait_group:
        return call_back(offsetof(AxleEmulatedThread, wait_for_copies), b_.getVoidTy(),
                         {b_.CreateZExt(call.getArgOperand(0), b_.getInt64Ty())});
      case llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_b16:
        return load_matrices(call, /*is_transposed=*/false);
      case llvm::Intrinsic::nvvm_ldmatrix_sync_aligned_m8n8_x4_trans_b16:
        return load_matrices(call, /*is_transposed=*/true);
      case llvm::Intrinsic::nvvm_mma_m16n8k16_row_col_bf16:
        return multiply_matrices(call, AXLE_BF16);
      case llvm::Intrinsic::nvvm_mma_m16n8k16_row_col_f32_f32:
        return multiply_matrices(call, AXLE_F16);
      case llvm::Intrinsic::nvvm_mma_m16n8k32_row_col_s8:
        return multiply_matrices(call, AXLE_I8);
      case llvm::Intrinsic::nvvm_rcp_approx_ftz_f:
        return b_.CreateFDiv(llvm::ConstantFP::get(call.getType(), 1), call.getArgOperand(0));
      case llvm::Intrinsic::nvvm_ex2_approx_ftz:
      case llvm::Intrinsic::nvvm_ex2_approx:
        return b_.CreateUnaryIntrinsic(llvm::Intrinsic::exp2, call.getArgOperand(0));
      default:
        return nullptr;
    }
  }

  llvm::Function& function_;
  llvm::IRBuilder<> b_;
  llvm::Value* thread_;
  llvm::Value* registers_ = nullptr;
  llvm::Value* operands_ = nullptr;
};

}  // namespace

absl::Status emulate_kernels(llvm::Module& device, const std::vector<KernelCode>& kernels) {
  for (const KernelCode& kernel : kernels) {
    llvm::Function* function = device.getFunction(kernel.name);
    function->setCallingConv(llvm::CallingConv::C);
    ThreadRewriter rewriter(*pack_arguments(function, static_cast<std::int64_t>(function->arg_size()),
                                            llvm::PointerType::get(device.getContext(), 0)));
    if (llvm::GlobalVariable* shared = device.getNamedGlobal(shared_symbol(kernel.name)))
      rewriter.use_shared_memory(shared);
    if (absl::Status status = rewriter.rewrite(); !status.ok()) return status;
  }
  return absl::OkStatus();
}

}  // namespace axle::lower
