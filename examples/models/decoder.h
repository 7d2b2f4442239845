// The functions of a model that generates text. All keep their keys and values in one cache.
#pragma once

#include <axle/axle.h>

namespace decoder {

using namespace axle;

// next_logits(builder, ids, start) gives the logits of the token that follows the ids, whose first is at `start`.
void define(Builder b, int context, auto next_logits) {
  constexpr Axis<"token"> token;
  constexpr Axis<"vocab"> vocab;

  const Builder prefill = b.function("prefill");
  const auto ids = prefill.input<i32>("ids", token = up_to(context));
  prefill.output("logits", next_logits(prefill, ids, prefill.input<i32>("start")));

  const Builder decode = b.function("decode");
  const auto id = broadcast(decode.input<i32>("id"), token = 1);
  decode.output("logits", next_logits(decode, id, decode.input<i32>("start")));

  // After `seek`, each `advance` reads the last id and gives the likeliest next one. That stays in the session, so a
  // GPU can be given many calls without waiting for any.
  const Builder seek = b.function("seek");
  seek.update(seek.state<i32>("greedy.id"), seek.input<i32>("id"));
  seek.update(seek.state<i32>("greedy.start"), seek.input<i32>("start"));

  const Builder advance = b.function("advance");
  const auto last = advance.state<i32>("greedy.id");
  const auto start = advance.state<i32>("greedy.start");
  const auto next = argmax(next_logits(advance, broadcast(last, token = 1), start), vocab);
  advance.update(last, next);
  advance.update(start, start + 1);
  advance.output("id", next);
}

}  // namespace decoder
