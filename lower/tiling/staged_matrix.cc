#include "lower/tiling/staged_matrix.h"

#include <axle/abi.h>

namespace axle::lower {
namespace {

using mlir::Value;

// TMA wants every stride to be a multiple of 16 bytes.
constexpr std::int64_t aligned_elements = 8;
// Its coordinates have 32 bits, and may pass the end by a tile.
constexpr std::int64_t longest_axis = 1 << 30;

Extent stride_along(const Nest& nest, const Access& read, int axis) {
  Extent sum = 0;
  for (const auto [term, index] : llvm::enumerate(read.indices())) {
    if (index == nest.variable(axis)) sum = sum + read.stride(term);
  }
  return sum;
}

// What the indices that are no axes add up to.
Extent fixed_offset(const Access& read) {
  Extent sum = 0;
  for (const auto [term, index] : llvm::enumerate(read.indices())) {
    auto extent = index.getDefiningOp<tile::ExtentOp>();
    sum = sum + read.stride(term) * (extent ? extent.getExtent() : Extent(tile::known_integer(index).value_or(0)));
  }
  return sum;
}

// In the order of a tile.matrix's corner.
llvm::SmallVector<int> corner_axes(const Nest& nest, const StagedMatrix& matrix) {
  llvm::SmallVector<int> axes = {matrix.across};
  llvm::append_range(axes, llvm::reverse(matrix.depths));
  for (const int axis : axes_in(nest.axes_of(matrix.read.op()))) {
    if (!llvm::is_contained(axes, axis) && stride_along(nest, matrix.read, axis) != 0) axes.push_back(axis);
  }
  return axes;
}

// In the order of a tensor map, whose first is contiguous.
llvm::SmallVector<int> map_axes(const Nest& nest, const StagedMatrix& matrix) {
  llvm::SmallVector<int> axes = corner_axes(nest, matrix);
  if (stride_along(nest, matrix.read, matrix.across) != 1) std::swap(axes[0], axes[1]);
  return axes;
}

}  // namespace

bool StagedMatrix::can_be_mapped(const Nest& nest) const {
  const llvm::SmallVector<int> axes = map_axes(nest, *this);
  const auto may_be_aligned = [](const Extent& elements) {
    return !elements.is_static() || elements.is_multiple_of(aligned_elements);
  };
  const auto suits = [&](int axis) {
    const Extent stride = stride_along(nest, read, axis);
    return nest.extent(axis).bound() <= longest_axis &&
           (axis == axes.front() ? stride == 1 : stride != 0 && may_be_aligned(stride));
  };
  // It fills with zeros only what lies past the extent.
  const bool has_whole_slices =
      !nest.is_limited(depths.back()) &&
      tile::AxisOp(nest.axes[depths.back()]).getChunk().value_or(0).is_multiple_of(AXLE_BOX_SIDE);
  return is_narrow_float(tile::dtype_of(read.buffer())) && has_whole_slices && axes.size() <= AXLE_MAP_RANK &&
         llvm::all_of(axes, suits) && may_be_aligned(fixed_offset(read));
}

Value StagedMatrix::write(KernelBuilder& b, AxisLoops& loops, const Nest& nest, std::int64_t width,
                          bool is_mapped) const {
  const auto stride = [&](int axis) { return b.extent(stride_along(nest, read, axis)); };
  llvm::SmallVector<Value> corner;
  Value offset = b.extent(fixed_offset(read));
  for (const int axis : corner_axes(nest, *this)) {
    corner.push_back(loops.range_of(axis).begin);
    offset = b.add(offset, b.multiply(corner.back(), stride(axis)));
  }
  const bool is_whole = !nest.is_limited(across) && nest.extent(across).is_multiple_of(width) &&
                        (has_axis(nest.grid, across) || nest.extent(across).least() > 0);
  const Value count = is_whole ? b.integer(width) : b.subtract(loops.range_of(across).end, corner.front());

  mlir::IntegerAttr map;
  if (is_mapped) {
    const llvm::SmallVector<int> axes = map_axes(nest, *this);
    // The fields of an AxleTensorMap after its buffer.
    std::vector<Extent> words = {fixed_offset(read), std::ssize(axes)};
    const std::size_t extents = words.size();
    words.resize(sizeof(AxleTensorMap) / sizeof(std::int64_t) - 1, 0);
    for (const auto [i, axis] : llvm::enumerate(axes)) {
      words[extents + i] = nest.extent(axis);
      words[extents + AXLE_MAP_RANK + i] = stride_along(nest, read, axis);
    }
    map = b.getI64IntegerAttr(b.tensor_map(read.buffer(), words));
  }
  const Value buffer = b.capture(read.buffer());
  const Value across_stride = stride(across);
  return tile::MatrixOp::create(b, buffer.getType(), buffer, offset, count, across_stride,
                                llvm::map_to_vector(depths, stride), width, map,
                                map ? mlir::ValueRange(corner) : mlir::ValueRange());
}

}  // namespace axle::lower
