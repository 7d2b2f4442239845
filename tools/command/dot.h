// An outline as a graph for Graphviz.
#pragma once

#include <string>

#include "lower/outline/outline.h"

namespace axle::command {

// An op with a body is one node, or if `opens_bodies`, a box around its ops.
std::string ops_as_dot(const lower::outline::Outline& outline, bool opens_bodies);

// Launches, and the buffers that pass between them. Figures are those at the bounds of the dynamic extents.
std::string launches_as_dot(const lower::outline::Outline& outline);

}  // namespace axle::command
