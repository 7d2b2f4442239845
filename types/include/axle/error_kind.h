// The kinds of mistake that a trace program can make.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace axle {

enum class ErrorKind : std::uint8_t { AxisNotFound, DuplicateAxis, ShapeMismatch, DTypeMismatch };

constexpr std::string_view name_of(ErrorKind kind) {
  constexpr std::array<std::string_view, 4> names = {"AxisNotFound", "DuplicateAxis", "ShapeMismatch", "DTypeMismatch"};
  return names[static_cast<std::size_t>(kind)];
}

}  // namespace axle
