// The rule of each op for axis names and element types. `Tensor` evaluates it while C++ compiles; <axle/infer.h>
// evaluates it for tracing and for the verifier.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include <axle/primitives.h>
#include <axle/signature.h>

namespace axle::rules {

// The conditions that rules are made of. Each is empty when it holds.
namespace require {

using Failure = std::optional<Violation>;

constexpr Failure distinct(const Names& axes) {
  Names seen;
  for (const std::string_view axis : axes) {
    if (seen.contains(axis)) {
      return Violation{
          ErrorKind::DuplicateAxis, {"axis '", axis, "' would appear twice"}, "name it once, or rename one of them"};
    }
    seen.push_back(axis);
  }
  return {};
}

constexpr Failure present(const Names& axes, const Signature& x) {
  const Names missing = axes.without(x.axes);
  if (missing.empty()) return distinct(axes);
  return Violation{ErrorKind::AxisNotFound, {"there is no axis '", missing[0], "'"}, "name an axis that it has"};
}

constexpr Failure some(const Names& parts) {
  if (!parts.empty()) return {};
  return Violation{ErrorKind::InvalidArgument, {"the axis has no parts"}, "name them after it, outermost first"};
}

constexpr Failure subset(const Names& axes, const Names& of, std::string_view owner, std::string_view fix) {
  const Names missing = axes.without(of);
  if (missing.empty()) return {};
  return Violation{ErrorKind::ShapeMismatch, {"axis '", missing[0], "' is missing from ", owner}, fix};
}

constexpr Failure dtype(bool holds, std::string_view needed, DType found) {
  if (holds) return {};
  return Violation{ErrorKind::DTypeMismatch, {"expected ", needed, ", found ", name_of(found)}, "convert it with cast"};
}

constexpr Failure same_dtype(DType a, DType b) {
  if (a == b) return {};
  return Violation{ErrorKind::DTypeMismatch,
                   {"element types ", name_of(a), " and ", name_of(b), " differ"},
                   "convert one with cast"};
}

constexpr Failure within(Domain domain, DType found) {
  if (domain == Domain::number) return dtype(found != DType::boolean, "integers or floats", found);
  if (domain == Domain::floating) return dtype(is_float(found), "floats", found);
  if (domain == Domain::boolean) return dtype(found == DType::boolean, "bool", found);
  if (domain == Domain::bits) return dtype(found == DType::i64, "i64", found);
  return {};
}

// Whether a number of this kind can take the type, whatever its value.
constexpr Failure adoptable(DType number, DType tensor) {
  if (!is_float(number) || is_float(tensor)) return {};
  return Violation{ErrorKind::DTypeMismatch,
                   {"a floating number cannot become ", name_of(tensor)},
                   "write an integer, or use a float tensor"};
}

}  // namespace require

// A tensor with these axes. Every rule that adds or renames an axis ends here.
constexpr Verdict leaf(DType dtype, const Names& axes) {
  if (const auto failure = require::distinct(axes)) return *failure;
  static_assert(limits::rank == 16);
  if (axes.size() > limits::rank) {
    return Violation{ErrorKind::LimitExceeded, {"the rank is past the limit of 16"}, "use fewer axes"};
  }
  return Signature{dtype, axes};
}

constexpr Verdict random(DType dtype, const Names& axes) {
  if (const auto failure = require::within(Domain::floating, dtype)) return *failure;
  return leaf(dtype, axes);
}

constexpr bool is_condition(ScalarOp op, std::size_t operand) { return op == ScalarOp::where && operand == 0; }

// The element type that an operand of a map must have, or takes if it is a number.
constexpr DType operand_dtype(ScalarOp op, std::span<const Signature> operands, std::size_t operand) {
  if (is_condition(op, operand)) return DType::boolean;
  // DType lists floats before integers, and wide types before narrow ones.
  DType widest = DType::boolean;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (is_condition(op, i)) continue;
    if (!operands[i].is_number) return operands[i].dtype;
    if (operands[i].dtype < widest) widest = operands[i].dtype;
  }
  return widest;
}

constexpr Verdict map(ScalarOp op, std::span<const Signature> operands) {
  if (operands.size() != info_of(op).operands) {
    return Violation{
        ErrorKind::InvalidArgument, {"the number of operands is wrong for ", name_of(op)}, "pass as many as it takes"};
  }
  const Signature* largest = operands.data();
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Signature& x = operands[i];
    const DType needed = operand_dtype(op, operands, i);
    const auto failure = x.is_number           ? require::adoptable(x.dtype, needed)
                         : is_condition(op, i) ? require::dtype(x.dtype == needed, "a bool condition", x.dtype)
                                               : require::same_dtype(needed, x.dtype);
    if (failure) return *failure;
    if (x.axes.size() > largest->axes.size()) largest = &x;
  }
  const DType dtype = operand_dtype(op, operands, operands.size() - 1);
  if (const auto failure = require::within(info_of(op).domain, dtype)) return *failure;
  for (const Signature& x : operands) {
    const Names missing = x.axes.without(largest->axes);
    if (missing.empty()) continue;
    return Violation{ErrorKind::ShapeMismatch,
                     {"no operand has both axis '", largest->axes.without(x.axes)[0], "' and axis '", missing[0], "'"},
                     "give one operand all the axes with broadcast"};
  }
  return Signature{info_of(op).gives_bool ? DType::boolean : dtype, largest->axes};
}

constexpr Verdict cast(const Signature& x, DType to) { return Signature{to, x.axes}; }

// Reduces exactly `axes`.
constexpr Verdict reduce(Reduction reduction, const Signature& x, const Names& axes) {
  if (const auto failure = require::present(axes, x)) return *failure;
  if (const auto failure = require::within(reduction == Reduction::sum ? Domain::number : Domain::any, x.dtype)) {
    return *failure;
  }
  if (gives_position(reduction) && axes.size() != 1) {
    return Violation{ErrorKind::InvalidArgument, {"a position is along exactly one axis"}, "name one axis"};
  }
  return Signature{gives_position(reduction) ? DType::i32 : x.dtype, x.axes.without(axes)};
}

// A trace program that names no axis of a reduction means all of them.
constexpr Names named_or_all(const Signature& x, const Names& axes) { return axes.empty() ? x.axes : axes; }

constexpr Verdict reduce_named_or_all(Reduction reduction, const Signature& x, const Names& axes) {
  return reduce(reduction, x, named_or_all(x, axes));
}

// mean, variance and logsumexp.
constexpr Verdict statistic(const Signature& x, const Names& axes) {
  if (const auto failure = require::within(Domain::floating, x.dtype)) return *failure;
  return reduce_named_or_all(Reduction::sum, x, axes);
}

// Sums exactly `axes`, which may be none.
constexpr Verdict dot_as(const Signature& a, const Signature& b, const Names& axes, DType to) {
  if (const auto failure = require::same_dtype(a.dtype, b.dtype)) return *failure;
  if (const auto failure = require::within(Domain::number, a.dtype)) return *failure;
  if (to != a.dtype && (is_float(to) != is_float(a.dtype) || size_of(to) <= size_of(a.dtype))) {
    return Violation{ErrorKind::DTypeMismatch,
                     {"products of ", name_of(a.dtype), " cannot be summed as ", name_of(to)},
                     "name a wider type of the same kind, or cast the result"};
  }
  for (const Signature& x : {a, b}) {
    const Names missing = axes.without(x.axes);
    if (missing.empty()) continue;
    return Violation{
        ErrorKind::AxisNotFound, {"an operand has no axis '", missing[0], "'"}, "name only axes that both have"};
  }
  if (const auto failure = require::distinct(axes)) return *failure;
  Names kept = a.axes.without(axes);
  for (const std::string_view name : b.axes.without(a.axes)) kept.push_back(name);
  return leaf(to, kept);
}

constexpr Verdict dot(const Signature& a, const Signature& b, const Names& axes) { return dot_as(a, b, axes, a.dtype); }

constexpr Verdict gather(const Signature& table, const Signature& ids, std::string_view axis) {
  if (const auto failure = require::present({axis}, table)) return *failure;
  const bool is_index = ids.dtype == DType::i32 || ids.dtype == DType::i64;
  if (const auto failure = require::dtype(is_index, "i32 or i64 ids", ids.dtype)) return *failure;
  return leaf(table.dtype, table.axes.replacing(axis, ids.axes.without(table.axes.without({axis}))));
}

constexpr Verdict at(const Signature& x, std::string_view axis, const Signature& index) {
  if (!index.axes.contains(axis)) return gather(x, index, axis);
  return Violation{ErrorKind::DuplicateAxis,
                   {"the position along axis '", axis, "' has that axis itself"},
                   "rename it, or use gather"};
}

constexpr Verdict slice(const Signature& x, std::string_view axis, const Signature& start) {
  if (const Verdict verdict = at(x, axis, start); verdict.violation) return verdict;
  Signature ids = start;
  ids.axes.push_back(axis);
  return gather(x, ids, axis);
}

constexpr Verdict split(const Signature& x, std::string_view axis, const Names& parts) {
  if (const auto failure = require::present({axis}, x)) return *failure;
  if (const auto failure = require::some(parts)) return *failure;
  return leaf(x.dtype, x.axes.replacing(axis, parts));
}

constexpr Verdict merge(const Signature& x, std::string_view axis, const Names& parts) {
  if (const auto failure = require::present(parts, x)) return *failure;
  if (const auto failure = require::some(parts)) return *failure;
  const std::string_view earliest = x.axes.without(x.axes.without(parts))[0];
  return leaf(x.dtype, x.axes.without(parts.without({earliest})).replacing(earliest, {axis}));
}

constexpr Verdict rename(const Signature& x, std::string_view from, std::string_view to) {
  if (const auto failure = require::present({from}, x)) return *failure;
  return leaf(x.dtype, x.axes.replacing(from, {to}));
}

constexpr Verdict scatter(const Signature& base, const Signature& ids, const Signature& updates,
                          std::string_view axis) {
  constexpr std::string_view fix = "give the updates the axes of gather(base, ids, axis)";
  const Verdict picked = gather(base, ids, axis);
  if (picked.violation) return picked;
  const Names& axes = picked.result.axes;
  if (const auto failure = require::same_dtype(base.dtype, updates.dtype)) return *failure;
  if (const auto failure = require::subset(axes, updates.axes, "the updates", fix)) return *failure;
  if (const auto failure = require::subset(updates.axes, axes, "what the ids pick", fix)) return *failure;
  return base;
}

constexpr Verdict scatter_add(const Signature& base, const Signature& ids, const Signature& updates,
                              std::string_view axis) {
  if (const auto failure = require::within(Domain::number, base.dtype)) return *failure;
  return scatter(base, ids, updates, axis);
}

constexpr Verdict cumsum(const Signature& x, std::string_view axis) {
  const Verdict total = reduce(Reduction::sum, x, {axis});
  return total.violation ? total : x;
}

// Of the indices; the values are gathered by them.
constexpr Verdict top_k(const Signature& x, std::string_view axis, std::string_view best) {
  return rename({DType::i32, x.axes}, axis, best);
}

constexpr Verdict order(const Signature& x, const Names& axes) {
  if (const auto failure = require::present(axes, x)) return *failure;
  if (const auto failure = require::subset(x.axes, axes, "the order", "name every axis once")) return *failure;
  return Signature{x.dtype, axes};
}

constexpr Verdict broadcast(const Signature& x, const Names& added) {
  Names axes = x.axes;
  for (const std::string_view name : added) axes.push_back(name);
  return leaf(x.dtype, axes);
}

constexpr Verdict window(const Signature& x, std::string_view axis, std::string_view tap) {
  if (const auto failure = require::present({axis}, x)) return *failure;
  return broadcast(x, {tap});
}

// Whether two tensors have one element type and the same axes, in any order.
constexpr Verdict alike(const Signature& x, const Signature& other) {
  constexpr std::string_view fix = "give both the same axes, in any order";
  if (const auto failure = require::same_dtype(x.dtype, other.dtype)) return *failure;
  if (const auto failure = require::subset(x.axes, other.axes, "one of them", fix)) return *failure;
  if (const auto failure = require::subset(other.axes, x.axes, "one of them", fix)) return *failure;
  return x;
}

// A part that lacks the axis is one element long.
constexpr Verdict write(const Signature& x, const Signature& part, std::string_view axis, const Signature& start) {
  if (const auto failure = require::present({axis}, x)) return *failure;
  const bool is_index = start.dtype == DType::i32 || (start.is_number && start.dtype == DType::i64);
  if (const auto failure = require::dtype(is_index, "an integer or i32 start", start.dtype)) return *failure;
  if (const auto failure = require::subset(start.axes, x.axes.without({axis}), "the axes that are not written along",
                                           "give the start only batch axes")) {
    return *failure;
  }
  Signature whole = part;
  if (!part.axes.contains(axis)) whole.axes.push_back(axis);
  return alike(x, whole);
}

constexpr Verdict concat(std::string_view axis, std::span<const Signature> parts) {
  if (parts.empty()) return Violation{ErrorKind::InvalidArgument, {"there is nothing to join"}, "pass a tensor"};
  for (const Signature& part : parts) {
    if (const auto failure = require::present({axis}, part)) return *failure;
    if (const Verdict verdict = alike(parts[0], part); verdict.violation) return verdict;
  }
  return parts[0];
}

// What the body of a scan sees of a sequence.
constexpr Verdict scan_step(const Signature& xs, std::string_view axis) {
  if (const auto failure = require::present({axis}, xs)) return *failure;
  return Signature{xs.dtype, xs.axes.without({axis})};
}

// What the caller of a scan gets of the body's y.
constexpr Verdict scan_stack(const Signature& y, std::string_view axis) { return broadcast({y.dtype, {axis}}, y.axes); }

constexpr Verdict grad(const Signature& loss, const Signature& x) {
  for (const DType dtype : {loss.dtype, x.dtype}) {
    if (const auto failure = require::within(Domain::floating, dtype)) return *failure;
  }
  if (loss.axes.empty()) return x;
  return Violation{
      ErrorKind::ShapeMismatch, {"the loss has axis '", loss.axes[0], "'"}, "make it a scalar with sum or mean"};
}

// A conversion to a declared Tensor type, which may only permute the axes.
constexpr Verdict convert(const Signature& x, const Signature& to) {
  constexpr std::string_view fix = "declare the same axes, in any order";
  if (const auto failure = require::distinct(to.axes)) return *failure;
  if (const auto failure = require::same_dtype(x.dtype, to.dtype)) return *failure;
  if (const auto failure = require::subset(to.axes, x.axes, "the value", fix)) return *failure;
  if (const auto failure = require::subset(x.axes, to.axes, "the declared type", fix)) return *failure;
  return to;
}

constexpr Verdict dim(const Signature& x, std::string_view axis) {
  if (const auto failure = require::present({axis}, x)) return *failure;
  return x;
}

template <Domain D>
constexpr Verdict activation(const Signature& x) {
  if (const auto failure = require::within(D, x.dtype)) return *failure;
  return x;
}

// Also log_softmax.
constexpr Verdict softmax(const Signature& x, std::string_view axis) {
  if (const auto failure = require::within(Domain::floating, x.dtype)) return *failure;
  return dim(x, axis);
}

constexpr Verdict rms_norm(const Signature& x, const Signature& weight, std::string_view axis) {
  if (const Verdict verdict = softmax(x, axis); verdict.violation) return verdict;
  if (const auto failure = require::same_dtype(x.dtype, weight.dtype)) return *failure;
  if (const auto failure = require::subset(weight.axes, x.axes, "the input", "rename it to an axis of the input")) {
    return *failure;
  }
  return x;
}

constexpr Verdict layer_norm(const Signature& x, const Signature& weight, const Signature& bias,
                             std::string_view axis) {
  if (const Verdict verdict = rms_norm(x, weight, axis); verdict.violation) return verdict;
  return rms_norm(x, bias, axis);
}

constexpr Verdict attention(const Signature& q, const Signature& k, const Signature& v, std::string_view depth,
                            std::string_view key) {
  if (const auto failure = require::within(Domain::floating, q.dtype)) return *failure;
  if (const auto failure = require::present({key}, k)) return *failure;
  if (q.axes.contains(key)) {
    return Violation{ErrorKind::DuplicateAxis,
                     {"the queries have the axis '", key, "' of the keys"},
                     "rename the keys' and values' axis"};
  }
  const Verdict scores = dot(q, k, {depth});
  return scores.violation ? scores : dot(scores.result, v, {key});
}

constexpr Verdict masked_attention(const Signature& q, const Signature& k, const Signature& v, const Signature& mask,
                                   std::string_view depth, std::string_view key) {
  const Verdict result = attention(q, k, v, depth, key);
  if (result.violation) return result;
  const bool is_mask = mask.dtype == DType::boolean || mask.dtype == q.dtype;
  if (const auto failure = require::dtype(is_mask, "a bool mask, or a bias of the queries' type", mask.dtype))
    return *failure;
  const Names scores = dot(q, k, {depth}).result.axes;
  if (const auto failure = require::subset(mask.axes, scores, "the scores", "give the mask only their axes"))
    return *failure;
  return result;
}

// The type in which formulas of several steps compute.
constexpr DType working_dtype(DType dtype) { return is_narrow_float(dtype) ? DType::f32 : dtype; }

constexpr Verdict cross_entropy(const Signature& logits, const Signature& targets, std::string_view axis) {
  constexpr std::string_view fix = "give the targets exactly the other axes of the logits";
  if (const auto failure = require::dtype(is_float(logits.dtype), "float logits", logits.dtype)) return *failure;
  if (const auto failure = require::dtype(is_integer(targets.dtype), "integer targets", targets.dtype)) return *failure;
  if (const auto failure = require::present({axis}, logits)) return *failure;
  const Names rows = logits.axes.without({axis});
  if (const auto failure = require::subset(rows, targets.axes, "the targets", fix)) return *failure;
  if (const auto failure = require::subset(targets.axes, rows, "the other axes of the logits", fix)) return *failure;
  return Signature{working_dtype(logits.dtype), rows};
}

constexpr Verdict cross_entropy_mean(const Signature& logits, const Signature& targets, std::string_view axis) {
  const Verdict losses = cross_entropy(logits, targets, axis);
  return losses.violation ? losses : statistic(losses.result, {});
}

}  // namespace axle::rules
