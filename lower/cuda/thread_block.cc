#include "lower/cuda/thread_block.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

namespace axle::lower {
namespace {

namespace LLVM = mlir::LLVM;
namespace scf = mlir::scf;
using lanes::Lanes;
using mlir::Value;

std::string constraint_of(mlir::Type type) { return type.isF32() ? "f" : type.isInteger(32) ? "r" : "l"; }

}  // namespace

Value ThreadBlock::bytes_after(Value pointer, lanes::Operand bytes) const {
  return lowering.advance(pointer, thread.builder().getI8Type(), bytes.value_like(thread));
}

Lanes ThreadBlock::offset_of(Value first, llvm::ArrayRef<Lanes> indices, mlir::ValueRange strides) const {
  Lanes offset = lowered(first);
  for (const auto [index, stride] : llvm::zip_equal(indices, strides)) offset = offset + index * lowered(stride);
  return offset;
}

Registers ThreadBlock::repeat(Lanes end, int step, const Registers& carries, Body body) const {
  mlir::ImplicitLocOpBuilder& b = thread.builder();
  const Value begin = end.constant(0).value();
  auto loop = scf::ForOp::create(b, begin, end.value(), end.constant(step).value(), carries,
                                 [](mlir::OpBuilder&, mlir::Location, Value, mlir::ValueRange) {});
  const mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(b, body(end.with(loop.getInductionVar()), Registers(loop.getRegionIterArgs())));
  return loop.getResults();
}

Registers ThreadBlock::when(Lanes condition, const Registers& otherwise, llvm::function_ref<Registers()> body) const {
  mlir::ImplicitLocOpBuilder& b = thread.builder();
  auto choice = scf::IfOp::create(b, mlir::ValueRange(otherwise).getTypes(), condition.value(), true);
  const mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(choice.thenBlock());
  scf::YieldOp::create(b, body());
  b.setInsertionPointToStart(choice.elseBlock());
  scf::YieldOp::create(b, otherwise);
  return choice.getResults();
}

void ThreadBlock::when(Lanes condition, llvm::function_ref<void()> body) const {
  mlir::ImplicitLocOpBuilder& b = thread.builder();
  auto choice = scf::IfOp::create(b, condition.value(), /*withElseRegion=*/false);
  const mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(choice.thenBlock());
  body();
}

void ThreadBlock::repeat(Lanes end, int step, llvm::function_ref<void(Lanes)> body) const {
  repeat(end, step, {}, [&](Lanes position, const Registers&) {
    body(position);
    return Registers();
  });
}

void ThreadBlock::either(Lanes condition, llvm::function_ref<void()> yes, llvm::function_ref<void()> no) const {
  mlir::ImplicitLocOpBuilder& b = thread.builder();
  auto choice = scf::IfOp::create(b, condition.value(), /*withElseRegion=*/true);
  const mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(choice.thenBlock());
  yes();
  b.setInsertionPointToStart(choice.elseBlock());
  no();
}

Registers ThreadBlock::ptx(const std::string& text, mlir::ValueRange inputs, mlir::TypeRange results,
                           mlir::ValueRange before) const {
  mlir::ImplicitLocOpBuilder& b = thread.builder();
  llvm::SmallVector<std::string> constraints;
  for (const mlir::Type type : results) constraints.push_back("=" + constraint_of(type));
  for (const Value input : inputs) constraints.push_back(constraint_of(input.getType()));
  for (const std::size_t i : llvm::seq(before.size())) constraints.push_back(std::to_string(i));
  constraints.emplace_back("~{memory}");
  Registers operands(inputs);
  llvm::append_range(operands, before);
  llvm::SmallVector<mlir::Type> types(results);
  if (types.size() > 1) types = {LLVM::LLVMStructType::getLiteral(b.getContext(), types)};
  auto op = LLVM::InlineAsmOp::create(b, types, operands, text, llvm::join(constraints, ","), /*has_side_effects=*/true,
                                      /*is_align_stack=*/false, LLVM::TailCallKind::None, nullptr, nullptr);
  if (results.size() <= 1) return op->getResults();
  return llvm::map_to_vector<4>(llvm::seq(static_cast<std::int64_t>(results.size())), [&](std::int64_t i) -> Value {
    return LLVM::ExtractValueOp::create(b, op.getRes(), i);
  });
}

DepthSteps::DepthSteps(const ThreadBlock& block, mlir::ValueRange depths, int slice) : slice_(slice) {
  for (const Value extent : depths) extents_.push_back(block.lowered(extent));
  extents_.back() = (extents_.back() + (slice - 1)) / slice;
}

Lanes DepthSteps::count() const {
  Lanes steps = extents_.front();
  for (const Lanes& extent : llvm::drop_begin(extents_)) steps = steps * extent;
  return steps;
}

llvm::SmallVector<Lanes> DepthSteps::first_point(Lanes step) const {
  llvm::SmallVector<Lanes> indices(extents_.size(), step);
  for (std::size_t i = extents_.size() - 1; i > 0; --i) {
    indices[i - 1] = indices[i] / extents_[i];
    indices[i] = indices[i] - indices[i - 1] * extents_[i];
  }
  indices.back() = indices.back() * slice_;
  return indices;
}

}  // namespace axle::lower
