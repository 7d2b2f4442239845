#include "apps/corpus.h"

#include <algorithm>
#include <random>
#include <stdexcept>
#include <string>

#include "text/files.h"

namespace app {

using axle::i64;

Corpus::Corpus(const std::filesystem::path& path, const text::Tokenizer& tokenizer) {
  std::string all;
  for (const std::string& line : text::read_lines(path)) all += line + '\n';
  ids_ = tokenizer.encode_bare(all);
  // Its tenth must hold a token and the next.
  if (size() < 20) {
    throw std::runtime_error(path.string() + " is too short: it has " + std::to_string(size()) +
                             " tokens, and 20 are needed");
  }
}

// FNV-1a, a token at a time.
std::uint64_t Corpus::fingerprint() const {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const std::uint32_t id : ids_) hash = (hash ^ id) * 0x100000001b3;
  return hash;
}

Batch Corpus::draw(std::uint64_t seed, i64 step, i64 rows, i64 length) const {
  length = std::min(length, cut() - 1);
  std::seed_seq seeds = {seed, seed >> 32, static_cast<std::uint64_t>(step)};
  std::mt19937_64 random(seeds);
  std::vector<i64> starts(rows);
  // The standard fixes the generator's bits, but not those of its distributions.
  for (i64& start : starts) start = static_cast<i64>(random() % (cut() - length));
  return rows_at(starts, length);
}

std::vector<Batch> Corpus::held_back(i64 count, i64 rows, i64 length) const {
  const i64 available = size() - cut() - 1;
  length = std::min(length, available);
  count = std::min(count, available / length);
  std::vector<Batch> batches;
  for (i64 row = 0; row < count;) {
    std::vector<i64> starts(std::min(rows, count - row));
    for (i64& start : starts) start = cut() + row++ * (available / count);
    batches.push_back(rows_at(starts, length));
  }
  return batches;
}

Batch Corpus::rows_at(const std::vector<i64>& starts, i64 length) const {
  const decltype(Batch::ids) zeros(starts.size(), length);
  Batch batch = {zeros, zeros};
  for (i64 row = 0; row < std::ssize(starts); ++row) {
    std::copy_n(&ids_[starts[row]], length, batch.ids.row(row).begin());
    std::copy_n(&ids_[starts[row] + 1], length, batch.targets.row(row).begin());
  }
  return batch;
}

}  // namespace app
