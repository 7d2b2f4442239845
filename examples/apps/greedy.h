// The likeliest token, which the applications and their benchmark choose alike.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace app {

// The first on ties. No score may be NaN.
// std::max_element would load the best so far again for each element, which takes longer than T5's last layer.
inline std::int32_t index_of_largest(std::span<const float> scores) {
  return static_cast<std::int32_t>(std::ranges::find(scores, std::ranges::max(scores)) - scores.begin());
}

}  // namespace app
