// The beam search of one sentence. It chooses as `transformers` does with early_stopping and a length_penalty of 1.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace app {

class BeamSearch {
 public:
  struct Beam {
    // After the start token.
    std::vector<std::int32_t> ids;
    // The beam of the step before that it continues.
    std::int32_t parent = 0;
    float log_probability = 0;
  };

  BeamSearch(std::size_t width, std::int32_t end) : width_(width), end_(end) {}

  // One empty beam at first, and `width` after each step.
  const std::vector<Beam>& beams() const { return beams_; }
  // `log_probabilities` has a row for each beam, and a column for each of the ids in `choices`.
  void step(std::span<const float> log_probabilities, std::span<const std::int32_t> choices);
  bool is_done() const { return finished_.size() >= width_; }
  // The text that is likeliest for its length. It lacks the end token if the search stopped before that came.
  std::vector<std::int32_t> best() const;

 private:
  std::size_t width_;
  std::int32_t end_;
  std::vector<Beam> beams_ = {{}};
  std::vector<Beam> finished_;
};

}  // namespace app
