#include "initial.h"

#include <cmath>
#include <span>

#include <absl/strings/str_cat.h>
#include <axle/rules.h>

#include "leaves.h"
#include "recorder.h"

namespace axle::detail {
namespace {

using Kind = init::Initialiser::Kind;

double fan_of(const Call& call, const std::vector<std::string>& named, std::span<const Dim> otherwise,
              const TensorType& type) {
  std::vector<std::string_view> axes(named.begin(), named.end());
  if (named.empty()) {
    for (const Dim& dim : otherwise) axes.emplace_back(dim.name);
  }
  if (!current_recorder().passes(call, infer_reduce(Reduction::max, type, axes))) return 1;
  double fan = 1;
  for (const std::string_view axis : axes) fan *= static_cast<double>(type.find(axis)->size());
  return std::max(fan, 1.0);
}

double scale_of(const Call& call, const init::Initialiser& initialiser, const TensorType& type) {
  if (initialiser.kind < Kind::kaiming_uniform) return 1;
  const std::span dims(type.dims);
  const std::size_t first = dims.empty() ? 0 : 1;
  double fan = fan_of(call, initialiser.fan_in, dims.subspan(first), type);
  if (initialiser.kind == Kind::xavier) fan += fan_of(call, initialiser.fan_out, dims.first(first), type);
  return std::sqrt((initialiser.kind == Kind::kaiming_uniform ? 1 : 2) / fan);
}

}  // namespace

AxleInitial resolve(const Call& call, const init::Initialiser& initialiser, const TensorType& type) {
  if (initialiser.kind == Kind::none) return {};
  const double scale = scale_of(call, initialiser, type);
  const double first = initialiser.first * scale;
  const double second = initialiser.second * scale;
  if (initialiser.kind == Kind::constant) {
    const bool is_whole = !is_float(type.dtype) && first == std::trunc(first) && std::abs(first) < 0x1p63;
    fit_or_fail(call, is_whole ? Number(static_cast<i64>(first)) : Number(first), type.dtype);
    return {AXLE_INITIAL_CONSTANT, first, 0};
  }
  Recorder& recorder = current_recorder();
  recorder.passes(call, infer_by_name(rules::activation<Domain::floating>(signature_of(type)), {&type, 1}));
  const bool is_uniform = initialiser.kind == Kind::uniform || initialiser.kind == Kind::kaiming_uniform;
  if (!std::isfinite(first) || !std::isfinite(second) || second < (is_uniform ? first : 0)) {
    recorder.fail(call, {ErrorKind::InvalidArgument,
                         is_uniform ? absl::StrCat("the initialiser is uniform from ", first, " to ", second,
                                                   "; give finite ends, the lower first")
                                    : absl::StrCat("the initialiser is normal with mean ", first, " and stddev ",
                                                   second, "; give finite numbers, and no negative stddev")});
  }
  return {is_uniform ? AXLE_INITIAL_UNIFORM : AXLE_INITIAL_NORMAL, first, second};
}

}  // namespace axle::detail
