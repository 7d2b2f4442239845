// What the rules of <axle/rules.h> take and give: types without extents, which a C++ compiler can evaluate.
#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>

#include <axle/dtype.h>
#include <axle/error_kind.h>
#include <axle/limits.h>

namespace axle::rules {

// Axis names in order. It keeps one name more than a tensor may have and drops the rest: every rule refuses a list of
// that length, whatever follows.
class Names {
 public:
  constexpr Names() = default;
  constexpr Names(std::initializer_list<std::string_view> names) : Names(std::span(names)) {}
  constexpr Names(std::span<const std::string_view> names) {
    for (const std::string_view name : names) push_back(name);
  }

  constexpr void push_back(std::string_view name) {
    if (size_ < capacity) names_[size_++] = name;
  }

  constexpr std::size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr const std::string_view* begin() const { return names_; }
  constexpr const std::string_view* end() const { return names_ + size_; }
  constexpr std::string_view operator[](std::size_t i) const { return names_[i]; }

  constexpr bool contains(std::string_view name) const {
    for (const std::string_view own : *this) {
      if (own == name) return true;
    }
    return false;
  }

  constexpr Names without(const Names& others) const {
    Names rest;
    for (const std::string_view name : *this) {
      if (!others.contains(name)) rest.push_back(name);
    }
    return rest;
  }

  constexpr Names replacing(std::string_view old, const Names& others) const {
    Names names;
    for (const std::string_view name : *this) {
      for (const std::string_view part : name == old ? others : Names{name}) names.push_back(part);
    }
    return names;
  }

 private:
  static constexpr std::size_t capacity = limits::rank + 1;

  std::string_view names_[capacity] = {};
  std::size_t size_ = 0;
};

struct Signature {
  DType dtype = DType::f32;
  Names axes = {};
  // A C++ number takes the element type of the tensors beside it, and has `dtype` only if there are none.
  bool is_number = false;
};

struct Violation {
  ErrorKind kind;
  // The pieces of one phrase.
  std::array<std::string_view, 5> problem;
  std::string_view fix;
};

// The result of an op, or why it has none. It views the names that the rule was given.
struct Verdict {
  constexpr Verdict(const Signature& result) : result(result) {}
  constexpr Verdict(const Violation& violation) : violation(violation) {}

  Signature result;
  std::optional<Violation> violation;
};

}  // namespace axle::rules
