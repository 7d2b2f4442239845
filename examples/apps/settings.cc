#include "apps/settings.h"

#include <nlohmann/json.hpp>

#include "text/files.h"

namespace app {

Settings::Settings(const std::filesystem::path& checkpoint) {
  // Later files override earlier ones.
  nlohmann::json all = text::read_json(checkpoint / "config.json");
  for (const char* name : {"generation_config.json", "tokenizer_config.json", "sentence_bert_config.json"}) {
    if (exists(checkpoint / name)) all.merge_patch(text::read_json(checkpoint / name));
  }
  for (const char* key : {"bos_token_id", "decoder_start_token_id"}) {
    if (all[key].is_number()) start = all[key];
  }
  // A number iterates as itself, and null as nothing.
  for (const nlohmann::json& id : all["eos_token_id"]) ends.push_back(id);
  if (all["max_seq_length"].is_number()) sentence_limit = all["max_seq_length"];
  if (all["chat_template"].is_string()) chat_template = all["chat_template"];
  if (const auto path = checkpoint / "chat_template.jinja"; exists(path)) {
    for (const std::string& line : text::read_lines(path)) chat_template += line + '\n';
  }
}

}  // namespace app
