// A string that can be a template argument, which is how axis names enter C++ types.
#pragma once

#include <cstddef>
#include <string_view>

namespace axle {

template <std::size_t N>
struct Name {
  constexpr Name() = default;
  constexpr Name(const char (&literal)[N]) {
    for (std::size_t i = 0; i < N; ++i) text[i] = literal[i];
  }
  constexpr std::string_view view() const { return {text, N - 1}; }

  char text[N] = {};
};

}  // namespace axle
