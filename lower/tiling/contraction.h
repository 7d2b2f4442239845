// The roles that a nest's axes play in a dot.
#pragma once

#include <optional>

#include "lower/tiling/nest.h"

namespace axle::lower {

// Rows that lie more bytes apart than this crowd into few sets of the cache.
inline constexpr std::int64_t friendly_stride = 1024;

// `left` varies along batch, rows and depth, and `right` along batch, columns and depth.
struct Contraction {
  tile::FoldOp fold;
  mlir::Value left;
  mlir::Value right;
  AxisSet batch = 0;
  AxisSet rows = 0;
  AxisSet columns = 0;
  AxisSet depth = 0;
};

// A dot whose results are the scores of a reduction over `keys`, as in attention. Keys are among its rows if they can
// be; its columns are then the queries.
struct Chain {
  Contraction scores;
  AxisSet keys = 0;
  // The input of the reduction that comes from the scores, and the one that this weighs, if any.
  mlir::Value weights = {};
  mlir::Value weighed = {};
  // The axes that the second adds to those of the first.
  AxisSet values = 0;
};

// Whether the nest is a dot of words in blocks, each with a scale. Its operands lie well, and it is always fat.
bool sums_blocks(const Nest& nest);
// For such a nest, or one whose only fold is a dot. The columns are the side that best fills a vector.
std::optional<Contraction> as_contraction(const Nest& nest);
std::optional<Chain> as_chain(const Nest& nest);

// The read that gives an operand, perhaps through a cast.
std::optional<Access> read_behind(mlir::Value operand);
// The same, if its indices are only axes and constants, as a GPU's tiles need.
std::optional<Access> strided_read_behind(mlir::Value operand);

// Whether the operand is read from memory that is contiguous along one of the axes.
bool lies_along(const Nest& nest, mlir::Value operand, AxisSet axes);
// Whether the operand is overlapping windows, a copy of which would be many times the size of what they read.
bool is_unfolded(const Nest& nest, mlir::Value operand);
// Whether the operand is a weight that lies as a CPU wants its right operand, with this axis in lanes.
bool is_packed_weight(const Nest& nest, mlir::Value operand, int axis);

// The one of `columns` that goes in lanes.
int lane_axis(const Nest& nest, const Contraction& contraction);

}  // namespace axle::lower
