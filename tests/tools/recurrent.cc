// A causal convolution and a recurrence, for the tests of dumps.
#include <axle/axle.h>
using namespace axle;

namespace axes {
constexpr Axis<"time"> time;
constexpr Axis<"tap"> tap;
constexpr Axis<"unit"> unit;
}  // namespace axes

AXLE_MODEL(recurrent, b) {
  auto x = b.input<f32>("x", axes::time = up_to(100), axes::unit = 8);
  auto filter = b.param<f32>("filter", axes::tap = 3);
  auto smooth = dot(window(x, axes::time, axes::tap = 3, {.padding = 2, .padding_after = 0}), filter, axes::tap);
  auto [last, all] = scan(axes::time, b.full<f32>(0, axes::unit = 8), smooth, [](auto state, auto step) {
    auto next = tanh(step + mean(state));
    return std::pair{next, next};
  });
  b.output("last", last);
  b.output("all", all);
}
