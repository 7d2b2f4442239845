// Weight names as text.
#pragma once

#include <string>

namespace axle::detail {

bool is_utf8(const std::string& text);
// In double quotes, with control characters, quotes and backslashes escaped.
std::string in_quotes(const std::string& text);

}  // namespace axle::detail
