#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <cctype>
#include <stdexcept>

namespace text {
namespace {

[[noreturn]] void fail(int error) {
  std::array<char, 256> message = {};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  throw std::runtime_error(std::string("a pattern of the tokenizer fails: ") + message.data());
}

}  // namespace

Pattern::Pattern(const std::string& expression) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(expression.data()), expression.size(), PCRE2_UTF | PCRE2_UCP,
                            &error, &offset, nullptr),
              pcre2_code_free);
  if (code_ == nullptr) fail(error);
}

std::string Pattern::quote(std::string_view literal) {
  std::string quoted;
  for (const char c : literal) {
    if (std::ispunct(static_cast<unsigned char>(c)) != 0) quoted += '\\';
    quoted += c;
  }
  return quoted;
}

void Pattern::split(std::string_view text, const Visit& match, const Visit& between) const {
  const std::shared_ptr<pcre2_match_data> data(pcre2_match_data_create_from_pattern(code_.get(), nullptr),
                                               pcre2_match_data_free);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data.get());
  std::size_t done = 0;
  while (done < text.size()) {
    const int groups = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), done,
                                   PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, data.get(), nullptr);
    if (groups == PCRE2_ERROR_NOMATCH) return between(text.substr(done));
    if (groups < 0) fail(groups);
    if (bounds[0] > done) between(text.substr(done, bounds[0] - done));
    const PCRE2_SIZE* part = groups > 1 ? bounds + 2 : bounds;
    match(text.substr(part[0], part[1] - part[0]));
    done = bounds[1];
  }
}

std::string Pattern::remove_from(std::string_view text) const {
  std::string rest;
  split(text, [](std::string_view) {}, [&](std::string_view kept) { rest += kept; });
  return rest;
}

}  // namespace text
