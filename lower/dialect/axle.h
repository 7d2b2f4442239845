// The axle dialect; axle_ops.td defines its ops.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <axle/primitives.h>
#include <axle/tensor_type.h>
#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

namespace axle {
llvm::hash_code hash_value(const Extent& extent);
llvm::hash_code hash_value(const TensorType& type);
}  // namespace axle

#include "lower/dialect/axle_dialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "lower/dialect/axle_types.h.inc"
#define GET_ATTRDEF_CLASSES
#include "lower/dialect/axle_attrs.h.inc"
namespace axle::ir {
class NextOp;
class YieldOp;
}  // namespace axle::ir
#define GET_OP_CLASSES
#include "lower/dialect/axle_ops.h.inc"

namespace axle::ir {

// It lives as long as the context.
inline const TensorType& type_of(mlir::Value value) { return mlir::cast<NamedType>(value.getType()).getValue(); }

std::vector<std::string_view> names_in(mlir::ArrayAttr axes);

// The axes of `a` whose names `b` lacks.
std::vector<Dim> dims_not_in(const TensorType& a, const TensorType& b);

// The dim of this name. If there is none, which a verifier then finds, an empty one.
Dim dim_named(const TensorType& type, std::string_view name);
std::vector<Dim> dims_named(const TensorType& type, mlir::ArrayAttr names);

// The dynamic extents of the module's state, in the order of AXLE_STATE_EXTENTS.
std::vector<Extent> state_extents(mlir::ModuleOp module);
// Those of the function's inputs, and those that the ranks of a sharded one find together.
std::vector<Extent> input_extents(FuncOp function);
// Both of those, in the order of AxleFrame.extents.
std::vector<Extent> dynamic_extents(FuncOp function);

// A map with this attribute is best stored where it stands, and not computed where it is used.
inline constexpr llvm::StringLiteral kept_attribute = "kept";
// A dot with this one is the copy that one reduction or dot has of its own, and is best computed inside that.
inline constexpr llvm::StringLiteral inner_attribute = "inner";
// An exp_dot with this one, or its fold, may round its terms to the narrow float that its values were widened from.
inline constexpr llvm::StringLiteral rounds_attribute = "rounds";

// Within a loop over strips of `width` positions.
inline Extent strip_start(const Extent& extent) { return Extent::dynamic("strip.start", extent.bound()); }
inline Extent strip_length(const Extent& extent, std::int64_t width) {
  return extent.is_static() && extent.is_multiple_of(width) ? Extent(width) : Extent::dynamic("strip.length", width);
}

// The position of the scan's step, as an extent that only its body may use.
Extent step_position(ScanOp scan);
// The scan whose step the value is the position of, or null.
ScanOp scan_of_position(mlir::Value value);

// A function with this attribute is one rank's share of the work. It holds the extent of the whole sharded axis.
inline constexpr llvm::StringLiteral sharded_attribute = "sharded";
inline Extent shard_part(const Extent& whole) { return Extent::dynamic("shard.part", whole.bound()); }
inline Extent shard_start(const Extent& whole) { return Extent::dynamic("shard.start", whole.bound()); }
// Whether it differs between ranks.
bool follows_shard_part(const Extent& extent);

// What no single op can verify: unique names, params that match their weights, and only the ops of a written model.
mlir::LogicalResult verify_model(mlir::ModuleOp module);

// As in `bigram.cc:12`.
std::string source_of(mlir::Location location);

// Reads what Extent::to_string writes. A bare `up_to(n)` takes `axis` as its origin.
mlir::ParseResult parse_extent(mlir::AsmParser& parser, llvm::StringRef axis, Extent& extent);

}  // namespace axle::ir
