// The speed table's training step: GPT-2's forward pass, its backward pass and AdamW.
#include "../../examples/models/gpt2.h"

using namespace gpt2;

constexpr Axis<"batch"> batch;

AXLE_MODEL(gpt_step, b) {
  const Config config(b);
  b.require_option("dtype", "f32");
  const auto ids = b.input<i32>("ids", batch = b.option("batch", 16), token = config.positions);
  const auto targets = b.input<i32>("targets", ids.dim(batch), ids.dim(token));
  const auto scores = logits(b, config, hidden_states(b, config, ids, 0, attend_within));
  const auto loss = nn::sparse_cross_entropy_mean(scores, targets, vocab);
  optim::minimize(b, loss, optim::AdamW{});
  b.output("loss", loss);
}
