// The positions are the manual's formulas in its own terms, and share nothing with the compiler's.
#include "runtime/cuda/warp_matrices.h"

#include <bit>
#include <cstring>

#include <axle/narrow_float.h>

namespace axle::runtime::cuda {
namespace {

// Element i of a fragment, whose registers hold four bytes or two floats each, the first in the low bits.
double element(const std::uint32_t* fragment, int i, DType dtype) {
  if (dtype == DType::i8) return static_cast<std::int8_t>(fragment[i / 4] >> (i % 4 * 8));
  const auto bits = static_cast<std::uint16_t>(fragment[i / 2] >> (i % 2 * 16));
  return static_cast<double>(dtype == DType::f16 ? widen(f16{bits}) : widen(bf16{bits}));
}

std::uint32_t accumulate(std::uint32_t c, double products, DType dtype) {
  if (dtype == DType::i8) return c + static_cast<std::uint32_t>(static_cast<std::int32_t>(products));
  return std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<float>(c) + products));
}

}  // namespace

// Threads 8m to 8m + 7 give the rows of matrix m. Each four threads in a row receive one row, or one column.
void load_matrices(const WarpOperands& warp, bool transposed) {
  for (int matrix = 0; matrix < 4; ++matrix) {
    std::array<std::array<std::uint16_t, 8>, 8> rows{};
    for (int row = 0; row < 8; ++row) std::memcpy(&rows[row], warp[8 * matrix + row].row, sizeof rows[row]);
    for (int lane = 0; lane < warp_size; ++lane) {
      const auto at = [&](int i) -> std::uint32_t { return transposed ? rows[i][lane / 4] : rows[lane / 4][i]; };
      warp[lane].registers[matrix] = at(lane % 4 * 2) | at(lane % 4 * 2 + 1) << 16;
    }
  }
}

// The manual's formulas for the two shapes differ only in how many elements a register holds.
void multiply_matrices(const WarpOperands& warp, DType dtype) {
  const int held = dtype == DType::i8 ? 4 : 2;
  const int depth = 8 * held;
  std::array<std::array<double, 32>, 16> a{};
  std::array<std::array<double, 8>, 32> b{};
  for (int lane = 0; lane < warp_size; ++lane) {
    const int group = lane >> 2;
    const int thread_in_group = lane % 4;
    for (int i = 0; i < 4 * held; ++i) {
      const int row = i < held || (i >= 2 * held && i < 3 * held) ? group : group + 8;
      const int column = thread_in_group * held + i % held + (i >= 2 * held ? depth / 2 : 0);
      a[row][column] = element(warp[lane].registers, i, dtype);
    }
    for (int i = 0; i < 2 * held; ++i) {
      const int row = thread_in_group * held + i % held + (i >= held ? depth / 2 : 0);
      b[row][group] = element(warp[lane].registers + 4, i, dtype);
    }
  }
  for (int lane = 0; lane < warp_size; ++lane) {
    std::uint32_t* c = warp[lane].registers + 6;
    for (int i = 0; i < 4; ++i) {
      const int row = (lane >> 2) + (i >= 2 ? 8 : 0);
      const int column = lane % 4 * 2 + (i & 1);
      double products = 0;
      for (int k = 0; k < depth; ++k) products += a[row][k] * b[k][column];
      c[i] = accumulate(c[i], products, dtype);
    }
  }
}

}  // namespace axle::runtime::cuda
