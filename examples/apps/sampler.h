// Chooses the next token from its logits.
#pragma once

#include <cstdint>
#include <random>
#include <span>

namespace app {

struct Sampling {
  // At 0 the likeliest token is taken.
  double temperature = 0;
  // Only this many of the likeliest tokens may be drawn, and of those only the fewest that hold this share.
  std::int64_t top_k = 50;
  double top_p = 1;
};

std::int32_t sample(std::span<const float> logits, const Sampling& sampling, std::mt19937_64& random);

}  // namespace app
