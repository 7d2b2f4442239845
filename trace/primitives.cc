// Records the primitive ops.
#include <array>
#include <string>
#include <utility>
#include <vector>

#include <absl/strings/str_format.h>
#include <axle/detail/record.h>
#include <axle/infer.h>
#include <axle/rules.h>
#include <axle/window.h>

#include "leaves.h"
#include "recorder.h"

namespace axle {

TensorType Value::type() const { return detail::current_recorder().type_of(*this); }

namespace detail::record {
namespace {

// A cast or view of x, or x itself if that would change nothing.
Value add_unless_same(const Call& call, graph::Op op, Value x, Inferred type) {
  Recorder& recorder = current_recorder();
  if (!recorder.accepts(call, {&x, 1}) || !recorder.passes(call, type)) return {};
  if (std::get<TensorType>(type) == x.type()) return x;
  return recorder.add(call, std::move(op), {&x, 1}, std::move(type));
}

// The operand as a value with all the axes of `type`.
Value spread(const Call& call, const Operand& operand, const TensorType& type) {
  if (operand.number) {
    const std::optional<graph::Full> full = fit_or_fail(call, *operand.number, type.dtype);
    return full ? current_recorder().add(call, *full, {}, infer_leaf(type)) : Value();
  }
  const TensorType own = operand.value.type();
  if (own.dims.size() == type.dims.size()) return operand.value;
  DimList missing = type.dims;
  std::erase_if(missing.items, [&](const Dim& dim) { return own.find(dim.name) != nullptr; });
  return broadcast(call, operand.value, missing);
}

Value add_scatter(const Call& call, bool adds, Value base, Value ids, Value updates, std::string_view axis) {
  const TensorType type = base.type();
  const TensorType ids_type = ids.type();
  graph::Scatter op = {adds, std::string(axis), {}};
  for (const Dim& dim : ids_type.dims) {
    if (dim.name == axis || type.find(dim.name) == nullptr) op.over.push_back(dim.name);
  }
  return current_recorder().add(call, std::move(op), std::array{base, updates, ids},
                                infer_scatter(adds, type, ids_type, updates.type(), axis));
}

// A position along x's axis as a value. A number must leave room for `length` elements in some call.
Value position(const Call& call, const Operand& start, Value x, std::string_view axis, const Extent& length) {
  if (!start.number) return start.value;
  const TensorType type = x.type();
  const Dim* dim = type.find(axis);
  const long double first = start.number->value;
  // The op's rule refuses the rest.
  if (dim == nullptr || !is_integer(start.number->dtype)) {
    return spread(call, 0, {is_integer(start.number->dtype) ? DType::i32 : start.number->dtype, {}});
  }
  if (first < 0 || first + length.least() > dim->size()) {
    const std::string part = length == 1 ? "the index" : "a slice of " + length.to_string() + " from";
    current_recorder().fail(call, {ErrorKind::IndexOutOfRange,
                                   absl::StrFormat("%s %.0Lf is outside axis '%s'; given %s; count from 0, and stay "
                                                   "within its extent",
                                                   part, first, dim->name, type.to_string())});
  }
  return spread(call, start, {DType::i32, {}});
}

}  // namespace

Value map(const Call& call, ScalarOp op, const List<Operand>& operands) {
  std::vector<Value> tensors;
  std::vector<TensorType> types;
  std::vector<rules::Signature> signatures;
  // The signatures view the names in the types, which therefore must not move.
  types.reserve(operands.items.size());
  for (const Operand& operand : operands.items) {
    if (operand.number) {
      signatures.push_back({.dtype = operand.number->dtype, .is_number = true});
    } else {
      tensors.push_back(operand.value);
      signatures.push_back(signature_of(types.emplace_back(operand.value.type())));
    }
  }
  const rules::Verdict verdict = rules::map(op, signatures);
  Inferred result = infer_by_name(verdict, types);
  Recorder& recorder = current_recorder();
  if (!recorder.accepts(call, tensors) || !recorder.passes(call, result)) return {};

  const std::vector<Dim>& dims = std::get<TensorType>(result).dims;
  std::vector<Value> whole;
  whole.reserve(signatures.size());
  for (std::size_t i = 0; i < signatures.size(); ++i) {
    whole.push_back(spread(call, operands.items[i], {rules::operand_dtype(op, signatures, i), dims}));
  }
  // Now that every operand has all the axes, the rule takes the result's order from the first.
  whole[0] = order(call, whole[0], verdict.result.axes);
  return recorder.add(call, graph::Map{op}, whole, std::move(result));
}

Value cast(const Call& call, Value x, DType to) {
  return add_unless_same(call, graph::Map{ScalarOp::cast}, x, infer_cast(x.type(), to));
}

Value reduce(const Call& call, Reduction reduction, Value x, const AxisList& axes) {
  const TensorType type = x.type();
  const rules::Names names = rules::named_or_all(signature_of(type), std::span(axes.items));
  graph::Reduce op = {reduction, {names.begin(), names.end()}};
  return current_recorder().add(call, std::move(op), {&x, 1}, infer_reduce(reduction, type, names));
}

Value dot(const Call& call, Value a, Value b, const AxisList& axes) { return dot_as(call, a, b, axes, a.type().dtype); }

Value dot_as(const Call& call, Value a, Value b, const AxisList& axes, DType to) {
  return current_recorder().add(call, graph::Dot{{axes.items.begin(), axes.items.end()}}, std::array{a, b},
                                infer_dot(a.type(), b.type(), axes.items, to));
}

Value gather(const Call& call, Value table, Value ids, std::string_view axis) {
  return current_recorder().add(call, graph::Gather{std::string(axis)}, std::array{table, ids},
                                infer_gather(table.type(), ids.type(), axis));
}

Value scatter_add(const Call& call, Value base, Value ids, Value updates, std::string_view axis) {
  return add_scatter(call, /*adds=*/true, base, ids, updates, axis);
}

Value scatter(const Call& call, Value base, Value ids, Value updates, std::string_view axis) {
  return add_scatter(call, /*adds=*/false, base, ids, updates, axis);
}

Value cumsum(const Call& call, Value x, std::string_view axis) {
  return current_recorder().add(call, graph::Cumsum{std::string(axis)}, {&x, 1}, infer_cumsum(x.type(), axis));
}

Value top_k(const Call& call, Value x, std::string_view axis, const Dim& best) {
  return current_recorder().add(call, graph::TopK{std::string(axis), best.name}, {&x, 1},
                                infer_top_k(x.type(), axis, settle(call, {best})[0]));
}

Value at(const Call& call, Value x, std::string_view axis, const Operand& index) {
  const Value ids = position(call, index, x, axis, 1);
  return current_recorder().add(call, graph::Gather{std::string(axis)}, std::array{x, ids},
                                infer_at(x.type(), axis, ids.type()));
}

Value slice(const Call& call, Value x, const Dim& part, const Operand& start) {
  const Dim kept = settle(call, {part})[0];
  const Value first = position(call, start, x, kept.name, kept.extent);
  return current_recorder().add(call, graph::Slice{kept.name}, std::array{x, first},
                                infer_slice(x.type(), kept, first.type()));
}

Value split(const Call& call, Value x, std::string_view axis, const DimList& parts) {
  graph::Split op = {std::string(axis), {}};
  for (const Dim& part : parts.items) op.parts.push_back(part.name);
  return current_recorder().add(call, std::move(op), {&x, 1}, infer_split(x.type(), axis, settle(call, parts)));
}

Value merge(const Call& call, Value x, std::string_view axis, const AxisList& parts) {
  return current_recorder().add(call, graph::Merge{std::string(axis), {parts.items.begin(), parts.items.end()}},
                                {&x, 1}, infer_merge(x.type(), axis, parts.items));
}

Value window(const Call& call, Value x, std::string_view axis, const Dim& tap, const WindowOptions& options) {
  Recorder& recorder = current_recorder();
  const TensorType type = x.type();
  const Slide slide = {options.stride, options.dilation, options.padding,
                       options.padding_after.value_or(options.padding)};
  const Inferred result = infer_window(type, axis, tap, slide);
  if (!recorder.accepts(call, {&x, 1}) || !recorder.passes(call, result)) return {};
  if (type.find(axis)->size() > 0 && std::get<TensorType>(result).find(axis)->size() == 0) {
    recorder.fail(call, {ErrorKind::InvalidExtent,
                         absl::StrFormat("a window over %d elements is longer than axis '%s' with its padding; given "
                                         "%s; take fewer taps, or pad more",
                                         slide.span(tap.size()), std::string(axis), type.to_string())});
  }
  const std::optional<graph::Full> fill = fit_or_fail(call, options.fill, type.dtype);
  return fill ? recorder.add(call, graph::Window{std::string(axis), tap.name, slide, *fill}, {&x, 1}, result) : Value();
}

Value rename(const Call& call, Value x, std::string_view from, std::string_view to) {
  return add_unless_same(call, graph::Rename{}, x, infer_rename(x.type(), from, to));
}

Value order(const Call& call, Value x, const AxisList& axes) {
  return add_unless_same(call, graph::Order{}, x, infer_order(x.type(), axes.items));
}

Value broadcast(const Call& call, Value x, const DimList& dims) {
  return add_unless_same(call, graph::Broadcast{}, x, infer_broadcast(x.type(), settle(call, dims)));
}

Value convert(const Call& call, Value x, const rules::Signature& to) {
  const TensorType type = x.type();
  return add_unless_same(call, graph::Order{}, x, infer_by_name(rules::convert(signature_of(type), to), {&type, 1}));
}

Dim dim(const Call& call, Value x, std::string_view axis) {
  Recorder& recorder = current_recorder();
  const TensorType type = x.type();
  if (recorder.accepts(call, {&x, 1}) &&
      recorder.passes(call, infer_by_name(rules::dim(signature_of(type), axis), {&type, 1}))) {
    return *type.find(axis);
  }
  // The program runs on, and may well divide by this.
  return {std::string(axis), 1};
}

}  // namespace detail::record
}  // namespace axle
