// Layers as functions. Each is recorded under its name, with a body of ordinary ops that computes narrow floats in f32.
#pragma once

#include <optional>
#include <string_view>

#include <axle/axis.h>
#include <axle/ops.h>
#include <axle/rules.h>
#include <axle/tensor.h>

namespace axle::nn {

struct CrossEntropyOptions {
  // Targets of this value have loss 0 and do not count in the mean.
  std::optional<double> ignore = std::nullopt;
  // The share of each target's weight that is spread evenly over all classes.
  double smoothing = 0;
};

struct RmsNormOptions {
  double eps = 1e-5;
};

struct LayerNormOptions {
  double eps = 1e-5;
  // If false, x itself is scaled; the variance is still taken about the mean.
  bool remove_mean = true;
  // Multiplies the whole output, bias included, by sqrt((N - 1) / N).
  bool unbiased = false;
};

struct AttentionOptions {
  // Multiplies the scores; 1 / sqrt(depth) unless given.
  std::optional<double> scale = std::nullopt;
};

}  // namespace axle::nn

namespace axle::detail::record {

Value embedding(const Call& call, Value table, Value ids, std::string_view axis);
Value sparse_cross_entropy(const Call& call, Value logits, Value targets, std::string_view axis,
                           const nn::CrossEntropyOptions& options);
Value sparse_cross_entropy_mean(const Call& call, Value logits, Value targets, std::string_view axis,
                                const nn::CrossEntropyOptions& options);
Value softmax(const Call& call, Value x, std::string_view axis);
Value log_softmax(const Call& call, Value x, std::string_view axis);
Value rms_norm(const Call& call, Value x, Value weight, std::string_view axis, const nn::RmsNormOptions& options);
Value layer_norm(const Call& call, Value x, Value weight, Value bias, std::string_view axis,
                 const nn::LayerNormOptions& options);
Value attention(const Call& call, Value q, Value k, Value v, std::string_view depth, std::string_view key,
                const nn::AttentionOptions& options);
Value masked_attention(const Call& call, Value q, Value k, Value v, Value mask, std::string_view depth,
                       std::string_view key, const nn::AttentionOptions& options);
Value relu(const Call& call, Value x);
Value gelu(const Call& call, Value x);
Value gelu_tanh(const Call& call, Value x);
Value gelu_sigmoid(const Call& call, Value x);
Value swish(const Call& call, Value x);
Value sigmoid(const Call& call, Value x);

// Binds the last argument of a recording function, which no rule takes.
template <class Record, class Options>
auto with_options(Record record, const Options& options) {
  return [record, &options](const auto&... args) { return record(args..., options); };
}

}  // namespace axle::detail::record

namespace axle::nn {

// embedding([vocab, channel], [batch, token], vocab) is [batch, token, channel].
template <TensorOrValue Table, TensorOrValue Ids, AxisName A>
auto embedding(const Table& table, const Ids& ids, const A& axis, detail::Source at = detail::Source::current()) {
  return detail::apply<"nn::embedding", rules::gather>(detail::record::embedding, at, table, ids, axis);
}

// logsumexp(logits) - logits[target] along `axis`, for each of the targets, which have exactly the other axes.
template <TensorOrValue Logits, TensorOrValue Targets, AxisName A>
auto sparse_cross_entropy(const Logits& logits, const Targets& targets, const A& axis,
                          const CrossEntropyOptions& options = {}, detail::Source at = detail::Source::current()) {
  return detail::apply<"nn::sparse_cross_entropy", rules::cross_entropy>(
      detail::record::with_options(detail::record::sparse_cross_entropy, options), at, logits, targets, axis);
}

// The mean over the targets that are not ignored, or 0 if there are none.
template <TensorOrValue Logits, TensorOrValue Targets, AxisName A>
auto sparse_cross_entropy_mean(const Logits& logits, const Targets& targets, const A& axis,
                               const CrossEntropyOptions& options = {}, detail::Source at = detail::Source::current()) {
  return detail::apply<"nn::sparse_cross_entropy_mean", rules::cross_entropy_mean>(
      detail::record::with_options(detail::record::sparse_cross_entropy_mean, options), at, logits, targets, axis);
}

template <TensorOrValue X, AxisName A>
auto softmax(const X& x, const A& axis, detail::Source at = detail::Source::current()) {
  return detail::apply<"nn::softmax", rules::softmax>(detail::record::softmax, at, x, axis);
}

template <TensorOrValue X, AxisName A>
auto log_softmax(const X& x, const A& axis, detail::Source at = detail::Source::current()) {
  return detail::apply<"nn::log_softmax", rules::softmax>(detail::record::log_softmax, at, x, axis);
}

// x / sqrt(mean(x * x) + eps) * weight
template <TensorOrValue X, TensorOrValue Weight, AxisName A>
auto rms_norm(const X& x, const Weight& weight, const A& axis, const RmsNormOptions& options = {},
              detail::Source at = detail::Source::current()) {
  return detail::apply<"nn::rms_norm", rules::rms_norm>(detail::record::with_options(detail::record::rms_norm, options),
                                                        at, x, weight, axis);
}

// (x - mean(x)) / sqrt(variance(x) + eps) * weight + bias
template <TensorOrValue X, TensorOrValue Weight, TensorOrValue Bias, AxisName A>
auto layer_norm(const X& x, const Weight& weight, const Bias& bias, const A& axis, const LayerNormOptions& options = {},
                detail::Source at = detail::Source::current()) {
  return detail::apply<"nn::layer_norm", rules::layer_norm>(
      detail::record::with_options(detail::record::layer_norm, options), at, x, weight, bias, axis);
}

// dot(softmax(dot(q, k, depth) * scale, key), v, key)
template <TensorOrValue Q, TensorOrValue K, TensorOrValue V, AxisName Depth, AxisName Key>
auto attention(const Q& q, const K& k, const V& v, const Depth& depth, const Key& key,
               const AttentionOptions& options = {}, detail::Source at = detail::Source::current()) {
  return detail::apply<"nn::attention", rules::attention>(
      detail::record::with_options(detail::record::attention, options), at, q, k, v, depth, key);
}

// The mask is true where a key is visible, or is a bias for the scaled scores. A query that sees no key gives zeros,
// and nothing in a hidden key or its value reaches the result.
template <TensorOrValue Q, TensorOrValue K, TensorOrValue V, AxisName Depth, AxisName Key, TensorOrValue Mask>
auto attention(const Q& q, const K& k, const V& v, const Depth& depth, const Key& key, const Mask& mask,
               const AttentionOptions& options = {}, detail::Source at = detail::Source::current()) {
  return detail::apply<"nn::attention", rules::masked_attention>(
      detail::record::with_options(detail::record::masked_attention, options), at, q, k, v, mask, depth, key);
}

#define AXLE_ACTIVATION(name, domain)                                                                   \
  template <TensorOrValue X>                                                                            \
  auto name(const X& x, detail::Source at = detail::Source::current()) {                                \
    return detail::apply<"nn::" #name, rules::activation<Domain::domain>>(detail::record::name, at, x); \
  }

AXLE_ACTIVATION(relu, number)
AXLE_ACTIVATION(gelu, floating)
AXLE_ACTIVATION(gelu_tanh, floating)
// x * sigmoid(1.702 * x)
AXLE_ACTIVATION(gelu_sigmoid, floating)
AXLE_ACTIVATION(swish, floating)
AXLE_ACTIVATION(sigmoid, floating)
#undef AXLE_ACTIVATION

using axle::tanh;

}  // namespace axle::nn
