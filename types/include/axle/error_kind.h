// The kinds of mistake that a trace program can make.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace axle {

#define AXLE_ERROR_KINDS(X) \
  X(AxisNotFound)           \
  X(DuplicateAxis)          \
  X(ShapeMismatch)          \
  X(DTypeMismatch)          \
  X(IndexOutOfRange)        \
  X(InvalidExtent)          \
  X(InvalidName)            \
  X(DuplicateName)          \
  X(InvalidValue)           \
  X(InvalidArgument)        \
  X(InvalidOption)          \
  X(MissingOutput)          \
  X(LimitExceeded)          \
  X(UncaughtException)

enum class ErrorKind : std::uint8_t {
#define AXLE_ENUMERATOR(name) name,
  AXLE_ERROR_KINDS(AXLE_ENUMERATOR)
#undef AXLE_ENUMERATOR
};

constexpr std::string_view name_of(ErrorKind kind) {
#define AXLE_TEXT(name) #name,
  constexpr std::array names = {AXLE_ERROR_KINDS(AXLE_TEXT)};
#undef AXLE_TEXT
  return names[static_cast<std::size_t>(kind)];
}

}  // namespace axle
