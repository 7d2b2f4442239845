// Chooses the tiles of a GPU's dots and chains without a GPU.
#pragma once

#include <cstdint>

namespace axle::lower {

// The bounds of a dot's extents. A tile spans `rows` and `columns`, and `matrices` counts the points of other axes.
struct DotShape {
  std::int64_t matrices;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  // What the ops after the dot take for each result, in additions and in bytes of memory.
  double operations;
  double bytes;
  // Whether it is for wgmma, and else how many multiply-adds a multiprocessor does in a cycle.
  bool is_mapped;
  double products;
};

// A second set of sums takes many registers, so only a longer sum of narrow floats has one.
inline constexpr std::int64_t longest_narrow_sum = 16384;

// For wgmma, always of 128 rows. Two warp groups share a task, or are two teams with a task each.
struct GroupTile {
  static constexpr std::int64_t rows = 128;

  std::int64_t columns;
  std::int64_t teams;
  bool is_paired;
};

GroupTile group_tile(const DotShape& dot);
// Into how many parts, of which none is shallower than `least_depth`, the depth is best cut. It may be 1.
std::int64_t depth_parts(const DotShape& dot, std::int64_t least_depth);

// What one query of a chain holds: `depth` of narrow operands, `values` sums, and `scores` floats for each key.
struct ChainShape {
  std::int64_t queries;
  std::int64_t depth;
  std::int64_t values;
  std::int64_t scores;
  // The narrow elements that each key takes in shared memory.
  std::int64_t staged;
};

struct ChainTile {
  std::int64_t warps;
  std::int64_t warp_queries;
  std::int64_t keys;
  // The tasks that share a multiprocessor, if they use wgmma.
  std::int64_t resident;
};

ChainTile chain_tile(const ChainShape& chain, bool is_mapped);

}  // namespace axle::lower
