// What does not change from one step of a scan to the next.
#pragma once

#include "lower/tiling/nest.h"

namespace axle::lower {

// Whether the access is in a scan, goes to the same places in every step, and finds no other access writing there.
bool is_same_in_each_step(const Access& access);

}  // namespace axle::lower
