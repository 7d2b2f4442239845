// Schedules for the nests that the general cost model does not cover: fat dots on a CPU, and chains.
#pragma once

#include "lower/tiling/schedule.h"

namespace axle::lower {

std::optional<Schedule> schedule_dots(const Nest& nest, const Machine& machine);

}  // namespace axle::lower
