// Byte-level BPE: text is cut into words, each starts as its bytes, and neighbours merge in the order of their ranks.
#include <utf8proc.h>

#include <functional>
#include <map>
#include <queue>
#include <unordered_map>

#include <nlohmann/json.hpp>

#include "text/pattern.h"
#include "text/vocabulary.h"

namespace text {
namespace {

using Json = nlohmann::json;

constexpr const char* gpt2_words = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// The file spells a byte that is no visible Latin-1 character as the next unused character from U+0100 on.
std::string bytes_of(std::string_view spelling) {
  static const std::map<int, char> bytes = [] {
    std::map<int, char> all;
    for (int byte = 0, spare = 0x100; byte < 0x100; ++byte) {
      const bool is_visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      all[is_visible ? byte : spare++] = static_cast<char>(byte);
    }
    return all;
  }();
  std::string text;
  for (std::string_view rest = spelling; !rest.empty();) {
    utf8proc_int32_t character = 0;
    const auto length =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(rest.data()), std::ssize(rest), &character);
    // Added tokens stand for themselves.
    if (!bytes.contains(character)) return std::string(spelling);
    text += bytes.at(character);
    rest.remove_prefix(length);
  }
  return text;
}

// Each pattern cuts the pieces that those before it have left.
std::vector<Pattern> word_patterns(const Json& pre_tokenizer) {
  const Json steps =
      pre_tokenizer.contains("pretokenizers") ? pre_tokenizer["pretokenizers"] : Json::array({pre_tokenizer});
  require_supported(!steps.empty() && steps.back().contains("type") && steps.back()["type"] == "ByteLevel",
                    "BPE that is not byte-level");
  std::vector<Pattern> patterns;
  for (const Json& step : steps) {
    if (step.at("type") == "Digits") {
      patterns.emplace_back(step.at("individual_digits") ? R"(\p{N})" : R"(\p{N}+)");
    } else if (step.at("type") == "Split" && step.at("behavior") == "Isolated") {
      patterns.emplace_back("(" + step.at("pattern").at("Regex").get<std::string>() + ")");
    } else {
      require_supported(step.at("type") == "ByteLevel" && !step.at("add_prefix_space"), "the step " + step.dump());
      if (step.value("use_regex", true)) patterns.emplace_back(gpt2_words);
    }
  }
  return patterns;
}

class BytePairs : public Vocabulary {
 public:
  explicit BytePairs(const Json& tokenizer) : patterns_(word_patterns(tokenizer.at("pre_tokenizer"))) {
    require_supported(tokenizer.at("normalizer").is_null(), "a normalizer before BPE");
    const Json& model = tokenizer.at("model");
    takes_whole_words_ = model.value("ignore_merges", false);
    for (const auto& [spelling, id] : model.at("vocab").items()) ids_[texts_[id] = bytes_of(spelling)] = id;
    for (const Json& merge : model.at("merges")) {
      // Either "a b" or ["a", "b"].
      const std::string both = merge.is_string()
                                   ? merge.get<std::string>()
                                   : merge.at(0).get<std::string>() + " " + merge.at(1).get<std::string>();
      const std::size_t space = both.find(' ');
      const std::string left = bytes_of(both.substr(0, space));
      const std::string right = bytes_of(both.substr(space + 1));
      require_supported(ids_.contains(left) && ids_.contains(right) && ids_.contains(left + right),
                        "a merge of unknown tokens: " + merge.dump());
      merges_.try_emplace({ids_[left], ids_[right]}, Merge{std::ssize(merges_), ids_[left + right]});
    }
  }

  void encode(std::string_view text, Ids& ids) const override { cut(text, 0, ids); }

  std::string decode(std::span<const std::int32_t> ids) const override {
    std::string text;
    for (const std::int32_t id : ids) {
      if (const auto found = texts_.find(id); found != texts_.end()) text += found->second;
    }
    return text;
  }

 private:
  struct Merge {
    std::int64_t rank;
    std::int32_t id;
  };
  // A word is a linked list of these.
  struct Symbol {
    std::int32_t id;
    std::int64_t previous;
    std::int64_t next;
  };
  static constexpr std::int32_t merged_away = -1;

  void cut(std::string_view text, std::size_t step, Ids& ids) const {
    if (step == patterns_.size()) return encode_word(std::string(text), ids);
    const auto visit = [&](std::string_view piece) { cut(piece, step + 1, ids); };
    patterns_[step].split(text, visit, visit);
  }

  void encode_word(const std::string& word, Ids& ids) const {
    if (takes_whole_words_ && ids_.contains(word)) return ids.push_back(ids_.at(word));
    std::vector<Symbol> symbols;
    for (const char byte : word) {
      // Like `tokenizers`, this drops the bytes that a vocabulary lacks.
      const auto found = ids_.find({byte});
      if (found != ids_.end()) symbols.push_back({found->second, std::ssize(symbols) - 1, std::ssize(symbols) + 1});
    }
    merge(symbols);
    for (std::int64_t i = 0; i < std::ssize(symbols); i = symbols[i].next) ids.push_back(symbols[i].id);
  }

  void merge(std::vector<Symbol>& symbols) const {
    const auto merge_at = [&](std::int64_t left) -> const Merge* {
      if (left < 0 || symbols[left].next == std::ssize(symbols)) return nullptr;
      const auto found = merges_.find({symbols[left].id, symbols[symbols[left].next].id});
      return found == merges_.end() ? nullptr : &found->second;
    };
    using RankAndPlace = std::pair<std::int64_t, std::int64_t>;
    std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> waiting;
    const auto offer = [&](std::int64_t left) {
      if (const Merge* merge = merge_at(left)) waiting.emplace(merge->rank, left);
    };
    for (std::int64_t i = 0; i < std::ssize(symbols); ++i) offer(i);
    while (!waiting.empty()) {
      const auto [rank, left] = waiting.top();
      waiting.pop();
      const Merge* merge = merge_at(left);
      // One of the pair may have merged with its other neighbour since.
      if (merge == nullptr || merge->rank != rank) continue;
      Symbol& right = symbols[symbols[left].next];
      symbols[left].id = merge->id;
      symbols[left].next = right.next;
      right.id = merged_away;
      if (right.next < std::ssize(symbols)) symbols[right.next].previous = left;
      offer(symbols[left].previous);
      offer(left);
    }
  }

  std::vector<Pattern> patterns_;
  bool takes_whole_words_ = false;
  std::unordered_map<std::string, std::int32_t> ids_;
  std::unordered_map<std::int32_t, std::string> texts_;
  std::map<std::pair<std::int32_t, std::int32_t>, Merge> merges_;
};

}  // namespace

std::unique_ptr<Vocabulary> make_byte_pairs(const Json& tokenizer) { return std::make_unique<BytePairs>(tokenizer); }

}  // namespace text
