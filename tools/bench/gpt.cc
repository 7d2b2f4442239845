// The speed table's GPT-2: a training step with AdamW, and a step of greedy decoding.
#include "../../examples/models/gpt2.h"

using namespace gpt2;

constexpr Axis<"batch"> batch;

AXLE_MODEL(gpt_step, b) {
  const Config config(b);
  const auto ids = b.input<i32>("ids", batch = b.option("batch", 16), token = config.positions);
  const auto targets = b.input<i32>("targets", ids.dim(batch), ids.dim(token));
  const auto scores = logits(b, config, hidden_states(b, config, ids, 0, attend_within));
  const auto loss = nn::sparse_cross_entropy_mean(scores, targets, vocab);
  optim::minimize(b, loss, optim::AdamW{});
  b.output("loss", loss);
}

// The last id and its position are state, so calls can be enqueued one after another.
AXLE_MODEL(gpt_decode, b) {
  const Config config(b);
  const auto id = b.state<i32>("id");
  const auto start = b.state<i32>("start");
  const auto scores = next_logits(b, config, broadcast(id, token = 1), start);
  b.update(id, argmax(scores, vocab));
  b.update(start, (start + 1) % config.positions);
  b.output("logits", scores);
}
