// What ldmatrix and mma.sync do to the registers of a warp, as the PTX manual defines it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <axle/dtype.h>

namespace axle::runtime::cuda {

inline constexpr int warp_size = 32;

// One thread's operands, laid out as AxleEmulatedThread says.
struct MatrixOperands {
  std::uint32_t* registers = nullptr;
  const std::byte* row = nullptr;
};

using WarpOperands = std::array<MatrixOperands, warp_size>;

// ldmatrix.sync.aligned.m8n8.x4.b16, with or without .trans.
void load_matrices(const WarpOperands& warp, bool transposed);
// mma.sync.aligned.row.col: for i8, m16n8k32 with s32 sums that wrap, and else m16n8k16 with f32 sums. A GPU leaves the
// order and the rounding of those open.
void multiply_matrices(const WarpOperands& warp, DType dtype);

}  // namespace axle::runtime::cuda
