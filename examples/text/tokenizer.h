// Text to ids and back, as the tokenizer.json in a checkpoint's folder describes it.
#pragma once

#include <limits>
#include <map>
#include <optional>

#include "text/pattern.h"
#include "text/vocabulary.h"

namespace text {

class Tokenizer {
 public:
  explicit Tokenizer(const std::filesystem::path& folder);

  // The ids of the text alone. It may spell special tokens, such as <|im_start|>.
  Ids encode_bare(std::string_view text) const;
  // With the tokens that the model expects around an input, such as [CLS] and [SEP]. The text is cut to fit `limit`.
  Ids encode(std::string_view text, std::size_t limit = std::numeric_limits<std::size_t>::max()) const;
  // Leaves special tokens out. A byte-level token may hold part of a character, which the next ones complete.
  std::string decode(std::span<const std::int32_t> ids) const;

 private:
  void read_added_tokens(const nlohmann::json& tokens);
  void read_template(const nlohmann::json& processor);

  std::unique_ptr<Vocabulary> vocabulary_;
  std::optional<Pattern> added_pattern_;
  std::map<std::string, std::int32_t, std::less<>> added_ids_;
  // Empty for special tokens.
  std::map<std::int32_t, std::string> added_texts_;
  Ids before_;
  Ids after_;
};

}  // namespace text
