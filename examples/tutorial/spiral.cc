// A classifier that tells which of three spiral arms a point lies on.
#include <axle/axle.h>
using namespace axle;

constexpr Axis<"point"> point;
constexpr Axis<"xy"> xy;
constexpr Axis<"hidden"> hidden;
constexpr Axis<"arm"> arm;

auto scores(Builder b) {
  auto points = b.input<f32>("points", point = up_to(1024), xy = 2);
  const nn::Dense first(b.scope("first"), xy = 2, hidden = 64);
  const nn::Dense last(b.scope("last"), hidden = 64, arm = 3);
  return last(nn::relu(first(points)));
}

AXLE_MODEL(spiral, b) {
  auto train = b.function("train");
  auto logits = scores(train);
  auto arms = train.input<i32>("arms", logits.dim(point));
  auto loss = nn::sparse_cross_entropy_mean(logits, arms, arm);
  optim::minimize(train, loss, optim::Adam{.rate = 0.02});
  train.output("loss", loss);

  auto predict = b.function("predict");
  predict.output("arms", argmax(scores(predict), arm));
}
