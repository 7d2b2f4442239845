// The words that C and C++ keep for themselves.
#include "tools/command/identifiers.h"

#include <absl/strings/str_split.h>

namespace axle::command {
namespace {

constexpr const char* keywords =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class "
    "co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype "
    "default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int "
    "long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register "
    "reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct switch "
    "template this thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using "
    "virtual void volatile wchar_t while xor xor_eq";

constexpr const char* macros =
    "EOF INFINITY NAN NULL alloca assert errno i386 linux offsetof setjmp stderr stdin stdout unix va_arg va_copy "
    "va_end va_start";

bool is_reserved(const std::string& name) {
  static const std::set<std::string> words = absl::StrSplit(std::string(keywords) + " " + macros, ' ');
  // No name of the runtime ends in an underscore.
  return words.contains(name) || (name.starts_with("axle_") && !name.ends_with('_'));
}

}  // namespace

std::string Identifiers::claim(std::string name) {
  while (is_reserved(name) || !taken_.insert(name).second) name += '_';
  return name;
}

}  // namespace axle::command
