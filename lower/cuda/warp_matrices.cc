#include "lower/cuda/warp_matrices.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

namespace axle::lower {
namespace {

namespace LLVM = mlir::LLVM;
namespace NVVM = mlir::NVVM;
using mlir::Value;
using tile::TileDim;

mlir::Type four_of(mlir::Type type) {
  return LLVM::LLVMStructType::getLiteral(type.getContext(), llvm::SmallVector<mlir::Type>(4, type));
}

Registers members_of(mlir::ImplicitLocOpBuilder& b, Value four) {
  return llvm::map_to_vector<4>(llvm::seq<std::int64_t>(4),
                                [&](std::int64_t i) -> Value { return LLVM::ExtractValueOp::create(b, four, i); });
}

}  // namespace

Registers load_square(const ThreadBlock& block, Value line, bool is_transposed) {
  mlir::ImplicitLocOpBuilder& b = block.thread.builder();
  return members_of(
      b, NVVM::LdMatrixOp::create(
             b, four_of(b.getI32Type()), line, 4, is_transposed ? NVVM::MMALayout::col : NVVM::MMALayout::row,
             NVVM::LdStMatrixShapeAttr::get(b.getContext(), matrix_side, matrix_side), NVVM::LdStMatrixEltType::B16));
}

Registers multiply_square(const ThreadBlock& block, DType operands, llvm::ArrayRef<Value> left,
                          llvm::ArrayRef<Value> right, llvm::ArrayRef<Value> sums) {
  mlir::ImplicitLocOpBuilder& b = block.thread.builder();
  const bool has_bytes = operands == DType::i8;
  const NVVM::MMATypes floats = operands == DType::f16 ? NVVM::MMATypes::f16 : NVVM::MMATypes::bf16;
  const NVVM::MMATypes type = has_bytes ? NVVM::MMATypes::s8 : floats;
  const auto typed = [&](llvm::ArrayRef<Value> words) {
    return llvm::map_to_vector(words, [&](Value word) -> Value {
      if (operands != DType::f16) return word;
      return LLVM::BitcastOp::create(b, mlir::VectorType::get(2, b.getF16Type()), word);
    });
  };
  const auto x = typed(left);
  const auto y = typed(right);
  return members_of(
      b, NVVM::MmaOp::create(b, four_of(sums[0].getType()), x, y, sums,
                             llvm::ArrayRef<std::int64_t>{fragment_side, matrix_side,
                                                          (has_bytes ? 2 : 1) * std::int64_t{fragment_side}},
                             std::nullopt, has_bytes ? std::optional(NVVM::MMAIntOverflow::wrapped) : std::nullopt,
                             std::array{type, type}, std::array{NVVM::MMALayout::row, NVVM::MMALayout::col}));
}

// The dims of an axis differ only in their last letter, and the columns are the axis that has lanes.
Fragments::Fragments(const ThreadBlock& block, Value tile)
    : block_(block), dtype_(tile::dtype_of(tile)), registers_(block.lowering.registers_of(tile)) {
  const llvm::ArrayRef<TileDim> dims = tile::dims_of(tile);
  const llvm::StringRef columns =
      std::ranges::find(dims, TileDim::Kind::lanes, &TileDim::kind)->name.strref().drop_back();
  for (const TileDim& dim : dims) {
    if (dim.kind != TileDim::Kind::unrolled) continue;
    is_row_major_ = dim.name.strref().drop_back() == columns;
    (is_row_major_ ? pairs_ : rows_) = static_cast<int>(dim.size);
  }
}

Registers Fragments::operand(int band, int column, DType dtype) const {
  mlir::ImplicitLocOpBuilder& b = block_.thread.builder();
  return llvm::map_to_vector<4>(llvm::seq(4), [&](int i) -> Value {
    const Value pair = registers_[number(2 * band + i % 2, column / matrix_side + i / 2)];
    return LLVM::BitcastOp::create(b, b.getI32Type(), block_.lowering.apply({ScalarOp::cast, dtype_, dtype}, pair));
  });
}

Registers Fragments::sums(int band) const {
  return llvm::map_to_vector<4>(llvm::seq(4 * pairs_), [&](int i) -> Value {
    return mlir::vector::ExtractOp::create(block_.thread.builder(), registers_[number(2 * band + i / 2 % 2, i / 4)],
                                           i % 2);
  });
}

void Fragments::set_sums(int band, llvm::ArrayRef<Value> sums) {
  for (int i = 0; i < 4 * pairs_; i += 2) {
    Value& pair = registers_[number(2 * band + i / 2 % 2, i / 4)];
    pair = mlir::vector::FromElementsOp::create(block_.thread.builder(), pair.getType(), sums.slice(i, 2));
  }
}

}  // namespace axle::lower
