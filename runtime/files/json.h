// JSON from files that anyone may have written.
#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

namespace axle::runtime {

using Json = nlohmann::json;

// Also refuses duplicate keys, nesting past the limit and anything but an object. `label` names the text in errors.
Json parse_json_object(const std::string& text, std::string_view label);

// The member of an object, or JSON's null if `object` lacks it or is no object.
const Json& member(const Json& object, std::string_view key);

}  // namespace axle::runtime
