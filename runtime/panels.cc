#include "runtime/panels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "runtime/shape.h"

namespace axle::runtime {
namespace {

// The param as [outer, columns, inner].
struct Panels {
  explicit Panels(const AxleTensorInfo& param)
      : element(size_of(dtype_in(param))), in_words((param.flags & AXLE_IN_WORDS) != 0) {
    for (i64 i = 0; i < param.rank; ++i)
      (i + 1 < param.paneled ? outer : i + 1 > param.paneled ? inner : columns) *= param.axes[i].size;
    if ((param.flags & AXLE_ROTATED) != 0) rotated = param.axes[param.paneled == 1 ? 1 : 0].size;
    // Words that lie along rows are ordinary elements.
    if (in_words && inner > 1) {
      inner /= word / std::exchange(element, word);
      in_words = false;
    }
  }

  i64 count() const { return (columns + AXLE_PANEL - 1) / AXLE_PANEL; }

  // Where a row starts, given its number in row-major order.
  i64 start_of(i64 panel, i64 row) const {
    const i64 rest = outer * inner / rotated;
    return (panel * outer * inner + (rotated > 1 ? row % rest * rotated + row / rest : row)) * AXLE_PANEL;
  }

  // Calls move(row-major offset, packed offset, bytes) for all elements.
  template <i64 Element>
  void for_each(const auto& move) const {
    for (i64 panel = 0; panel < count(); ++panel) {
      const i64 width = std::min<i64>(AXLE_PANEL, columns - panel * AXLE_PANEL);
      for (i64 o = 0; o < outer; ++o) {
        const i64 first = (o * columns + panel * AXLE_PANEL) * inner;
        const i64 packed = start_of(panel, o * inner);
        constexpr i64 run = std::max<i64>(word / Element, 1);
        for (i64 j = 0; in_words && j < width; ++j)
          move((first + j) * Element, (packed - o % run * AXLE_PANEL + j * run + o % run) * Element, Element);
        if (inner == 1 && !in_words) move(first * Element, packed * Element, width * Element);
        // Rows far apart evict one another, so each cache line of a row is used up at once.
        constexpr i64 line = 64 / Element;
        for (i64 start = 0; inner > 1 && start < inner; start += line) {
          const i64 end = std::min(start + line, inner);
          std::array<i64, line> rows = {};
          for (i64 i = start; i < end; ++i) rows[i - start] = start_of(panel, o * inner + i);
          for (i64 j = 0; j < width; ++j) {
            for (i64 i = start; i < end; ++i)
              move((first + j * inner + i) * Element, (rows[i - start] + j) * Element, Element);
          }
        }
      }
    }
  }

  // A constant size makes each move one instruction.
  void for_each(const auto& move) const {
    if (element == 1) for_each<1>(move);
    if (element == 2) for_each<2>(move);
    if (element == 4) for_each<4>(move);
    if (element == 8) for_each<8>(move);
  }

  static constexpr i64 word = 4;

  i64 element;
  bool in_words;
  i64 outer = 1;
  i64 columns = 1;
  i64 inner = 1;
  i64 rotated = 1;
};

}  // namespace

i64 packed_bytes(const AxleTensorInfo& param) {
  const Panels panels(param);
  return panels.count() * panels.outer * panels.inner * AXLE_PANEL * panels.element;
}

void pack_panels(const AxleTensorInfo& param, const std::byte* row_major, std::byte* packed) {
  const Panels panels(param);
  const i64 last = packed_bytes(param) / panels.count();
  if (panels.columns % AXLE_PANEL != 0) std::fill_n(packed + packed_bytes(param) - last, last, std::byte{0});
  panels.for_each([=](i64 from, i64 to, i64 bytes) { std::memcpy(packed + to, row_major + from, bytes); });
}

void unpack_panels(const AxleTensorInfo& param, const std::byte* packed, std::byte* row_major) {
  Panels(param).for_each([&](i64 to, i64 from, i64 bytes) { std::memcpy(row_major + to, packed + from, bytes); });
}

}  // namespace axle::runtime
