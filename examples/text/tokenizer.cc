#include "text/tokenizer.h"

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "text/files.h"

namespace text {
namespace {

using Json = nlohmann::json;

std::unique_ptr<Vocabulary> make_vocabulary(const Json& tokenizer, const std::filesystem::path& folder) {
  // Older files do not name the model's type.
  const Json& model = tokenizer.at("model");
  if (model.contains("merges")) return make_byte_pairs(tokenizer);
  if (model.contains("max_input_chars_per_word")) return make_word_pieces(tokenizer);
  return make_sentence_pieces(folder / "spiece.model");
}

}  // namespace

Tokenizer::Tokenizer(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "tokenizer.json";
  const Json tokenizer = read_json(path);
  try {
    vocabulary_ = make_vocabulary(tokenizer, folder);
    read_added_tokens(tokenizer.at("added_tokens"));
    read_template(tokenizer.at("post_processor"));
  } catch (const std::exception& error) {
    throw std::runtime_error(path.string() + ": " + error.what());
  }
}

void Tokenizer::read_added_tokens(const Json& tokens) {
  // A token sorts after its prefixes, so in this order the longest match is tried first.
  std::map<std::string, std::string, std::greater<>> expressions;
  for (const Json& token : tokens) {
    const std::string content = token.at("content");
    added_ids_[content] = token.at("id");
    added_texts_[token["id"]] = token.at("special") ? "" : content;
    std::string group = "(" + Pattern::quote(content) + ")";
    if (token.at("single_word")) group.insert(0, R"((?<!\w))").append(R"((?!\w))");
    expressions[content] = (token.at("lstrip") ? R"(\s*)" : "") + group + (token.at("rstrip") ? R"(\s*)" : "");
  }
  // Within (?|...), each alternative's group is the first.
  std::string any;
  for (const auto& [content, expression] : expressions) any += "|" + expression;
  if (!any.empty()) added_pattern_.emplace("(?" + any + ")");
}

void Tokenizer::read_template(const Json& processor) {
  if (processor.is_null() || processor.at("type") == "ByteLevel") return;
  if (processor["type"] == "Sequence") {
    for (const Json& step : processor.at("processors")) read_template(step);
  } else if (processor["type"] == "BertProcessing") {
    before_.push_back(processor.at("cls").at(1));
    after_.push_back(processor.at("sep").at(1));
  } else {
    require_supported(processor["type"] == "TemplateProcessing", "the post-processor " + processor["type"].dump());
    Ids* side = &before_;
    for (const Json& part : processor.at("single")) {
      if (part.contains("Sequence")) {
        side = &after_;
      } else {
        const std::string name = part.at("SpecialToken").at("id");
        for (const Json& id : processor.at("special_tokens").at(name).at("ids")) side->push_back(id);
      }
    }
  }
}

Ids Tokenizer::encode_bare(std::string_view text) const {
  require_utf8(text, "the input");
  Ids ids;
  const auto plain = [&](std::string_view piece) { vocabulary_->encode(piece, ids); };
  if (added_pattern_) {
    added_pattern_->split(text, [&](std::string_view token) { ids.push_back(added_ids_.find(token)->second); }, plain);
  } else {
    plain(text);
  }
  return ids;
}

Ids Tokenizer::encode(std::string_view text, std::size_t limit) const {
  Ids ids = encode_bare(text);
  ids.resize(std::min(ids.size(), limit - std::min(limit, before_.size() + after_.size())));
  ids.insert(ids.begin(), before_.begin(), before_.end());
  ids.insert(ids.end(), after_.begin(), after_.end());
  return ids;
}

std::string Tokenizer::decode(std::span<const std::int32_t> ids) const {
  std::string text;
  Ids run;
  for (const std::int32_t id : ids) {
    const auto added = added_texts_.find(id);
    if (added == added_texts_.end()) {
      run.push_back(id);
    } else if (!added->second.empty()) {
      text += vocabulary_->decode(std::exchange(run, {})) + added->second;
    }
  }
  return text + vocabulary_->decode(run);
}

}  // namespace text
