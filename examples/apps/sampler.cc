#include "apps/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "apps/greedy.h"

namespace app {

std::int32_t sample(std::span<const float> logits, const Sampling& sampling, std::mt19937_64& random) {
  if (std::ranges::any_of(logits, [](float logit) { return std::isnan(logit); })) {
    throw std::runtime_error("the model gives NaN; its weights may be damaged");
  }
  if (sampling.temperature == 0) return index_of_largest(logits);

  std::vector<std::int32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  const std::int64_t kept = std::min<std::int64_t>(sampling.top_k, std::ssize(ids));
  std::ranges::partial_sort(ids, ids.begin() + kept, std::greater(), [&](std::int32_t id) { return logits[id]; });

  std::vector<double> totals(kept);
  double total = 0;
  for (std::int64_t i = 0; i < kept; ++i) {
    totals[i] = total += std::exp((logits[ids[i]] - logits[ids[0]]) / sampling.temperature);
  }
  const double nucleus = *std::ranges::lower_bound(totals, sampling.top_p * total);
  const double drawn = std::uniform_real_distribution(0.0, nucleus)(random);
  return ids[std::ranges::lower_bound(totals, drawn) - totals.begin()];
}

}  // namespace app
