// A Llama-style decoder: RMS norms, rotary positions, grouped heads and a gated feed-forward layer. Both functions take
// ids and the position of the first, keep their keys and values in one cache, and give the next token's logits.
#include <algorithm>
#include <string>

#include <axle/axle.h>

#include "decoder.h"

namespace {

using namespace axle;

constexpr Axis<"token"> token;
constexpr Axis<"key"> key;
constexpr Axis<"vocab"> vocab;
constexpr Axis<"channel"> channel;
constexpr Axis<"hidden"> hidden;
constexpr Axis<"inner"> inner;
constexpr Axis<"group"> group;  // heads that share their keys and values
constexpr Axis<"head"> head;    // within a group
constexpr Axis<"depth"> depth;

using States = Tensor<f32, "token", "channel">;

struct Llama {
  Builder b;
  NamedDim<"vocab"> words = vocab = b.option("vocab_size", 32000);
  NamedDim<"channel"> width = channel = b.option("hidden_size", 4096);
  NamedDim<"hidden"> wide = hidden = b.option("intermediate_size", 11008);
  int layers = b.option("num_hidden_layers", 32);
  int heads = std::max(b.option("num_attention_heads", 32), 1);
  int groups = std::max(b.option("num_key_value_heads", heads), 1);
  i64 head_size = b.option("head_dim", width.size() / heads);
  // The cache takes its memory at once, so it is shorter than most checkpoints allow. --set=context=N changes that.
  int context = b.option("context", std::min(b.option("max_position_embeddings", 2048), 2048));
  nn::RmsNormOptions norm = {.eps = b.option("rms_norm_eps", 1e-6)};
  nn::RotaryOptions rotary = {.base = b.option("rope_parameters.rope_theta", b.option("rope_theta", 1e4))};
  nn::Activation activation = nn::activation_named(b.option("hidden_act", "silu"));
  bool attention_bias = b.option("attention_bias", false);
  bool mlp_bias = b.option("mlp_bias", false);
  bool tied = b.option("tie_word_embeddings", false);

  States attend(Builder layer, States x, Tensor<i32> start) const {
    const auto project = [&](const char* name, const auto&... parts) {
      const nn::Dense dense(layer.scope(name), width, inner = (parts.size() * ...), {.bias = attention_bias});
      return split(dense(x), inner, parts...);
    };
    const auto q = project("q_proj", group = groups, head = heads / groups, depth = head_size);
    const auto k = project("k_proj", group = groups, depth = head_size);
    const auto v = project("v_proj", group = groups, depth = head_size);

    const auto positions = layer.iota(x.dim(token)) + start;
    const auto turn = [&](auto y) { return nn::rotary(layer, y, positions, depth, rotary); };
    const auto keys = nn::write_cache(layer, "keys", turn(k), token, key = context, start);
    const auto values = nn::write_cache(layer, "values", v, token, key = context, start);
    const auto mask = nn::causal_mask(layer, x.dim(token), key = context, start);
    const auto mixed = merge(nn::attention(turn(q), keys, values, depth, key, mask), inner, group, head, depth);
    return nn::Dense(layer.scope("o_proj"), mixed.dim(inner), width, {.bias = attention_bias})(mixed);
  }

  States feed_forward(Builder layer, States x) const {
    const nn::Dense gate(layer.scope("gate_proj"), width, wide, {.bias = mlp_bias, .activation = activation});
    const nn::Dense up(layer.scope("up_proj"), width, wide, {.bias = mlp_bias});
    const nn::Dense down(layer.scope("down_proj"), wide, width, {.bias = mlp_bias});
    return down(gate(x) * up(x));
  }

  Tensor<f32, "vocab"> next_logits(Builder f, Tensor<i32, "token"> ids, Tensor<i32> start) const {
    const Builder table = f.scope("model.embed_tokens");
    States x = nn::Embeddings(table, words, width)(ids);
    for (int i = 0; i < layers; ++i) {
      const Builder layer = f.scope("model.layers." + std::to_string(i));
      x += attend(layer.scope("self_attn"), nn::RmsNorm(layer.scope("input_layernorm"), width, norm)(x), start);
      x += feed_forward(layer.scope("mlp"), nn::RmsNorm(layer.scope("post_attention_layernorm"), width, norm)(x));
    }
    const auto last = nn::RmsNorm(f.scope("model.norm"), width, norm)(at(x, token, f.extent(x.dim(token)) - 1));
    return nn::Dense(tied ? table : f.scope("lm_head"), width, words, {.bias = false})(last);
  }
};

}  // namespace

AXLE_MODEL(llama, b) {
  b.require_option("model_type", "llama");
  for (const char* scaling : {"rope_scaling.type", "rope_scaling.rope_type", "rope_parameters.rope_type"}) {
    b.require_option(scaling, "default");
  }
  const Llama model = {b};
  decoder::define(b, model.context, [&](auto f, auto ids, auto start) { return model.next_logits(f, ids, start); });
}
