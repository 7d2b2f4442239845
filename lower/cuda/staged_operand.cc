#include "lower/cuda/staged_operand.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include "lower/cuda/cuda.h"
#include "lower/dialect/tile_builder.h"

namespace axle::lower {
namespace {

using lanes::Lanes;
using mlir::Value;

constexpr int piece_bytes = widest_access_bytes;
// This many pieces span all the banks of shared memory.
constexpr int bank_pieces = 8;

}  // namespace

StagedOperand::StagedOperand(const ThreadBlock& block, tile::MatrixOp source, int depth, int start, bool for_matrices)
    : block_(block),
      source_(source),
      depth_(depth),
      start_(start),
      element_bytes_(static_cast<int>(size_of(dtype()))),
      piece_length_(piece_bytes / element_bytes_),
      element_(register_type(source.getContext(), dtype() == DType::boolean ? DType::u8 : dtype())),
      runs_along_depth_(tile::known_integer(source.getStride()) != 1),
      is_swizzled_(for_matrices || runs_along_depth_),
      is_transposed_in_pairs_(for_matrices && !runs_along_depth_ && element_bytes_ == 1) {}

// Neighbouring threads read the same position of eight lines in a row. Permuting the pieces of each line puts those in
// different banks, with no padding.
Value StagedOperand::place(Value stage, Lanes line, Lanes position) const {
  const int permuted = is_swizzled_ ? std::min(line_length() / piece_length_, bank_pieces) : 1;
  const int alike_lines = bank_pieces / permuted;
  const Lanes swizzled = position ^ (line / alike_lines % permuted * piece_length_);
  return block_.bytes_after(block_.bytes_after(stage, (line * line_length() + swizzled) * element_bytes_), start_);
}

Value StagedOperand::address(Value stage, Lanes across, int further, Lanes depth) const {
  if (runs_along_depth_) {
    // The permutation repeats, so most of the distance can be a constant in the instruction.
    const int near = further % bank_pieces;
    return block_.bytes_after(place(stage, across + near, depth), (further - near) * depth_ * element_bytes_);
  }
  if (is_swizzled_) return place(stage, depth, across + further);
  return block_.bytes_after(place(stage, depth, across), further * element_bytes_);
}

StagedOperand::Piece StagedOperand::piece(Value stage, Value first, Lanes depth_count, Lanes round) const {
  const int line_pieces = line_length() / piece_length_;
  const int round_lines = block_.threads / line_pieces;
  const Lanes slot = block_.thread / line_pieces + round * round_lines;
  // Of each 16 lines, the first 8 are then those at depths 0, 1, 4, 5, 8, 9, 12 and 13.
  const Lanes line = is_transposed_in_pairs_ ? (slot & ~14) | (slot & 6) << 1 | (slot & 8) >> 2 : slot;
  const Lanes position = block_.thread % line_pieces * piece_length_;
  const Lanes width_count = to_integer(block_.lowered(source_.count), 32);
  const Lanes lines = runs_along_depth_ ? width_count : depth_count;
  const Lanes length = runs_along_depth_ ? depth_count : width_count;
  const Lanes offset = to_integer(line, 64) * block_.lowered(line_stride()) +
                       to_integer(position, 64) * block_.lowered(element_stride());
  return {place(stage, slot, position), block_.lowering.advance(first, element_, offset.value()),
          select(line < lines, clamp(length - position, 0, piece_length_), 0)};
}

// A copy of no bytes is still given an address that exists.
void StagedOperand::copy_whole(const Piece& piece, Value first) const {
  const Lanes from = select(piece.count > 0, piece.count.with(piece.from), piece.count.with(first));
  mlir::NVVM::CpAsyncOp::create(from.builder(), piece.to, from.value(), piece_bytes,
                                mlir::NVVM::LoadCacheModifierKind::CG, (piece.count * element_bytes_).value());
}

void StagedOperand::copy_by_element(const Piece& piece) const {
  TileLowering& lowering = block_.lowering;
  const auto elements = llvm::map_to_vector(llvm::seq(piece_length_), [&](int i) {
    const Value from = lowering.advance(piece.from, element_, (block_.lowered(element_stride()) * i).value());
    return lowering.load_if((piece.count > i).value(), element_, from);
  });
  const auto type = mlir::VectorType::get(piece_length_, element_);
  lowering.store_if({}, mlir::vector::FromElementsOp::create(piece.count.builder(), type, elements), piece.to,
                    piece_bytes);
}

void StagedOperand::fetch(Value stage, llvm::ArrayRef<Lanes> indices, Lanes count) const {
  const Lanes thread = block_.thread;
  const Lanes offset = block_.offset_of(source_.offset, indices, source_.depth_strides);
  const Value first = block_.lowering.advance(block_.lowering.scalar(source_.buffer), element_, offset.value());
  const Lanes address = thread.emit<mlir::LLVM::PtrToIntOp>(offset.element(), first);
  const Lanes is_aligned = (address | block_.lowered(line_stride()) * element_bytes_) % piece_bytes == 0;
  const Lanes is_wide = is_aligned & (block_.lowered(element_stride()) == 1);

  const int pieces = bytes() / piece_bytes;
  const int rounds = std::max(pieces / block_.threads, 1);
  block_.when(thread < pieces, [&] {
    block_.when(is_wide, [&] {
      for (const int round : llvm::seq(rounds)) copy_whole(piece(stage, first, count, thread.constant(round)), first);
    });
    block_.when(!is_wide, [&] {
      block_.repeat(thread.constant(rounds), 1,
                    [&](Lanes round) { copy_by_element(piece(stage, first, count, round)); });
    });
  });
}

}  // namespace axle::lower
