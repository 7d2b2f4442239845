// The speed table's recurrent training step: an LSTM's forward pass, its backward pass and AdamW.
#include "../../examples/models/lstm.h"

using namespace recurrent;

AXLE_MODEL(lstm_step, b) {
  b.require_option("dtype", "f32");
  const auto ids = b.input<i32>("ids", batch = b.option("batch", 32), token = b.option("tokens", 128));
  const auto loss = mean_loss(b, Config(b), ids, b.input<i32>("targets", ids.dim(batch), ids.dim(token)));
  optim::minimize(b, loss, optim::AdamW{});
  b.output("loss", loss);
}
