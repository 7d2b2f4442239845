// A model whose names are keywords, macros, or names that the generated header uses itself.
#include <axle/axle.h>
using namespace axle;

constexpr Axis<"int"> keyword;

AXLE_MODEL(union, b) {
  int factor = 0;
  for (const char* name : {"default", "reset", "load", "program", "errno", "step_host", "step"}) {
    auto f = b.function(name);
    auto weight = f.param<f32>("*/ \"gewicht\xc3\xa9\" $name\n#error ?\?/");
    auto x = f.input<f32>("class", keyword = up_to(4));
    auto shift = f.input<f32>("session");
    f.output("arguments", sum(x + shift) * weight * ++factor);
  }
}
