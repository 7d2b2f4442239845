// Records the ops that put a tensor together from parts.
#include <array>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <axle/detail/record.h>
#include <axle/infer.h>

#include "leaves.h"
#include "recorder.h"

namespace axle::detail::record {

Value write(const Call& call, Value x, Value part, std::string_view axis, const Operand& start) {
  Recorder& recorder = current_recorder();
  Value offset = start.value;
  i64 least_start = 0;
  if (start.number) {
    const std::optional<graph::Full> full = fit_or_fail(call, *start.number, DType::i32);
    if (!full) return {};
    least_start = std::get<i64>(full->value);
    offset = recorder.add(call, *full, {}, TensorType{DType::i32, {}});
  }
  const TensorType type = x.type();
  const Inferred result = infer_write(type, part.type(), axis, offset.type());
  if (!recorder.accepts(call, std::array{x, part, offset}) || !recorder.passes(call, result)) return {};
  if (part.type().find(axis) == nullptr) part = broadcast(call, part, {Dim{std::string(axis), 1}});
  const Extent length = dim(call, part, axis).extent;
  if (least_start < 0 || least_start + length.least() > type.find(axis)->size()) {
    recorder.fail(call, {ErrorKind::IndexOutOfRange,
                         absl::StrCat("a part of extent ", length.to_string(),
                                      start.number ? absl::StrCat(" from ", least_start) : "", " does not fit ",
                                      to_string(*type.find(axis)), "; keep it inside the axis")});
  }
  return recorder.add(call, graph::Write{std::string(axis)}, std::array{x, part, offset}, result);
}

Value concat(const Call& call, std::string_view axis, const List<Value>& parts) {
  std::vector<TensorType> types;
  types.reserve(parts.items.size());
  for (const Value part : parts.items) types.push_back(part.type());
  return current_recorder().add(call, graph::Concat{std::string(axis)}, parts.items, infer_concat(axis, types));
}

}  // namespace axle::detail::record
