#include "runtime/quantise.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "runtime/error.h"
#include "runtime/float_environment.h"
#include "runtime/shape.h"

namespace axle::runtime {
namespace {

// The matrix as [outer, rows, inner]; the columns are outer and inner together.
struct Matrix {
  Matrix(const AxleTensorInfo& matrix, const AxleTensorInfo& scales) : rows(bytes_of(scales) / i64{sizeof(float)}) {
    for (i64 i = 0; std::strcmp(matrix.axes[i].name, scales.axes[0].name) != 0; ++i) outer *= matrix.axes[i].size;
    inner = bytes_of(matrix) / std::max<i64>(outer * rows, 1);
  }

  // Calls visit(element, row, column) in the order of memory.
  void for_each(const auto& visit) const {
    for (i64 o = 0; o < outer; ++o) {
      for (i64 row = 0; row < rows && inner == 1; ++row) visit(o * rows + row, row, o);
      for (i64 row = 0; row < rows && inner > 1; ++row) {
        for (i64 i = 0; i < inner; ++i) visit((o * rows + row) * inner + i, row, o * inner + i);
      }
    }
  }

  i64 outer = 1;
  i64 rows;
  i64 inner;
};

// Gives each column the mean 0 and the standard deviation 1, or all zeros.
void standardise(const Matrix& matrix, float* values, float* spreads, float* centres) {
  std::vector<double> sums(matrix.outer * matrix.inner);
  const auto rows = static_cast<double>(matrix.rows);
  matrix.for_each([&](i64 i, i64, i64 column) { sums[column] += values[i]; });
  std::ranges::transform(sums, centres, [&](double sum) { return static_cast<float>(sum / rows); });
  std::ranges::fill(sums, 0);
  matrix.for_each([&](i64 i, i64, i64 column) {
    const double centred = values[i] -= centres[column];
    sums[column] += centred * centred;
  });
  std::ranges::transform(sums, spreads, [&](double sum) { return static_cast<float>(std::sqrt(sum / rows)); });
  matrix.for_each([&](i64 i, i64, i64 column) { values[i] /= std::max(spreads[column], 0x1p-100F); });
}

}  // namespace

void quantise(const AxleTensorInfo* parts, float* values, std::span<std::byte* const> out) {
  const DefaultFloatEnvironment environment;
  const Matrix matrix(parts[0], parts[1]);
  if (!std::all_of(values, values + bytes_of(parts[0]), [](float x) { return std::isfinite(x); }))
    fail(AXLE_INVALID_ARGUMENT, {"param '", parts[0].name, "' holds an infinity or a NaN, which int8 cannot"});
  const auto floats = [&](std::size_t part) { return reinterpret_cast<float*>(out[part]); };
  if (out.size() > 2) standardise(matrix, values, floats(2), floats(3));
  const std::span scales(floats(1), matrix.rows);
  std::ranges::fill(scales, 0);
  matrix.for_each([&](i64 i, i64 row, i64) { scales[row] = std::max(scales[row], std::abs(values[i])); });
  for (float& scale : scales) scale = scale < 0x1p-100F ? 1 : 127 / scale;
  // Adding this and taking it away rounds to the nearest integer, and halves to even.
  constexpr float rounder = 0x1.8p23F;
  auto* levels = reinterpret_cast<i8*>(out[0]);
  matrix.for_each([&](i64 i, i64 row, i64) {
    const float scaled = values[i] * scales[row];
    levels[i] = static_cast<i8>((scaled + rounder) - rounder);
  });
}

}  // namespace axle::runtime
