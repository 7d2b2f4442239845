#include "apps/beam_search.h"

#include <algorithm>
#include <functional>
#include <limits>

namespace app {

void BeamSearch::step(std::span<const float> log_probabilities, std::span<const std::int32_t> choices) {
  // The rest of its batch may still be searching.
  if (is_done()) return;

  // Each beam can end in only one way, so twice the width leaves enough that go on.
  struct Candidate {
    float log_probability = -std::numeric_limits<float>::infinity();
    std::size_t parent = 0;
    std::int32_t id = 0;
  };
  std::vector<Candidate> best(2 * width_);
  for (std::size_t parent = 0; parent < beams_.size(); ++parent) {
    for (std::size_t i = 0; i < choices.size(); ++i) {
      const float total = beams_[parent].log_probability + log_probabilities[parent * choices.size() + i];
      if (!(total > best.back().log_probability)) continue;
      best.insert(std::ranges::upper_bound(best, total, std::greater(), &Candidate::log_probability),
                  {total, parent, choices[i]});
      best.pop_back();
    }
  }

  std::vector<Beam> next;
  for (std::size_t rank = 0; rank < best.size() && next.size() < width_; ++rank) {
    const auto [log_probability, parent, id] = best[rank];
    Beam beam = {beams_[parent].ids, static_cast<std::int32_t>(parent), log_probability};
    beam.ids.push_back(id);
    if (id != end_) {
      next.push_back(std::move(beam));
    } else if (rank < width_) {
      finished_.push_back(std::move(beam));
    }
  }
  next.resize(width_, {{0}, 0, Candidate().log_probability});
  beams_ = std::move(next);
}

std::vector<std::int32_t> BeamSearch::best() const {
  std::vector<Beam> all = finished_;
  if (!is_done()) all.insert(all.end(), beams_.begin(), beams_.end());
  const auto per_token = [](const Beam& beam) { return beam.log_probability / static_cast<float>(beam.ids.size()); };
  return std::ranges::max(all, {}, per_token).ids;
}

}  // namespace app
