// Seeded choices that do not depend on the standard library's distributions.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <utility>
#include <vector>

namespace axle::conformance {

class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  std::int64_t below(std::int64_t count) { return static_cast<std::int64_t>(bits() % count); }
  bool one_in(std::int64_t count) { return below(count) == 0; }
  double between(double low, double high) { return low + (high - low) * static_cast<double>(bits() >> 11) * 0x1p-53; }

  template <class T>
  T pick(const std::vector<T>& items) {
    return items[below(std::ssize(items))];
  }
  template <class T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[below(std::ssize(items))];
  }
  template <class T>
  std::vector<T> shuffled(std::vector<T> items) {
    for (std::int64_t i = std::ssize(items) - 1; i > 0; --i) std::swap(items[i], items[below(i + 1)]);
    return items;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace axle::conformance
