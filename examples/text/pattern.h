// Regular expressions over UTF-8 with Unicode's classes, by PCRE2.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace text {

class Pattern {
 public:
  using Visit = std::function<void(std::string_view)>;

  explicit Pattern(const std::string& expression);

  // An expression that matches just this text.
  static std::string quote(std::string_view literal);

  // Visits in order the matches, or their first group if there is one, and the text between them, but nothing empty.
  // The text must be valid UTF-8.
  void split(std::string_view text, const Visit& match, const Visit& between) const;
  std::string remove_from(std::string_view text) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace text
