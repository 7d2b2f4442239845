// Trains the classifier on points that it makes up, and saves it.
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <axle/runtime/array.h>

#include "spiral.h"

namespace spiral = axle::models::spiral;
using axle::runtime::Array;

void check(const axle::runtime::Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "%s\n", status.message());
  std::exit(1);
}

int main() {
  constexpr int count = 300;
  Array<float, "point", "xy"> points(count, 2);
  Array<int, "point"> arms(count);
  for (int i = 0; i < count; ++i) {
    const float radius = 0.1F + static_cast<float>(i) / count;
    const float angle = 4 * radius + 2.094F * static_cast<float>(i % 3);
    points.row(i)[0] = radius * std::cos(angle);
    points.row(i)[1] = radius * std::sin(angle);
    arms.elements()[i] = i % 3;
  }

  auto model = spiral::Model::load();  // with no weights, params take their initialisers
  check(model.status());
  auto session = spiral::Session::create(*model);
  check(session.status());
  for (int step = 0; step <= 400; ++step) {
    float loss = 0;
    check(session->train(points, arms, &loss));
    if (step % 400 == 0) std::printf("step %d: loss %.1f\n", step, loss);
  }
  check(session->save("spiral.safetensors"));
}
