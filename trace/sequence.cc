// Positions, causal masks and caches.
#include <axle/sequence.h>

#include <array>
#include <cmath>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>

#include "recorder.h"

namespace axle::detail {
namespace {

// start + 0, start + 1, ... along `token`, after the axes of `start`.
Value positions_from(Builder b, const Operand& start, const Dim& token) {
  const Value first = start.number ? b.full(*start.number, DType::i32, {}) : start.value;
  const Value steps = b.iota(token);
  return broadcast(first, token) + steps;
}

// How many pairs of channels there are, which must be at least `least`.
i64 count_pairs(const Call& call, const Dim& channel, i64 least) {
  if (channel.extent.is_static() && channel.size() % 2 == 0 && channel.size() >= 2 * least) return channel.size() / 2;
  current_recorder().fail(
      call, {ErrorKind::InvalidExtent, absl::StrCat(to_string(channel), " does not make pairs; ",
                                                    "give it a static, even extent of at least ", 2 * least)});
  return 0;
}

// Each position times each frequency, which are along `axis`.
Value angles(Builder b, Value positions, const std::vector<double>& frequencies, const std::string& axis) {
  const Dim dim = {axis, std::ssize(frequencies)};
  const Value rates = b.constant<f32>(frequencies, {dim});
  return broadcast(cast<f32>(positions), dim) * rates;
}

}  // namespace

Value record::learned_positions(const Call& call, Value table, const Dim& token, const Operand& offset) {
  if (!current_recorder().accepts(call, {&table, 1})) return {};
  return slice(call, rename(call, table, table.type().dims[0].name, token.name), token, offset);
}

Value record::sinusoidal_positions(const Call& call, Builder b, const Dim& token, const Dim& channel,
                                   const Operand& offset) {
  const OnBehalfOf user(call);
  const i64 half = count_pairs(call, channel, 2);
  std::vector<double> frequencies(2 * half);
  for (i64 j = 0; j < 2 * half; ++j) frequencies[j] = std::pow(1e4, -static_cast<double>(j % half) / (half - 1.0));
  const Value angle = angles(b, positions_from(b, offset, token) + 1, frequencies, channel.name);
  const Value is_sine = b.iota(channel) < half;
  const Value sine = sin(angle);
  return where(is_sine, sine, cos(angle));
}

Value record::rotary(const Call& call, Builder b, Value x, Value positions, std::string_view depth,
                     const nn::RotaryOptions& options) {
  const OnBehalfOf user(call);
  if (options.base <= 0 || !std::isfinite(options.base)) {
    current_recorder().fail(
        call, {ErrorKind::InvalidArgument, absl::StrCat("base is ", options.base, "; make it positive and finite")});
  }
  const std::array types = {x.type(), positions.type()};
  const rules::Verdict verdict = rules::rotary(signature_of(types[0]), signature_of(types[1]), depth);
  return current_recorder().add_composite(call, std::array{x, positions}, infer_by_name(verdict, types), [&] {
    const Dim pair = {std::string(depth) + "_pair", count_pairs(call, x.dim(depth), 1)};
    const Dim side = {std::string(depth) + "_side", 2};
    std::vector<double> frequencies(pair.size());
    for (i64 j = 0; j < pair.size(); ++j) frequencies[j] = std::pow(options.base, -1.0 * j / pair.size());
    const DType dtype = rules::working_dtype(types[0].dtype);
    const Value angle = axle::cast(angles(b, positions, frequencies, pair.name), dtype);

    const auto [outer, inner] = options.interleaved ? std::pair{pair, side} : std::pair{side, pair};
    const Value points = axle::split(axle::cast(x, dtype), depth, outer, inner);
    // (u, v) turned by a right angle is (-v, u).
    const Value swapped = axle::gather(points, b.constant<i32>({1, 0}, {side}), side.name);
    const Value across = swapped * axle::cast(b.constant<f32>({-1, 1}, {side}), dtype);
    const Value along = points * cos(angle);
    const Value turned = along + across * sin(angle);
    return axle::cast(axle::merge(turned, depth, outer.name, inner.name), types[0].dtype);
  });
}

Value record::causal_mask(const Call& call, Builder b, const Dim& queries, const Dim& keys, const Operand& start) {
  const OnBehalfOf user(call);
  const Value positions = axle::broadcast(positions_from(b, start, queries), keys);
  return positions >= b.iota(keys);
}

Value record::write_cache(const Call& call, Builder b, std::string_view name, Value fresh, std::string_view token,
                          const Dim& key, const Operand& start) {
  const OnBehalfOf user(call);
  const TensorType type = fresh.type();
  const rules::Verdict verdict = rules::write_cache(signature_of(type), token, key.name);
  if (!current_recorder().obeys(call, fresh, verdict)) return {};
  std::vector<Dim> dims;
  for (const std::string_view axis : verdict.result.axes) dims.push_back(axis == key.name ? key : *type.find(axis));
  const Value cache = b.state(name, type.dtype, dims);
  const Value written = write(call, cache, rename(call, fresh, token, key.name), key.name, start);
  b.update(cache, written);
  return written;
}

}  // namespace axle::detail
