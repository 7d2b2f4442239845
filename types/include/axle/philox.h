// The Philox4x32-10 generator of Salmon, Moraes, Dror and Shaw (2011).
#pragma once

#include <array>
#include <cstdint>

namespace axle::philox {

inline constexpr int rounds = 10;
inline constexpr std::array<std::uint64_t, 2> multipliers = {0xD2511F53, 0xCD9E8D57};
inline constexpr std::array<std::uint32_t, 2> key_steps = {0x9E3779B9, 0xBB67AE85};

// The low halves of the key and of `low` and `high`, the counter, are their first words.
constexpr std::array<std::uint32_t, 4> block(std::uint64_t key, std::uint64_t low, std::uint64_t high) {
  const auto word = [](std::uint64_t x, int half) { return static_cast<std::uint32_t>(x >> 32 * half); };
  std::array x = {word(low, 0), word(low, 1), word(high, 0), word(high, 1)};
  for (std::uint32_t round = 0; round < rounds; ++round) {
    const std::uint64_t p = multipliers[0] * x[0];
    const std::uint64_t q = multipliers[1] * x[2];
    x = {word(q, 1) ^ x[1] ^ (word(key, 0) + round * key_steps[0]), word(q, 0),
         word(p, 1) ^ x[3] ^ (word(key, 1) + round * key_steps[1]), word(p, 0)};
  }
  return x;
}

}  // namespace axle::philox
