// Registration, printing, parsing and verifiers of the tile dialect.
#include "lower/dialect/tile.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/DialectImplementation.h>

namespace axle::tile {
namespace {

// As in `[%row * 256, %column * 1]`.
mlir::ParseResult parseIndex(mlir::OpAsmParser& parser,
                             llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand>& indices,
                             mlir::ArrayAttr& strides) {
  llvm::SmallVector<mlir::Attribute> parsed;
  const auto result = parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Square, [&]() -> mlir::ParseResult {
    Extent stride;
    if (parser.parseOperand(indices.emplace_back()) || parser.parseStar() || ir::parse_extent(parser, "", stride)) {
      return mlir::failure();
    }
    parsed.push_back(ir::ExtentAttr::get(parser.getContext(), stride));
    return mlir::success();
  });
  strides = parser.getBuilder().getArrayAttr(parsed);
  return result;
}

void printIndex(mlir::OpAsmPrinter& printer, mlir::Operation* /*op*/, mlir::OperandRange indices,
                mlir::ArrayAttr strides) {
  printer << "[";
  llvm::interleaveComma(llvm::zip(indices, strides), printer, [&](auto term) {
    printer << std::get<0>(term) << " * " << extent_in(std::get<1>(term)).to_string();
  });
  printer << "]";
}

bool has_dims_of(mlir::Value whole, mlir::Value part) {
  return llvm::all_of(dims_of(part), [&](const TileDim& dim) { return llvm::is_contained(dims_of(whole), dim); });
}

}  // namespace
}  // namespace axle::tile

#include "lower/dialect/tile_dialect.cc.inc"
#define GET_TYPEDEF_CLASSES
#include "lower/dialect/tile_types.cc.inc"
#define GET_OP_CLASSES
#include "lower/dialect/tile_ops.cc.inc"

namespace axle::tile {

void TileDialect::initialize() {
  addTypes<BufferType, TileType>();
  addOperations<
#define GET_OP_LIST
#include "lower/dialect/tile_ops.cc.inc"  // NOLINT(readability-duplicate-include)
      >();
}

mlir::Type TileType::parse(mlir::AsmParser& parser) {
  mlir::Type element;
  if (parser.parseLess() || parser.parseType(element)) return {};
  Dims dims;
  while (succeeded(parser.parseOptionalComma())) {
    llvm::StringRef name;
    TileDim& dim = dims.emplace_back();
    if (parser.parseKeyword(&name) || parser.parseEqual() || parser.parseInteger(dim.size)) return {};
    dim.name = parser.getBuilder().getStringAttr(name);
    if (succeeded(parser.parseOptionalKeyword("lanes"))) {
      dim.kind = TileDim::Kind::lanes;
    } else if (succeeded(parser.parseOptionalKeyword("threads"))) {
      dim.kind = TileDim::Kind::threads;
      if (parser.parseKeyword("by") || parser.parseInteger(dim.stride)) return {};
    }
  }
  return parser.parseGreater() ? mlir::Type() : get(parser.getContext(), element, dims);
}

void TileType::print(mlir::AsmPrinter& printer) const {
  printer << "<" << getElement();
  for (const TileDim& dim : getDims()) {
    printer << ", " << dim.name.getValue() << " = " << dim.size;
    if (dim.kind == TileDim::Kind::lanes) printer << " lanes";
    if (dim.kind == TileDim::Kind::threads) printer << " threads by " << dim.stride;
  }
  printer << ">";
}

mlir::LogicalResult MapOp::verify() {
  if (getInputs().size() != info_of(getKind()).operands) return emitOpError("has the wrong number of operands");
  if (!llvm::all_of(getInputs(), [&](mlir::Value input) { return has_dims_of(*this, input); })) {
    return emitOpError("drops a dim of an operand");
  }
  if (llvm::count_if(dims_of(*this), [](const TileDim& dim) { return dim.kind == TileDim::Kind::lanes; }) > 1) {
    return emitOpError("has two dims in lanes");
  }
  const auto numbers = getInputs().drop_front(getKind() == ScalarOp::where ? 1 : 0);
  if (!llvm::all_of(numbers, [&](mlir::Value input) { return dtype_of(input) == dtype_of(numbers.front()); })) {
    return emitOpError("mixes element types");
  }
  return mlir::success();
}

int BlockDotOp::rows() { return static_cast<int>(getLeft().getDefiningOp<MatrixOp>().getWidth()); }
int BlockDotOp::columns() { return static_cast<int>(getRight().getDefiningOp<MatrixOp>().getWidth()); }

mlir::LogicalResult SpreadOp::verify() {
  return has_dims_of(*this, getInput()) ? mlir::success() : emitOpError("drops a dim");
}

mlir::LogicalResult ReduceOp::verify() {
  return has_dims_of(getInput(), *this) ? mlir::success() : emitOpError("adds a dim");
}

mlir::Type scalar_type(mlir::MLIRContext* context, DType dtype) {
  mlir::Builder builder(context);
  switch (dtype) {
    case DType::f64:
      return builder.getF64Type();
    case DType::f32:
      return builder.getF32Type();
    case DType::f16:
      return builder.getF16Type();
    case DType::bf16:
      return builder.getBF16Type();
    case DType::u8:
      return builder.getIntegerType(8, /*isSigned=*/false);
    case DType::boolean:
      return builder.getI1Type();
    default:
      return builder.getIntegerType(8 * size_of(dtype));
  }
}

mlir::Type value_type(mlir::MLIRContext* context, DType dtype, Dims dims) {
  if (dims.empty()) return scalar_type(context, dtype);
  llvm::sort(dims, [](const TileDim& a, const TileDim& b) { return a.name.compare(b.name) < 0; });
  dims.erase(llvm::unique(dims), dims.end());
  return TileType::get(context, scalar_type(context, dtype), dims);
}

DType dtype_of(mlir::Type type) {
  if (const auto tile = mlir::dyn_cast<TileType>(type)) type = tile.getElement();
  if (const auto buffer = mlir::dyn_cast<BufferType>(type)) type = buffer.getElement();
  if (mlir::isa<mlir::FloatType>(type)) {
    return type.isF32() ? DType::f32 : type.isF64() ? DType::f64 : type.isF16() ? DType::f16 : DType::bf16;
  }
  if (type.isInteger(8)) return type.isUnsignedInteger() ? DType::u8 : DType::i8;
  return type.isInteger(64) ? DType::i64 : type.isInteger(32) ? DType::i32 : DType::boolean;
}

llvm::ArrayRef<TileDim> dims_of(mlir::Value value) {
  const auto tile = mlir::dyn_cast<TileType>(value.getType());
  return tile ? tile.getDims() : llvm::ArrayRef<TileDim>();
}

}  // namespace axle::tile
