// Seeded random programs, with data to call them on.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <absl/status/statusor.h>
#include <axle/graph.h>

#include "tests/conformance/executable.h"

namespace axle::conformance {

struct RandomProgram {
  graph::Graph graph;
  // The same, with further outputs that bound the errors of the others.
  graph::Graph with_bounds;
  // For each output of `graph`, the output of `with_bounds` that bounds it, unless it is exact.
  std::vector<std::optional<std::size_t>> bounds;
  Weights weights;
  // The inputs of each call. None makes a call fail.
  std::vector<std::vector<Array>> calls;
};

absl::StatusOr<RandomProgram> random_program(std::uint64_t seed);

}  // namespace axle::conformance
