// Host conversions for f16 and bf16. They use integer arithmetic, so compiler flags and the rounding mode do not
// matter.
#pragma once

#include <algorithm>
#include <bit>
#include <concepts>
#include <cstdint>

#include <axle/dtype.h>

namespace axle {

template <class T>
concept NarrowFloat = std::same_as<T, f16> || std::same_as<T, bf16>;

namespace detail {
template <NarrowFloat T>
struct NarrowFormat {
  static constexpr int fraction_bits = std::same_as<T, f16> ? 10 : 7;
  static constexpr int bias = std::same_as<T, f16> ? 15 : 127;
  static constexpr std::uint64_t infinity = std::uint64_t{2 * bias + 1} << fraction_bits;
};
}  // namespace detail

// Rounds to nearest, ties to even.
template <NarrowFloat T>
constexpr T narrow(double value) {
  using Format = detail::NarrowFormat<T>;
  constexpr std::uint64_t one = 1;
  const auto bits = std::bit_cast<std::uint64_t>(value);
  const std::uint64_t sign = bits >> 63 << 15;
  const std::uint64_t fraction = bits & ((one << 52) - 1);
  const int exponent = static_cast<int>(bits >> 52 & 0x7ff) - 1023;
  if (exponent == 1024 && fraction != 0) {
    return {static_cast<std::uint16_t>(sign | Format::infinity | one << (Format::fraction_bits - 1))};
  }
  const int kept_exponent = std::max(exponent, 1 - Format::bias);
  const int dropped = std::min(52 - Format::fraction_bits + kept_exponent - exponent, 63);
  const std::uint64_t significand = fraction | one << 52;
  const std::uint64_t rounded = (significand + (one << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
  // The significand's leading one, and any carry out of it, add themselves to the exponent field.
  const std::uint64_t magnitude =
      (static_cast<std::uint64_t>(kept_exponent + Format::bias - 1) << Format::fraction_bits) + rounded;
  return {static_cast<std::uint16_t>(sign | std::min(magnitude, Format::infinity))};
}

// Exact.
template <NarrowFloat T>
constexpr double widen(T value) {
  using Format = detail::NarrowFormat<T>;
  const std::uint64_t sign = std::uint64_t{value.bits} >> 15 << 63;
  const std::uint64_t magnitude = value.bits & 0x7fffU;
  if (magnitude == 0) return std::bit_cast<double>(sign);
  const int shift = std::max(0, Format::fraction_bits + 1 - static_cast<int>(std::bit_width(magnitude)));
  const int rebias = magnitude >= Format::infinity ? 2047 - (2 * Format::bias + 1) : 1023 - Format::bias - shift;
  return std::bit_cast<double>(
      sign | ((magnitude << (52 - Format::fraction_bits + shift)) + (static_cast<std::uint64_t>(rebias) << 52)));
}

}  // namespace axle
