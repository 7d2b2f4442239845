// Finds options in --set and in the config, and converts them.
#include "options.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <stdexcept>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <axle/limits.h>
#include <nlohmann/json.hpp>

#include "leaves.h"
#include "recorder.h"
#include "text.h"

namespace axle::detail {
namespace {

using Json = nlohmann::json;

const Json* child(const Json& parent, const std::string& key) {
  if (parent.contains(key)) return &parent[key];
  std::size_t position = 0;
  return parent.is_array() && absl::SimpleAtoi(key, &position) && position < parent.size() ? &parent[position]
                                                                                           : nullptr;
}

// The config's own keys may hold dots, so at each level the whole rest of the key is tried first.
const Json* descend(const Json* level, std::string key) {
  while (level != nullptr) {
    const Json* whole = child(*level, key);
    const std::size_t dot = key.find('.');
    if (whole != nullptr || dot == std::string::npos) return whole;
    level = child(*level, key.substr(0, dot));
    key.erase(0, dot + 1);
  }
  return nullptr;
}

// `from_text` and `from_json` are empty for a value that is not what `expected` says.
template <class T, class FromText, class FromJson>
std::optional<T> read_option(const Call& call, std::string_view key, const std::string& expected, FromText from_text,
                             FromJson from_json) {
  const auto [text, json] = current_options().read(key);
  if (text == nullptr && json == nullptr) return std::nullopt;
  const std::optional<T> value = text != nullptr ? from_text(*text) : from_json(*json);
  if (!value) {
    const std::string found = text != nullptr         ? "'" + *text + "' in --set"
                              : json->is_structured() ? absl::StrCat("an ", json->type_name(), " in the config")
                                                      : json->dump() + " in the config";
    current_recorder().fail(
        call, {ErrorKind::InvalidOption, "'" + std::string(key) + "' is " + found + "; give " + expected});
  }
  return value;
}

// `convert` is empty for a number that is not what `expected` says.
template <class T, class Convert>
std::optional<T> read_number(const Call& call, std::string_view key, const std::string& expected, Convert convert) {
  const auto from_text = [&](const std::string& text) -> std::optional<T> {
    if (i64 integer = 0; absl::SimpleAtoi(text, &integer)) return convert(integer);
    if (double real = 0; absl::SimpleAtod(text, &real)) return convert(real);
    return std::nullopt;
  };
  const auto from_json = [&](const Json& json) -> std::optional<T> {
    return json.is_number() ? convert(json.get<long double>()) : std::nullopt;
  };
  return read_option<T>(call, key, expected, from_text, from_json);
}

}  // namespace

absl::StatusOr<Options> Options::parse(const Settings& settings) {
  Options options;
  for (const auto& [key, value] : settings.set) options.set_[key] = value;
  if (settings.weights) options.weights_.emplace(settings.weights->begin(), settings.weights->end());
  if (!settings.config) return options;
  const auto failure = [](ErrorKind kind, const std::string& message) {
    return absl::InvalidArgumentError(std::string(name_of(kind)) + " in the config: " + message);
  };
  const auto limit_depth = [](int depth, Json::parse_event_t event, const Json& /*parsed*/) {
    const bool opens = event == Json::parse_event_t::object_start || event == Json::parse_event_t::array_start;
    if (opens && depth >= limits::nesting) throw std::length_error("nesting");
    return true;
  };
  try {
    options.config_ = std::make_shared<const Json>(Json::parse(*settings.config, limit_depth));
  } catch (const Json::exception& error) {
    return failure(ErrorKind::InvalidOption, error.what());
  } catch (const std::length_error&) {
    return failure(ErrorKind::LimitExceeded, absl::StrCat("the nesting is past the limit of ", limits::nesting));
  }
  if (!options.config_->is_object()) {
    return failure(ErrorKind::InvalidOption,
                   absl::StrCat("expected a JSON object, found ", options.config_->type_name()));
  }
  return options;
}

Options::Given Options::read(std::string_view key) {
  read_.emplace(key);
  if (const auto found = set_.find(key); found != set_.end()) return {.text = &found->second};
  const Json* json = descend(config_.get(), std::string(key));
  // Configs write null for "as usual".
  return {.json = json != nullptr && json->is_null() ? nullptr : json};
}

bool Options::has_weight(const Call& call, const std::string& path) const {
  if (!weights_) {
    current_recorder().fail(call,
                            {ErrorKind::InvalidOption, "there are no weights in which to look for " + in_quotes(path) +
                                                           "; give --weights=FILE_OR_FOLDER, or WEIGHTS in CMake"});
    return false;
  }
  const std::string scope = path.empty() || path.ends_with('.') ? path : path + ".";
  const auto first = weights_->lower_bound(scope);
  return weights_->contains(path) || (first != weights_->end() && first->starts_with(scope));
}

std::optional<TypeError> Options::check_all_read() const {
  for (const auto& [key, value] : set_) {
    if (read_.contains(key)) continue;
    return TypeError{ErrorKind::InvalidOption,
                     absl::StrCat("--set gives '", key, "', which the model never reads; ",
                                  read_.empty() ? "it reads no option" : "it reads ", absl::StrJoin(read_, ", "))};
  }
  return std::nullopt;
}

std::optional<bool> record::bool_option(const Call& call, std::string_view key) {
  const auto from_text = [](const std::string& text) {
    bool value = false;
    return absl::SimpleAtob(text, &value) ? std::optional(value) : std::nullopt;
  };
  const auto from_json = [](const Json& json) {
    return json.is_boolean() ? std::optional(json.get<bool>()) : std::nullopt;
  };
  return read_option<bool>(call, key, "true or false", from_text, from_json);
}

std::optional<i64> record::integer_option(const Call& call, std::string_view key, i64 least, i64 greatest) {
  return read_number<i64>(call, key, absl::StrCat("an integer from ", least, " to ", greatest), [&](long double value) {
    const bool fits = value >= least && value <= greatest && value == std::trunc(value);
    return fits ? std::optional(static_cast<i64>(value)) : std::nullopt;
  });
}

std::optional<double> record::float_option(const Call& call, std::string_view key, DType dtype) {
  return read_number<double>(call, key, "a number that fits " + std::string(name_of(dtype)), [&](long double value) {
    return fit(value, dtype) ? std::optional(static_cast<double>(value)) : std::nullopt;
  });
}

std::optional<std::string> record::string_option(const Call& call, std::string_view key) {
  const auto from_text = [](const std::string& text) { return std::optional(text); };
  const auto from_json = [](const Json& json) {
    return json.is_string() ? std::optional(json.get<std::string>()) : std::nullopt;
  };
  return read_option<std::string>(call, key, "a string", from_text, from_json);
}

void record::fixed_option(const Call& call, std::string_view key, std::string_view only) {
  const auto from_text = [&](const std::string& text) { return text == only ? std::optional(true) : std::nullopt; };
  const auto from_json = [&](const Json& json) {
    return from_text(json.is_string() ? json.get<std::string>() : json.dump());
  };
  read_option<bool>(call, key, std::string(only) + ", which is all that this model supports", from_text, from_json);
}

}  // namespace axle::detail
