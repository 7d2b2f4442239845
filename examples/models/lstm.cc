// Each call is one training step of an LSTM: the forward pass, the backward pass through time, and AdamW.
#include "lstm.h"

using namespace recurrent;

AXLE_MODEL(lstm, b) {
  const auto ids = b.input<i32>("ids", batch = up_to(256), token = up_to(4096));
  const auto targets = b.input<i32>("targets", ids.dim(batch), ids.dim(token));
  const auto loss = mean_loss(b, Config(b), ids, targets);
  optim::minimize(b, loss, optim::AdamW{.rate = b.option("rate", 1e-3)});
  b.output("loss", loss);
}
