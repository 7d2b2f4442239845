// A GPU's schedule for a linear layer on a few tokens, which would fill few tiles of the tensor cores.
#pragma once

#include <optional>

#include "lower/tiling/schedule.h"

namespace axle::lower {

// A dot with a matrix of weights, in which both operands lie along the one axis that is summed.
class FewRows {
 public:
  static std::optional<FewRows> of(const Nest& nest);

  Extent tokens() const { return nest_.points(tokens_); }
  // From this many tokens on, tiles are faster.
  std::int64_t tokens_for_tiles() const;
  Schedule schedule(const Machine& machine) const;

 private:
  FewRows(const Nest& nest, const Access& weight, AxisSet tokens, AxisSet outputs, int depth)
      : nest_(nest), weight_(weight), tokens_(tokens), outputs_(outputs), depth_(depth) {}

  const Nest& nest_;
  Access weight_;
  AxisSet tokens_;
  AxisSet outputs_;
  int depth_;
};

}  // namespace axle::lower
