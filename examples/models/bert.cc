// A BERT sentence encoder, such as MiniLM: a padded batch of ids gives a unit vector for each sentence.
#include <algorithm>
#include <string>

#include <axle/axle.h>

namespace {

using namespace axle;

constexpr Axis<"batch"> batch;
constexpr Axis<"token"> token;
constexpr Axis<"key"> key;
constexpr Axis<"position"> position;
constexpr Axis<"segment"> segment;
constexpr Axis<"vocab"> vocab;
constexpr Axis<"channel"> channel;
constexpr Axis<"hidden"> hidden;
constexpr Axis<"head"> head;
constexpr Axis<"depth"> depth;

using States = Tensor<f32, "batch", "token", "channel">;
using Mask = Tensor<bool, "batch", "token">;

struct Bert {
  Builder b;
  int words = b.option("vocab_size", 30522);
  int positions = b.option("max_position_embeddings", 512);
  int segments = b.option("type_vocab_size", 2);
  NamedDim<"channel"> width = channel = b.option("hidden_size", 768);
  NamedDim<"hidden"> wide = hidden = b.option("intermediate_size", 3072);
  int heads = b.option("num_attention_heads", 12);
  i64 head_size = width.size() / std::max(heads, 1);
  int layers = b.option("num_hidden_layers", 12);
  double eps = b.option("layer_norm_eps", 1e-12);
  nn::Activation activation = nn::activation_named(b.option("hidden_act", "gelu"));

  States norm(Builder scope, States x) const { return nn::LayerNorm(scope.scope("LayerNorm"), width, {.eps = eps})(x); }

  States embed(Builder scope, Tensor<i32, "batch", "token"> ids) const {
    States x = nn::Embeddings(scope.scope("word_embeddings"), vocab = words, width)(ids);
    x += nn::Embeddings(scope.scope("token_type_embeddings"), segment = segments, width)(b.full<i32>(0));
    x += nn::PositionEmbedding(scope.scope("position_embeddings"), position = positions, width)(ids.dim(token));
    return norm(scope, x);
  }

  States attend(Builder scope, States x, Mask is_word) const {
    const auto project = [&](const char* name) {
      return split(nn::Dense(scope.scope(name), width, width)(x), channel, head = heads, depth = head_size);
    };
    const auto q = project("self.query");
    const auto k = rename(project("self.key"), token, key);
    const auto v = rename(project("self.value"), token, key);
    const auto mixed = merge(nn::attention(q, k, v, depth, key, rename(is_word, token, key)), channel, head, depth);
    return norm(scope.scope("output"), x + nn::Dense(scope.scope("output.dense"), width, width)(mixed));
  }

  States feed_forward(Builder scope, States x) const {
    const nn::Dense up(scope.scope("intermediate.dense"), width, wide, {.activation = activation});
    const nn::Dense down(scope.scope("output.dense"), wide, width);
    return norm(scope.scope("output"), x + down(up(x)));
  }
};

}  // namespace

AXLE_MODEL(bert, b) {
  b.require_option("model_type", "bert");
  b.require_option("position_embedding_type", "absolute");
  const Bert bert = {b};
  const auto ids = b.input<i32>("ids", batch = up_to(32), token = up_to(bert.positions));
  const auto lengths = b.input<i32>("lengths", ids.dim(batch));
  const Mask is_word = broadcast(lengths, ids.dim(token)) > b.iota(ids.dim(token));

  const Builder root = nn::optional_scope(b, "bert");
  States x = bert.embed(root.scope("embeddings"), ids);
  for (int i = 0; i < bert.layers; ++i) {
    const Builder layer = root.scope("encoder.layer." + std::to_string(i));
    x = bert.feed_forward(layer, bert.attend(layer.scope("attention"), x, is_word));
  }

  // The sum stands for the mean, since only the direction counts.
  const auto pooled = b.option("pool_first_token", false) ? at(x, token, 0) : sum(where(is_word, x, 0), token);
  b.output("embeddings", pooled / maximum(sqrt(sum(pooled * pooled, channel)), 1e-12));
}
