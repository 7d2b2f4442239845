// WordPiece: text is cleaned and cut into words, and each word into the longest known pieces, from its start.
#include <utf8proc.h>

#include <cstdlib>
#include <unordered_map>

#include <nlohmann/json.hpp>

#include "text/pattern.h"
#include "text/vocabulary.h"

namespace text {
namespace {

using Json = nlohmann::json;

const std::string punctuation = R"(!-/:-@\[-`{-~\p{P})";
const std::string ideographs = R"(\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF})"
                               R"(\x{2A700}-\x{2B81F}\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F})";

std::string transform(const std::string& text, utf8proc_option_t options, utf8proc_custom_func each = nullptr) {
  utf8proc_uint8_t* result = nullptr;
  const auto length = utf8proc_map_custom(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                                          &result, options, each, nullptr);
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (length < 0) throw std::runtime_error(utf8proc_errmsg(length));
  return {result, result + length};
}

utf8proc_int32_t to_lower(utf8proc_int32_t character, void* /*unused*/) { return utf8proc_tolower(character); }

// Each of these characters is a word, and so is each run of others that are not spaces.
Pattern words_around(const std::string& singles) { return Pattern("[" + singles + "]|[^\\s" + singles + "]+"); }

class WordPieces : public Vocabulary {
 public:
  WordPieces(const Json& normalizer, const Json& model)
      : lowers_(normalizer.at("lowercase")),
        strips_accents_(normalizer.at("strip_accents").is_null() ? lowers_ : normalizer["strip_accents"].get<bool>()),
        words_(words_around(punctuation + (normalizer.at("handle_chinese_chars") ? ideographs : ""))),
        ids_(model.at("vocab")),
        unknown_(model.at("vocab").at(model.at("unk_token").get<std::string>())),
        continuation_(model.at("continuing_subword_prefix")),
        longest_word_(model.at("max_input_chars_per_word")) {}

  void encode(std::string_view text, Ids& ids) const override {
    std::string clean = invisible_.remove_from(text);
    if (strips_accents_) clean = accents_.remove_from(transform(clean, UTF8PROC_DECOMPOSE));
    if (lowers_) clean = transform(clean, UTF8PROC_STABLE, to_lower);
    words_.split(clean, [&](std::string_view word) { encode_word(word, ids); }, [](std::string_view) {});
  }

  std::string decode(std::span<const std::int32_t> /*ids*/) const override {
    throw std::runtime_error("a WordPiece tokenizer serves encoders, and cannot write text");
  }

 private:
  void encode_word(std::string_view word, Ids& ids) const {
    const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
    if (std::ranges::count_if(word, starts_character) > longest_word_) return ids.push_back(unknown_);
    Ids pieces;
    while (!word.empty()) {
      const std::string prefix = pieces.empty() ? "" : continuation_;
      std::string piece = prefix + std::string(word);
      while (piece.size() > prefix.size() && !ids_.contains(piece)) piece.pop_back();
      if (piece == prefix) return ids.push_back(unknown_);
      pieces.push_back(ids_.at(piece));
      word.remove_prefix(piece.size() - prefix.size());
    }
    ids.insert(ids.end(), pieces.begin(), pieces.end());
  }

  bool lowers_;
  bool strips_accents_;
  Pattern invisible_{R"((?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\x{FFFD}])"};
  Pattern accents_{R"(\p{Mn})"};
  Pattern words_;
  std::unordered_map<std::string, std::int32_t> ids_;
  std::int32_t unknown_;
  std::string continuation_;
  std::int64_t longest_word_;
};

}  // namespace

std::unique_ptr<Vocabulary> make_word_pieces(const Json& tokenizer) {
  const Json& normalizer = tokenizer.at("normalizer");
  require_supported(
      normalizer.value("clean_text", false) && tokenizer.at("pre_tokenizer").at("type") == "BertPreTokenizer",
      "WordPiece without BERT's normalizer and pre-tokenizer");
  return std::make_unique<WordPieces>(normalizer, tokenizer.at("model"));
}

}  // namespace text
