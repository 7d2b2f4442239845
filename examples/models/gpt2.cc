// GPT-2 for generation. Both functions take ids and the position of the first, keep their keys and values in one
// cache, and give the logits of the token that follows.
#include "gpt2.h"

using namespace gpt2;

static void predict(Builder f, const Config& config, Tensor<i32, "token"> ids) {
  const auto start = f.input<i32>("start");
  const auto slots = key = config.positions;
  const auto mask = nn::causal_mask(f, ids.dim(token), slots, start);
  const auto attend = [&](Builder layer, auto q, auto k, auto v) {
    const auto keys = nn::write_cache(layer, "keys", k, token, slots, start);
    const auto values = nn::write_cache(layer, "values", v, token, slots, start);
    return nn::attention(q, keys, values, depth, key, mask);
  };
  const auto x = hidden_states(f, config, ids, start, attend);
  f.output("logits", logits(f, config, at(x, token, f.extent(ids.dim(token)) - 1)));
}

AXLE_MODEL(gpt2, b) {
  const Config config(b);
  const Builder prefill = b.function("prefill");
  predict(prefill, config, prefill.input<i32>("ids", token = up_to(config.positions)));
  const Builder decode = b.function("decode");
  predict(decode, config, broadcast(decode.input<i32>("id"), token = 1));
}
