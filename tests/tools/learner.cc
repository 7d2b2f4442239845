// Trains with every kind of state that a checkpoint holds. checkpoints/ has its saved runs, so its names must stay.
#include <axle/axle.h>
using namespace axle;

constexpr Axis<"token"> token;
constexpr Axis<"vocab"> vocab;
constexpr Axis<"in"> in;
constexpr Axis<"out"> out;

AXLE_MODEL(learner, b) {
  const auto table = b.param<f32>("table", init::normal(), vocab = b.option("vocab", 11), in = 4);
  const auto mix = b.param<f32>("mix", init::xavier(in, out), out = 4, in = 4);
  const auto gain = b.param<bf16>("gain", init::constant(1), out = 4);
  const auto ids = b.input<i32>("ids", token = up_to(8));
  const auto hidden = nn::dropout(b, tanh(dot(nn::embedding(table, ids, vocab), mix, in)), 0.2) * cast<f32>(gain);
  const auto loss = nn::sparse_cross_entropy_mean(dot(rename(hidden, out, in), table, in), (ids + 1) % 11, vocab);
  const auto rate = optim::cosine_schedule(b, {.peak = 0.1, .warmup = 2, .steps = 20});
  optim::minimize(b, loss,
                  {{{table, gain}, optim::AdamW{.rate = rate}},
                   {{mix}, optim::SGD{.rate = rate, .momentum = 0.9}, optim::Constraint::bidirectional_spectral_norm}},
                  {.clip = 1, .accumulate = 2});
  b.output("loss", loss);
  b.function("peek").output("gain", gain);
}
