// T5 for beam search. `encode` takes a padded batch of sentences, and each `decode` extends some of their hypotheses by
// a token. After `select`, `decode_selected` does the same but scores only a shortlist of the vocabulary.
#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include <axle/axle.h>

namespace {

using namespace axle;

constexpr Axis<"batch"> batch;
constexpr Axis<"beam"> beam;
constexpr Axis<"parent"> parent;  // the beams of the step before
constexpr Axis<"token"> token;
constexpr Axis<"source"> source;  // tokens of the input, as keys
constexpr Axis<"target"> target;  // tokens of the output, as keys
constexpr Axis<"distance"> distance;
constexpr Axis<"bucket"> bucket;
constexpr Axis<"vocab"> vocab;
constexpr Axis<"choice"> choice;
constexpr Axis<"channel"> channel;
constexpr Axis<"hidden"> hidden;
constexpr Axis<"inner"> inner;
constexpr Axis<"head"> head;
constexpr Axis<"depth"> depth;

// Near distances have a bucket each, and far ones share theirs on a logarithmic scale.
int bucket_of(int length, int buckets, int reach) {
  const int exact = buckets / 2;
  if (length < exact) return length;
  const float share = std::log(1.0F * length / exact) / static_cast<float>(std::log(1.0 * reach / exact));
  return std::min(exact + static_cast<int>(share * (buckets - exact)), buckets - 1);
}

struct T5 {
  Builder b;
  NamedDim<"vocab"> words = vocab = b.option("vocab_size", 32128);
  NamedDim<"channel"> width = channel = b.option("d_model", 512);
  NamedDim<"hidden"> wide = hidden = b.option("d_ff", 2048);
  NamedDim<"head"> heads = head = b.option("num_heads", 8);
  NamedDim<"depth"> head_size = depth = b.option("d_kv", 64);
  int encoder_layers = b.option("num_layers", 6);
  int decoder_layers = b.option("num_decoder_layers", encoder_layers);
  int buckets = b.option("relative_attention_num_buckets", 32);
  int reach = b.option("relative_attention_max_distance", 128);
  double eps = b.option("layer_norm_epsilon", 1e-6);
  std::string feed_forward_kind = b.option("feed_forward_proj", "relu");
  bool says_tied = b.option("tie_word_embeddings", true);
  bool scaled = b.option("scale_decoder_outputs", says_tied);
  // `transformers` 5 saves every T5 as tied, so only the weights tell whether one like Flan-T5 has a head of its own.
  bool tied = says_tied && (scaled || !b.has_weight("lm_head"));
  // The caches take their memory at once, in proportion to these.
  NamedDim<"batch"> sentences = batch = up_to(b.option("batch", 8));
  int beams = b.option("beams", 4);
  int length = b.option("length", 256);

  auto norm(Builder scope, auto x) const { return nn::RmsNorm(scope, width, {.eps = eps})(x); }
  static auto linear(Builder scope, const auto& in, const auto& out, nn::Activation activation = {}) {
    return nn::Dense(scope, in, out, {.bias = false, .activation = activation});
  }
  auto project(Builder scope, auto x) const {
    return split(linear(scope, width, inner = heads.size() * head_size.size())(x), inner, heads, head_size);
  }
  auto attend(Builder scope, auto x, auto k, auto v, auto key, auto mask) const {
    const auto q = project(scope.scope("q"), x);
    const auto mixed = merge(nn::attention(q, k, v, depth, key, mask, {.scale = 1}), inner, head, depth);
    return linear(scope.scope("o"), mixed.dim(inner), width)(mixed);
  }

  auto feed_forward(Builder layer, auto x) const {
    const Builder scope = layer.scope("DenseReluDense");
    const bool gated = feed_forward_kind.starts_with("gated-");
    const auto activation = nn::activation_named(
        feed_forward_kind == "gated-gelu" ? "gelu_new" : feed_forward_kind.substr(feed_forward_kind.find('-') + 1));
    const auto normed = norm(layer.scope("layer_norm"), x);
    auto y = linear(scope.scope(gated ? "wi_0" : "wi"), width, wide, activation)(normed);
    if (gated) y *= linear(scope.scope("wi_1"), width, wide)(normed);
    return linear(scope.scope("wo"), wide, width)(y);
  }

  // What each head adds to the score of a key that is `ahead` of its query. All layers share the first one's table.
  auto position_bias(Builder stack, auto ahead, bool looks_ahead) const {
    const int each_way = looks_ahead ? buckets / 2 : buckets;
    std::vector<int> table;
    for (int i = -reach; i <= reach; ++i) {
      table.push_back(bucket_of(std::abs(i), each_way, reach) + (looks_ahead && i > 0 ? each_way : 0));
    }
    const auto ids = gather(b.constant<i32>(table, distance = 2 * reach + 1),
                            minimum(maximum(ahead, -reach), reach) + reach, distance);
    return nn::Embeddings(stack.scope("block.0.layer.0.SelfAttention.relative_attention_bias"), bucket = buckets,
                          heads)(ids);
  }

  auto memory(Builder scope, const char* name) const {
    return scope.state<f32>(name, sentences, heads, source = up_to(length), head_size);
  }
  auto history(Builder scope, const char* name) const {
    return scope.state<f32>(name, sentences, parent = up_to(beams), heads, target = up_to(length), head_size);
  }
  auto source_mask() const { return b.state<bool>("source_mask", sentences, source = up_to(length)); }

  void encode(Builder f) const {
    const auto ids = f.input<i32>("ids", sentences, token = up_to(length));
    const auto lengths = f.input<i32>("lengths", sentences);
    const auto keys = source = ids.dim(token);
    const auto is_word = broadcast(lengths, keys) > f.iota(keys);
    const auto ahead = f.iota(keys) - broadcast(f.iota(ids.dim(token)), keys);
    const auto bias = broadcast(position_bias(f.scope("encoder"), ahead, true), sentences);
    const auto mask = where(is_word, bias, -std::numeric_limits<double>::infinity());

    auto x = nn::Embeddings(f.scope("shared"), words, width)(ids);
    for (int i = 0; i < encoder_layers; ++i) {
      const Builder block = f.scope("encoder.block." + std::to_string(i) + ".layer");
      const Builder own = block.scope("0.SelfAttention");
      const auto normed = norm(block.scope("0.layer_norm"), x);
      const auto others = rename(normed, token, source);
      x += attend(own, normed, project(own.scope("k"), others), project(own.scope("v"), others), source, mask);
      x += feed_forward(block.scope("1"), x);
    }

    const auto encoded = rename(norm(f.scope("encoder.final_layer_norm"), x), token, source);
    f.update(source_mask(), is_word);
    for (int i = 0; i < decoder_layers; ++i) {
      const Builder block = f.scope("decoder.block." + std::to_string(i) + ".layer");
      for (const char* role : {"k", "v"}) {
        f.update(memory(block.scope("memory"), role), project(block.scope("1.EncDecAttention").scope(role), encoded));
        // Each sentence starts with one hypothesis, which is empty.
        f.update(history(block.scope("history"), role),
                 f.full<f32>(0, sentences, parent = 1, heads, target = 0, head_size));
      }
    }
  }

  // Each beam continues one of the last step's with a token. `score` is the last layer.
  void decode(Builder f, const auto& score) const {
    const auto ids = f.input<i32>("ids", sentences, beam = up_to(beams));
    const auto parents = f.input<i32>("parents", sentences, beam = up_to(beams));
    const auto append = [&](Builder block, const char* role, auto x) {
      const auto past = history(block.scope("history"), role);
      const auto fresh = broadcast(project(block.scope("0.SelfAttention").scope(role), x), target = 1);
      const auto all = concat(target, gather(past, parents, parent), fresh);
      f.update(past, rename(all, beam, parent));
      return all;
    };

    auto x = nn::Embeddings(f.scope("shared"), words, width)(ids);
    for (int i = 0; i < decoder_layers; ++i) {
      const Builder block = f.scope("decoder.block." + std::to_string(i) + ".layer");
      const auto normed = norm(block.scope("0.layer_norm"), x);
      const auto k = append(block, "k", normed);
      const auto v = append(block, "v", normed);
      const auto bias = position_bias(f.scope("decoder"), f.iota(k.dim(target)) + 1 - f.extent(k.dim(target)), false);
      x += attend(block.scope("0.SelfAttention"), normed, k, v, target, bias);
      x += attend(block.scope("1.EncDecAttention"), norm(block.scope("1.layer_norm"), x),
                  memory(block.scope("memory"), "k"), memory(block.scope("memory"), "v"), source, source_mask());
      x += feed_forward(block.scope("2"), x);
    }
    x = norm(f.scope("decoder.final_layer_norm"), x);
    f.output("log_probabilities",
             nn::log_softmax(score(scaled ? x / std::sqrt(width.size()) : x), score.output_dim().name));
  }
};

}  // namespace

AXLE_MODEL(t5, b) {
  b.require_option("model_type", "t5");
  const T5 t5 = {b};
  const auto score = T5::linear(b.scope(t5.tied ? "shared" : "lm_head"), t5.width, t5.words);
  t5.encode(b.function("encode"));
  t5.decode(b.function("decode"), score);

  const Builder select = b.function("select");
  const auto shortlist = select.input<i32>("ids", choice = up_to(std::min<i64>(t5.words.size(), 16384)));
  t5.decode(b.function("decode_selected"), score.select_weights(select, shortlist, shortlist.dim(choice)));
}
