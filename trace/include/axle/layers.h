// Layers as objects. Each declares its params in the scope of the Builder that it is given, under the names that
// PyTorch uses, and is then called like a function. Made from Axis constants, it takes Tensors to Tensors.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <axle/builder.h>
#include <axle/nn.h>

namespace axle::nn {

enum class Activation : std::uint8_t { none, relu, gelu, gelu_tanh, gelu_sigmoid, swish, tanh, sigmoid };

// From its name above, or from the one in a config of `transformers`, such as gelu_new or silu.
Activation activation_named(std::string_view name, detail::Source at = detail::Source::current());

struct DenseOptions {
  bool bias = true;
  Activation activation = Activation::none;
  // The weight is stored as [in, out], like GPT-2's, and not as [out, in], like torch.nn.Linear's.
  bool transposed = false;
  // Of the weight; xavier unless given. The bias starts at 0.
  init::Initialiser init = {};
};

struct EmbeddingsOptions {
  // The table is i8, and each row is divided by its `weight_scale`. Trace-time weights that hold those imply it.
  bool int8 = false;
  // normal(0, 1) unless given.
  init::Initialiser init = {};
};

enum class Combine : std::uint8_t { concat, add };

}  // namespace axle::nn

namespace axle::rules {

constexpr Verdict dense(const Signature& x, std::string_view in, std::string_view out) {
  if (const auto failure = require::same_dtype(x.dtype, DType::f32)) return *failure;
  if (const auto failure = require::present({in}, x)) return *failure;
  return broadcast({x.dtype, x.axes.without({in})}, {out});
}

constexpr Verdict embeddings(const Signature& ids, std::string_view channel) {
  const bool is_index = ids.dtype == DType::i32 || ids.dtype == DType::i64;
  if (const auto failure = require::dtype(is_index, "i32 or i64 ids", ids.dtype)) return *failure;
  return broadcast({DType::f32, ids.axes}, {channel});
}

}  // namespace axle::rules

namespace axle::detail {

// What every layer has: the axis that its results gain.
template <class Out>
class Layer {
 public:
  DType output_type() const { return DType::f32; }
  i64 output_size() const { return out_.size(); }
  const Out& output_dim() const { return out_; }

 protected:
  explicit Layer(Out out) : out_(std::move(out)) {}

 private:
  Out out_;
};

struct Affine {
  Value weight;
  std::optional<Value> bias;
};

struct Table {
  std::string rows;
  Value weight;
  std::optional<Value> scale;
};

namespace record {

Affine dense_params(const Call& call, Builder b, const Dim& in, const Dim& out, const nn::DenseOptions& options);
Value dense(const Call& call, Value x, const Affine& params, const Dim& in, const Dim& out, nn::Activation activation);
Affine select_weights(const Call& call, Builder b, Builder function, const Affine& params, const Dim& out, Value index,
                      const Dim& kept, std::optional<Value> extra_bias);
Value norm_param(const Call& call, Builder b, std::string_view name, std::string_view other_name, const Dim& channel);
Table table_params(const Call& call, Builder b, const Dim& vocab, const Dim& channel,
                   const nn::EmbeddingsOptions& options);
Value look_up(const Call& call, const Table& table, Value ids);
int count_layers(const Call& call, Builder b, std::string_view prefix);

}  // namespace record
}  // namespace axle::detail

namespace axle::nn {

// activation(dot(x, weight, in) + bias): [token, in] gives [token, out]. The two may have one name.
template <std::derived_from<Dim> In = Dim, std::derived_from<Dim> Out = Dim>
class Dense : public detail::Layer<Out> {
 public:
  Dense(Builder b, const In& in, const Out& out, const DenseOptions& options = {},
        detail::Source at = detail::Source::current())
      : Dense(b, in, out, options.activation, detail::record::dense_params({"nn::Dense", at}, b, in, out, options)) {}

  template <TensorOrValue X>
  auto operator()(const X& x, detail::Source at = detail::Source::current()) const {
    return detail::typed<"nn::Dense", rules::dense, X, In, Out>(
        detail::record::dense({"nn::Dense", at}, x, params_, in_, this->output_dim(), activation_));
  }

  // A shortlist: a layer whose output j, along `kept`, is this one's at index[j], with extra_bias[j] added to its bias.
  // Each call of `function` gathers its weights into state, for later calls of other functions to use.
  template <std::derived_from<Dim> Kept = Dim>
  Dense<In, Kept> select_weights(Builder function, Value index, const Kept& kept,
                                 std::optional<Value> extra_bias = std::nullopt,
                                 detail::Source at = detail::Source::current()) const {
    return {b_, in_, kept, activation_,
            detail::record::select_weights({"select_weights", at}, b_, function, params_, this->output_dim(), index,
                                           kept, extra_bias)};
  }

  Value weight() const { return params_.weight; }
  std::optional<Value> bias() const { return params_.bias; }

 private:
  template <std::derived_from<Dim>, std::derived_from<Dim>>
  friend class Dense;

  Dense(Builder b, In in, const Out& out, Activation activation, const detail::Affine& params)
      : detail::Layer<Out>(out), b_(b), in_(std::move(in)), activation_(activation), params_(params) {}

  Builder b_;
  In in_;
  Activation activation_;
  detail::Affine params_;
};

// rms_norm with the param `weight`, or `gamma` if the trace-time weights have that.
template <std::derived_from<Dim> Channel = Dim>
class RmsNorm : public detail::Layer<Channel> {
 public:
  RmsNorm(Builder b, const Channel& channel, const RmsNormOptions& options = {},
          detail::Source at = detail::Source::current())
      : detail::Layer<Channel>(channel),
        weight_(detail::record::norm_param({"nn::RmsNorm", at}, b, "weight", "gamma", channel)),
        options_(options) {}

  template <TensorOrValue X>
  auto operator()(const X& x, detail::Source at = detail::Source::current()) const {
    return detail::typed<"nn::RmsNorm", rules::softmax, X, Channel>(
        rms_norm(x, weight_, this->output_dim().name, options_, at));
  }

 private:
  Value weight_;
  RmsNormOptions options_;
};

// layer_norm with the params `weight` and `bias`, or `gamma` and `beta` if the trace-time weights have those.
template <std::derived_from<Dim> Channel = Dim>
class LayerNorm : public detail::Layer<Channel> {
 public:
  LayerNorm(Builder b, const Channel& channel, const LayerNormOptions& options = {},
            detail::Source at = detail::Source::current())
      : detail::Layer<Channel>(channel),
        weight_(detail::record::norm_param({"nn::LayerNorm", at}, b, "weight", "gamma", channel)),
        bias_(detail::record::norm_param({"nn::LayerNorm", at}, b, "bias", "beta", channel)),
        options_(options) {}

  template <TensorOrValue X>
  auto operator()(const X& x, detail::Source at = detail::Source::current()) const {
    return detail::typed<"nn::LayerNorm", rules::softmax, X, Channel>(
        layer_norm(x, weight_, bias_, this->output_dim().name, options_, at));
  }

 private:
  Value weight_;
  Value bias_;
  LayerNormOptions options_;
};

// The rows of the param `weight` [vocab, channel]: ids [batch, token] give [batch, token, channel].
template <std::derived_from<Dim> Channel = Dim>
class Embeddings : public detail::Layer<Channel> {
 public:
  Embeddings(Builder b, const Dim& vocab, const Channel& channel, const EmbeddingsOptions& options = {},
             detail::Source at = detail::Source::current())
      : detail::Layer<Channel>(channel),
        table_(detail::record::table_params({"nn::Embeddings", at}, b, vocab, channel, options)) {}

  template <TensorOrValue Ids>
  auto operator()(const Ids& ids, detail::Source at = detail::Source::current()) const {
    return detail::typed<"nn::Embeddings", rules::embeddings, Ids, Channel>(
        detail::record::look_up({"nn::Embeddings", at}, table_, ids));
  }

  Value weight() const { return table_.weight; }

 private:
  friend class ParallelEmbeddings;

  detail::Table table_;
};

// Several tables with one name for their channels. It takes a tensor of ids for each, and joins or adds the rows.
class ParallelEmbeddings {
 public:
  template <class Channel>
  ParallelEmbeddings(const std::vector<Embeddings<Channel>>& parts, Combine combine) : combine_(combine) {
    for (const auto& part : parts) tables_.push_back(part.table_);
  }
  template <class Channel>
  ParallelEmbeddings(std::initializer_list<Embeddings<Channel>> parts, Combine combine)
      : ParallelEmbeddings(std::vector(parts), combine) {}

  Value operator()(const detail::List<Value>& ids, detail::Source at = detail::Source::current()) const;

  DType output_type() const { return DType::f32; }
  i64 output_size() const;

 private:
  std::vector<detail::Table> tables_;
  Combine combine_;
};

// b.scope(name) if the trace-time weights have that scope, and else b. Checkpoints of one architecture often differ
// only by an outer scope, such as `transformer`.
Builder optional_scope(Builder b, std::string_view name, detail::Source at = detail::Source::current());

// make(b.scope(name)) if the trace-time weights have that scope.
template <std::invocable<Builder> Make>
auto optional_layer(Builder b, const detail::Located<std::string_view>& name, Make make) {
  return b.has_weight(name) ? std::optional(make(b.scope(name))) : std::nullopt;
}

// make(scope) for each numbered scope of the trace-time weights: the prefix "h." finds h.0, h.1 and so on. Number 0
// must be there, and a gap is an error.
template <std::invocable<Builder> Make>
auto layer_list(Builder b, std::string_view prefix, Make make, detail::Source at = detail::Source::current()) {
  const int count = detail::record::count_layers({"nn::layer_list", at}, b, prefix);
  std::vector<decltype(make(b))> layers;
  layers.reserve(count);
  for (int i = 0; i < count; ++i) layers.push_back(make(b.scope({std::string(prefix) + std::to_string(i), at})));
  return layers;
}

}  // namespace axle::nn
