// What a checkpoint's small JSON files say about using it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace app {

struct Settings {
  explicit Settings(const std::filesystem::path& checkpoint);

  // What a decoder reads first when it has no prompt.
  std::optional<std::int32_t> start;
  // Any of these ends its text.
  std::vector<std::int32_t> ends;
  // The most tokens of a sentence that an encoder was trained on.
  std::optional<std::int64_t> sentence_limit;
  // In Jinja; empty for a model that was not trained to chat.
  std::string chat_template;
};

}  // namespace app
