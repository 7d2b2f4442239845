// The result type of each primitive: its constexpr rule applied to run-time names, and then the extents compared.
// Tracing and the dialect's verifier both call these.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include <axle/error_kind.h>
#include <axle/primitives.h>
#include <axle/signature.h>
#include <axle/tensor_type.h>

namespace axle {

struct TypeError {
  ErrorKind kind;
  // What is wrong, with the operands' axes, and a fix. It names neither the kind, the op nor the source line.
  std::string message;
};

using Inferred = std::variant<TensorType, TypeError>;

// The type itself if it is legal: distinct axis names that are C identifiers, and all within the limits.
Inferred infer_leaf(const TensorType& type);
// For every op but cast.
Inferred infer_map(ScalarOp op, std::span<const TensorType> operands);
Inferred infer_cast(const TensorType& x, DType to);
// Reduces exactly `axes`, which may be none.
Inferred infer_reduce(Reduction reduction, const TensorType& x, std::span<const std::string_view> axes);
Inferred infer_dot(const TensorType& a, const TensorType& b, std::span<const std::string_view> axes, DType to);
Inferred infer_gather(const TensorType& table, const TensorType& ids, std::string_view axis);
Inferred infer_scatter(bool adds, const TensorType& base, const TensorType& ids, const TensorType& updates,
                       std::string_view axis);
Inferred infer_cumsum(const TensorType& x, std::string_view axis);
// Of the indices.
Inferred infer_top_k(const TensorType& x, std::string_view axis, const Dim& best);
// The type of a gather that drops the axis.
Inferred infer_at(const TensorType& x, std::string_view axis, const TensorType& index);
// `part` is the axis with the length that it keeps.
Inferred infer_slice(const TensorType& x, const Dim& part, const TensorType& start);
Inferred infer_split(const TensorType& x, std::string_view axis, std::span<const Dim> parts);
Inferred infer_merge(const TensorType& x, std::string_view axis, std::span<const std::string_view> parts);
Inferred infer_rename(const TensorType& x, std::string_view from, std::string_view to);
Inferred infer_order(const TensorType& x, std::span<const std::string_view> axes);
Inferred infer_broadcast(const TensorType& x, std::span<const Dim> dims);
Inferred infer_write(const TensorType& x, const TensorType& part, std::string_view axis, const TensorType& start);
Inferred infer_concat(std::string_view axis, std::span<const TensorType> parts);
Inferred infer_window(const TensorType& x, std::string_view axis, const Dim& tap, const Slide& slide);
// Of a scan: what its body sees of a sequence, a carry after a step that gave `next`, and the ys of all steps.
Inferred infer_scan_step(const TensorType& xs, const Dim& along);
Inferred infer_scan_carry(const TensorType& carry, const TensorType& next);
Inferred infer_scan_stack(const TensorType& y, const Dim& along);
Inferred infer_grad(const TensorType& loss, const TensorType& x);
// The type that a param or state has after it is updated. Along its dynamic axes the value may have any extent.
Inferred infer_update(const TensorType& x, const TensorType& value);

// How many whole windows fit along an axis.
Extent window_count(const Extent& length, std::int64_t taps, const Slide& slide);

// It views the type's names.
rules::Signature signature_of(const TensorType& type);
// The type for the verdict of a rule whose result takes each extent from the operands' axes of that name, which must
// all agree.
Inferred infer_by_name(const rules::Verdict& verdict, std::span<const TensorType> operands);

// Why a name is past the limit on its length, if it is. `role` is what it names, as in "param".
std::optional<TypeError> check_name_length(std::string_view role, std::string_view name);
// Why a model, function, argument or axis may not have this name, if it may not.
std::optional<TypeError> check_identifier(std::string_view role, std::string_view name);
// Whether a model, function, argument or axis may have this name.
bool is_identifier(std::string_view name);

}  // namespace axle
