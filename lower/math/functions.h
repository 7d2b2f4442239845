// The elementary functions on lanes of f32 or f64. Their edge cases are those of C.
#pragma once

#include "lower/math/lanes.h"

namespace axle::lower::lanes {

Lanes exp(Lanes x);
// `x.low` must be small wherever `x.high` is finite.
Lanes exp(const Wide& x);
Lanes tanh(Lanes x);
// As a loose tile.map allows.
Lanes rough_exp(Lanes x);
Lanes rough_tanh(Lanes x);
Lanes erf(Lanes x);

Lanes log(Lanes x);
Lanes log1p(Lanes x);
Lanes pow(Lanes x, Lanes y);

Lanes sin(Lanes x);
Lanes cos(Lanes x);
Lanes fmod(Lanes x, Lanes y);

// ln(2), with a high part short enough that its product with any exponent is exact.
inline Wide ln2_like(Lanes x) {
  if (x.is_f32()) return {x.constant(0x1.62e4p-1), x.constant(0x1.7f7d1cp-20)};
  return {x.constant(0x1.62e42fefa38p-1), x.constant(0x1.ef35793c7673p-45)};
}

}  // namespace axle::lower::lanes
