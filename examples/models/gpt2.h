// GPT-2's layers, as `transformers` stores them, for models that generate with it or train it.
#pragma once

#include <string>

#include <axle/axle.h>

namespace gpt2 {

using namespace axle;

inline constexpr Axis<"token"> token;
inline constexpr Axis<"key"> key;
inline constexpr Axis<"position"> position;
inline constexpr Axis<"vocab"> vocab;
inline constexpr Axis<"channel"> channel;
inline constexpr Axis<"hidden"> hidden;
inline constexpr Axis<"head"> head;
inline constexpr Axis<"depth"> depth;
inline constexpr Axis<"role"> role;

struct Config {
  explicit Config(Builder b)
      : vocab(b.option("vocab_size", 50257)),
        positions(b.option("n_positions", 1024)),
        width(b.option("n_embd", 768)),
        hidden(b.option("n_inner", 4 * width)),
        heads(b.option("n_head", 12)),
        layers(b.option("n_layer", 12)),
        eps(b.option("layer_norm_epsilon", 1e-5)),
        activation(nn::activation_named(b.option("activation_function", "gelu_new"))),
        tied(b.option("tie_word_embeddings", true)),
        initialiser(init::normal(0, b.option("initializer_range", 0.02))) {
    b.require_option("model_type", "gpt2");
    b.require_option("scale_attn_weights", "true");
    b.require_option("scale_attn_by_inverse_layer_idx", "false");
  }

  int vocab, positions, width, hidden, heads, layers;
  double eps;
  nn::Activation activation;
  bool tied;
  init::Initialiser initialiser;
  // Of the embeddings and of each branch's result. Only training sets it.
  double dropout = 0;
};

// The attention of whole sequences, which keeps nothing between calls.
inline constexpr auto attend_within = [](Builder b, auto q, auto k, auto v) {
  const auto mask = nn::causal_mask(b, q.dim(token), key = q.dim(token));
  return nn::attention(q, rename(k, token, key), rename(v, token, key), depth, key, mask);
};

template <class X>
X block(Builder b, const Config& config, X x, auto attend) {
  const auto width = channel = config.width;
  const auto norm = [&](const char* name) { return nn::LayerNorm(b.scope(name), width, {.eps = config.eps}); };
  const auto dense = [&](const char* name, const auto& in, const auto& out, nn::Activation activation = {}) {
    return nn::Dense(b.scope(name), in, out,
                     {.activation = activation, .transposed = true, .init = config.initialiser});
  };
  const auto drop = [&](const auto& branch) { return nn::dropout(b, branch, config.dropout); };

  const auto fused = dense("attn.c_attn", width, hidden = 3 * width.size())(norm("ln_1")(x));
  const auto qkv =
      split(fused, hidden, role = 3, head = config.heads, depth = config.width / std::max(config.heads, 1));
  const auto mixed = attend(b.scope("attn"), at(qkv, role, 0), at(qkv, role, 1), at(qkv, role, 2));
  x += drop(dense("attn.c_proj", width, width)(merge(mixed, channel, head, depth)));

  const auto wide = dense("mlp.c_fc", width, hidden = config.hidden, config.activation)(norm("ln_2")(x));
  return x + drop(dense("mlp.c_proj", hidden = config.hidden, width)(wide));
}

// Ids [..., token] whose first has the position `start` give [..., token, channel].
// attend(builder, q, k, v) takes and gives [..., token, head, depth].
auto hidden_states(Builder root, const Config& config, auto ids, auto start, auto attend) {
  const Builder b = nn::optional_scope(root, "transformer");
  const auto width = channel = config.width;
  auto x = nn::Embeddings(b.scope("wte"), vocab = config.vocab, width, {.init = config.initialiser})(ids);
  x += nn::PositionEmbedding(b.scope("wpe"), position = config.positions, width, config.initialiser)(ids.dim(token),
                                                                                                     start);
  x = nn::dropout(b, x, config.dropout);
  for (int i = 0; i < config.layers; ++i) x = block(b.scope("h." + std::to_string(i)), config, x, attend);
  return x;
}

// Hidden states [..., channel] give [..., vocab].
auto logits(Builder root, const Config& config, auto x) {
  const Builder b = nn::optional_scope(root, "transformer");
  const auto width = channel = config.width;
  const nn::LayerNorm norm(b.scope("ln_f"), width, {.eps = config.eps});
  const Builder table = config.tied ? b.scope("wte") : root.scope("lm_head");
  return nn::Dense(table, width, vocab = config.vocab, {.bias = false, .init = config.initialiser})(norm(x));
}

// The logits of the token that follows the ids, of which the first has the position `start`. Keys and values are kept.
inline Tensor<f32, "vocab"> next_logits(Builder f, const Config& config, Tensor<i32, "token"> ids, Tensor<i32> start) {
  const auto slots = key = config.positions;
  const auto mask = nn::causal_mask(f, ids.dim(token), slots, start);
  const auto attend = [&](Builder layer, auto q, auto k, auto v) {
    const auto keys = nn::write_cache(layer, "keys", k, token, slots, start);
    const auto values = nn::write_cache(layer, "values", v, token, slots, start);
    return nn::attention(q, keys, values, depth, key, mask);
  };
  const auto x = hidden_states(f, config, ids, start, attend);
  return logits(f, config, at(x, token, f.extent(ids.dim(token)) - 1));
}

}  // namespace gpt2
