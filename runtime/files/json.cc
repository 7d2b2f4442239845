// JSON from files that anyone may have written.
#include "runtime/files/json.h"

#include <cstddef>
#include <set>
#include <vector>

#include <axle/limits.h>

#include "runtime/error.h"

namespace axle::runtime {
namespace {

// A pass of its own, because the library's parser with a callback takes quadratic time in the number of tensors.
class Validator final : public nlohmann::json_sax<Json> {
 public:
  explicit Validator(std::string_view label) : label_(label) {}

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool start_object(std::size_t) override { return enter(); }
  bool start_array(std::size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) {
      const std::string within = keys_.size() > 1 ? join({" in '", outermost_key_, "'"}) : "";
      fail(AXLE_INVALID_FILE, {label_, " has the duplicate key '", name, "'", within});
    }
    if (keys_.size() == 1) outermost_key_ = name;
    return true;
  }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    // The library's text starts with an identifier in brackets and quotes the last token, which can be long.
    const std::string_view text = error.what();
    fail(AXLE_INVALID_FILE, {label_, " is not valid JSON:", text.substr(text.find(']') + 1, 200)});
  }

 private:
  bool enter() {
    if (std::ssize(keys_) == limits::nesting) {
      fail(AXLE_LIMIT_EXCEEDED, {label_, " nests deeper than the limit of ", limits::nesting, " levels"});
    }
    keys_.emplace_back();
    return true;
  }

  bool leave() {
    keys_.pop_back();
    return true;
  }

  std::string_view label_;
  std::vector<std::set<std::string>> keys_;
  std::string outermost_key_;
};

}  // namespace

Json parse_json_object(const std::string& text, std::string_view label) {
  Validator validator(label);
  Json::sax_parse(text, &validator);
  Json value = Json::parse(text);
  if (!value.is_object()) fail(AXLE_INVALID_FILE, {label, " is not a JSON object"});
  return value;
}

const Json& member(const Json& object, std::string_view key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

}  // namespace axle::runtime
