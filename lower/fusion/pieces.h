// A write, a concat or a pad is never computed where it is read. It is put together in memory, one nest for each piece.
#pragma once

#include <vector>

#include "lower/dialect/axle.h"

namespace axle::lower {

// An operand, which goes to `offset` plus `start` along the axis. Later pieces overwrite earlier ones. The
// two of a pad have no axis: the op says where they go.
struct Piece {
  mlir::Value value;
  llvm::StringRef axis = {};
  Extent offset = 0;
  mlir::Value start = {};
};

inline bool has_pieces(mlir::Operation* op) { return mlir::isa<ir::WriteOp, ir::ConcatOp, ir::PadOp>(op); }
std::vector<Piece> pieces_of(mlir::Operation* op);

// A nest cannot write a piece into a weight while it reads that weight elsewhere, so this stores such pieces first.
void stage_dependent_pieces(ir::FuncOp function);

}  // namespace axle::lower
