// One all-reduce of `elements` floats, and next to no other work.
#include <axle/axle.h>
using namespace axle;

constexpr Axis<"batch"> batch;
constexpr Axis<"element"> element;

AXLE_MODEL(messages, b) { b.output("total", sum(b.input<f32>("x", batch = 2, element = up_to(1 << 24)), batch)); }
