// A text as tokens, cut into batches. The last tenth is held back from training.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include <axle/runtime/array.h>

#include "text/tokenizer.h"

namespace app {

// Rows of text, and in `targets` the token that follows each of theirs.
struct Batch {
  axle::runtime::Array<axle::i32, "batch", "token"> ids;
  axle::runtime::Array<axle::i32, "batch", "token"> targets;
};

class Corpus {
 public:
  Corpus(const std::filesystem::path& path, const text::Tokenizer& tokenizer);

  std::int64_t size() const { return std::ssize(ids_); }
  // Tells one text from another.
  std::uint64_t fingerprint() const;

  // Rows from places that depend on the seed and the step alone, so a resumed run meets the same ones.
  // Here and below, a short text gives shorter rows.
  Batch draw(std::uint64_t seed, std::int64_t step, std::int64_t rows, std::int64_t length) const;
  // Up to `count` rows, spread evenly over the held-back part, in batches of up to `rows`.
  std::vector<Batch> held_back(std::int64_t count, std::int64_t rows, std::int64_t length) const;

 private:
  std::int64_t cut() const { return size() - size() / 10; }
  Batch rows_at(const std::vector<std::int64_t>& starts, std::int64_t length) const;

  text::Ids ids_;
};

}  // namespace app
