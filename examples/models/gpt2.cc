// GPT-2 for generation.
#include "gpt2.h"

#include "decoder.h"

AXLE_MODEL(gpt2, b) {
  const gpt2::Config config(b);
  decoder::define(b, config.positions,
                  [&](auto f, auto ids, auto start) { return gpt2::next_logits(f, config, ids, start); });
}
