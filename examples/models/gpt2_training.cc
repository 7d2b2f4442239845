// GPT-2 for training. `step` is the forward pass, the backward pass and AdamW in one call.
#include "gpt2.h"

using namespace gpt2;

constexpr Axis<"batch"> batch;

static Tensor<f32> mean_loss(Builder f, const Config& config) {
  const auto ids = f.input<i32>("ids", batch = up_to(1024), token = up_to(config.positions));
  const auto targets = f.input<i32>("targets", ids.dim(batch), ids.dim(token));
  const auto scores = logits(f, config, hidden_states(f, config, ids, 0, attend_within));
  const auto loss = nn::sparse_cross_entropy_mean(scores, targets, vocab);
  f.output("loss", loss);
  return loss;
}

// It rises over the first twentieth of a run and falls over the last half. Its length is an input, so a run can be
// made longer without compiling again.
static Tensor<f32> learning_rate(Builder f) {
  const auto peak = f.input<f32>("peak_rate");
  const auto steps = cast<f32>(f.input<i32>("steps"));
  const auto taken = cast<f32>(optim::steps(f));
  return peak * minimum(minimum(20 * (taken + 1), 2 * (steps - taken)) / steps, 1);
}

AXLE_MODEL(gpt2_training, b) {
  Config config(b);
  mean_loss(b.function("evaluate"), config);

  const Builder step = b.function("step");
  config.dropout = b.option("resid_pdrop", 0.1);
  const auto loss = mean_loss(step, config);
  const auto rate = learning_rate(step);
  // Biases and norms do not decay.
  std::vector<Value> matrices;
  std::vector<Value> vectors;
  for (const Value param : b.params()) (param.type().dims.size() > 1 ? matrices : vectors).push_back(param);
  const auto adam = [&](double decay) { return optim::AdamW{.rate = rate, .beta2 = 0.99, .weight_decay = decay}; };
  step.output("skipped", optim::minimize(step, loss, {{matrices, adam(0.1)}, {vectors, adam(0)}}, {.clip = 1}).skipped);
}
