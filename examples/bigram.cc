// A byte bigram model: the mean loss of predicting each target from the byte before it.
#include <axle/axle.h>
using namespace axle;

constexpr Axis<"batch"> batch;
constexpr Axis<"token"> token;
constexpr Axis<"vocab"> vocab;
constexpr Axis<"next"> next;

AXLE_MODEL(bigram, b) {
  auto table = b.param<f32>("table", vocab = 256, next = 256);
  auto ids = b.input<i32>("ids", batch = up_to(64), token = up_to(512));
  auto targets = b.input<i32>("targets", token = up_to(512), batch = up_to(64));
  Tensor<f32, "batch", "token", "next"> logits = nn::embedding(table, ids, vocab);
  b.output("loss", nn::sparse_cross_entropy_mean(logits, targets, next));
}
