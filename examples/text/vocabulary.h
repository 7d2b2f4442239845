// The three ways of cutting plain text into tokens. Each is made from the contents of a tokenizer.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace text {

using Ids = std::vector<std::int32_t>;

class Vocabulary {
 public:
  virtual ~Vocabulary() = default;

  virtual void encode(std::string_view text, Ids& ids) const = 0;
  // Models often have more rows than there are tokens. Such ids give nothing.
  virtual std::string decode(std::span<const std::int32_t> ids) const = 0;
};

// GPT-2's and SmolLM's.
std::unique_ptr<Vocabulary> make_byte_pairs(const nlohmann::json& tokenizer);
// BERT's.
std::unique_ptr<Vocabulary> make_word_pieces(const nlohmann::json& tokenizer);
// T5's, from the SentencePiece file that its tokenizer.json was made from.
std::unique_ptr<Vocabulary> make_sentence_pieces(const std::filesystem::path& path);

inline void require_supported(bool holds, const std::string& feature) {
  if (!holds) throw std::invalid_argument("these examples do not support " + feature);
}

}  // namespace text
