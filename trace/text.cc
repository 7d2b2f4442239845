// Checks and escapes names with the JSON library, which is what later stores them.
#include "text.h"

#include <nlohmann/json.hpp>

namespace axle::detail {

bool is_utf8(const std::string& text) { return nlohmann::json::parse(in_quotes(text)) == text; }

std::string in_quotes(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace axle::detail
