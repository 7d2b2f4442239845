// A model for the command's tests, with a second function and an option.
#include <axle/axle.h>
using namespace axle;

constexpr Axis<"row"> row;
constexpr Axis<"column"> column;

AXLE_MODEL(small, b) {
  auto scale = b.param<f32>("scale", column = 3);
  auto x = b.input<f32>("x", row = up_to(2000), column = 3);
  b.output("y", x * scale + b.option<double>("shift", 0));
  b.output("total", sum(x));

  auto divide = b.function("divide");
  auto numerator = divide.input<i32>("numerator", row = up_to(8));
  auto divisor = divide.input<i32>("divisor", row = up_to(8));
  divide.output("quotient", numerator / divisor);
  divide.output("exact", numerator % divisor == 0);

  auto following = b.function("following");
  following.output(
      "picked", gather(following.param<f32>("scale", column = 3), following.input<i32>("ids", row = 64) + 1, column));
}
