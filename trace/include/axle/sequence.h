// What sequence models need around attention: positions, causal masks and caches. An offset or a start is an integer
// or an i32 tensor, whose axes come first in the result.
#pragma once

#include <concepts>
#include <string_view>

#include <axle/layers.h>

namespace axle::nn {

struct RotaryOptions {
  // Pair j of `depth` channels turns by position * base^(-2j / depth).
  double base = 10000;
  // Pairs are neighbours, as in GPT-J, and not channels j and j + depth / 2, as in Llama.
  bool interleaved = false;
};

}  // namespace axle::nn

namespace axle::rules {

template <DType Result>
constexpr Verdict from_offset(const Signature& offset, std::string_view token, std::string_view other) {
  const bool is_index = offset.dtype == DType::i32 || (offset.is_number && offset.dtype == DType::i64);
  if (const auto failure = require::dtype(is_index, "an integer or i32 position", offset.dtype)) return *failure;
  return broadcast({Result, offset.axes}, {token, other});
}

constexpr Verdict rotary(const Signature& x, const Signature& positions, std::string_view depth) {
  if (const Verdict verdict = softmax(x, depth); verdict.violation) return verdict;
  if (const auto failure = require::dtype(is_integer(positions.dtype), "integer positions", positions.dtype)) {
    return *failure;
  }
  if (const auto failure = require::subset(positions.axes, x.axes.without({depth}), "the input's other axes",
                                           "give the positions only those")) {
    return *failure;
  }
  return x;
}

// Keys go just before the last axis, so that each head's lie together.
constexpr Verdict write_cache(const Signature& fresh, std::string_view token, std::string_view key) {
  if (const auto failure = require::present({token}, fresh)) return *failure;
  const Names others = fresh.axes.without({token});
  if (others.empty()) return leaf(fresh.dtype, {key});
  const std::string_view last = others[others.size() - 1];
  return leaf(fresh.dtype, others.replacing(last, {key, last}));
}

}  // namespace axle::rules

namespace axle::detail::record {

Value learned_positions(const Call& call, Value table, const Dim& token, const Operand& offset);
Value sinusoidal_positions(const Call& call, Builder b, const Dim& token, const Dim& channel, const Operand& offset);
Value rotary(const Call& call, Builder b, Value x, Value positions, std::string_view depth,
             const nn::RotaryOptions& options);
Value causal_mask(const Call& call, Builder b, const Dim& queries, const Dim& keys, const Operand& start);
Value write_cache(const Call& call, Builder b, std::string_view name, Value fresh, std::string_view token,
                  const Dim& key, const Operand& start);

}  // namespace axle::detail::record

namespace axle::nn {

// The rows from `offset` on of the param `weight` [position, channel], as [token, channel]. Past its end a call fails.
template <std::derived_from<Dim> Channel = Dim>
class PositionEmbedding : public detail::Layer<Channel> {
 public:
  PositionEmbedding(Builder b, const Dim& position, const Channel& channel,
                    const init::Initialiser& initialiser = init::normal(),
                    detail::Source at = detail::Source::current())
      : detail::Layer<Channel>(channel), weight_(b.param<f32>({"weight", at}, initialiser, {position, channel})) {}

  template <std::derived_from<Dim> Token = Dim, MapOperand Offset = int>
  auto operator()(const Token& token, const Offset& offset = 0, detail::Source at = detail::Source::current()) const {
    return detail::typed<"nn::PositionEmbedding", rules::from_offset<DType::f32>, Offset, Token, Channel>(
        detail::record::learned_positions({"nn::PositionEmbedding", at}, weight_, token, offset));
  }

 private:
  Value weight_;
};

// f32 [token, channel]. With H = channel / 2 and w[j] = 10000^(-j / (H - 1)), position p has sin((p + 1) * w[j]) for
// all j, and then the cosines.
template <std::derived_from<Dim> Token = Dim, std::derived_from<Dim> Channel = Dim, MapOperand Offset = int>
auto sinusoidal_positions(Builder b, const Token& token, const Channel& channel, const Offset& offset = 0,
                          detail::Source at = detail::Source::current()) {
  return detail::typed<"nn::sinusoidal_positions", rules::from_offset<DType::f32>, Offset, Token, Channel>(
      detail::record::sinusoidal_positions({"nn::sinusoidal_positions", at}, b, token, channel, offset));
}

// Turns pairs of x's channels along `depth` by angles that grow with the positions, which have some of x's other axes.
template <TensorOrValue X, TensorOrValue Positions, AxisName Depth>
auto rotary(Builder b, const X& x, const Positions& positions, const Depth& depth, const RotaryOptions& options = {},
            detail::Source at = detail::Source::current()) {
  return detail::typed<"nn::rotary", rules::rotary, X, Positions, Depth>(
      detail::record::rotary({"nn::rotary", at}, b, x, positions, depth, options));
}

// bool [queries, keys]: whether a key comes no later than a query, when the first query has the position `start`.
template <std::derived_from<Dim> Queries = Dim, std::derived_from<Dim> Keys = Dim, MapOperand Start = int>
auto causal_mask(Builder b, const Queries& queries, const Keys& keys, const Start& start = 0,
                 detail::Source at = detail::Source::current()) {
  return detail::typed<"nn::causal_mask", rules::from_offset<DType::boolean>, Start, Queries, Keys>(
      detail::record::causal_mask({"nn::causal_mask", at}, b, queries, keys, start));
}

// Writes fresh keys or values into the state `name` from position `start` on, and gives all of it with them in place:
// [token, head, depth] gives [head, key, depth]. A causal mask hides the rest, so a cache never needs clearing.
template <TensorOrValue Fresh, AxisName Token, std::derived_from<Dim> Key = Dim, MapOperand Start>
auto write_cache(Builder b, std::string_view name, const Fresh& fresh, const Token& token, const Key& key,
                 const Start& start, detail::Source at = detail::Source::current()) {
  return detail::typed<"nn::write_cache", rules::write_cache, Fresh, Token, Key>(
      detail::record::write_cache({"nn::write_cache", at}, b, name, fresh, token, key, start));
}

}  // namespace axle::nn
