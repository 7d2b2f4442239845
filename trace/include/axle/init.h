// Initialisers: what a param or state holds when no weights give it a value.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <axle/axis.h>
#include <axle/detail/arguments.h>

namespace axle::init {

struct Initialiser {
  enum class Kind : std::uint8_t { none, constant, normal, uniform, kaiming_uniform, he, xavier };

  // The same, with all values multiplied by `gain`.
  Initialiser with_gain(double gain) const { return {kind, first * gain, second * gain, fan_in, fan_out}; }

  Kind kind = Kind::none;
  // The constant; the mean and the standard deviation; or the two ends. Fans scale them further.
  double first = 0;
  double second = 0;
  // A fan is the product of its axes. With none named, fan-out is the first axis and fan-in all the others.
  std::vector<std::string> fan_in = {};
  std::vector<std::string> fan_out = {};
};

inline Initialiser constant(double value) { return {Initialiser::Kind::constant, value, value}; }
inline Initialiser normal(double mean = 0, double stddev = 1) { return {Initialiser::Kind::normal, mean, stddev}; }
inline Initialiser uniform(double low = 0, double high = 1) { return {Initialiser::Kind::uniform, low, high}; }

// Uniform within sqrt(1 / fan_in), as PyTorch's Linear.
template <AxisName... Axes>
Initialiser kaiming_uniform(const Axes&... fan_in) {
  return {Initialiser::Kind::kaiming_uniform, -1, 1, {std::string(std::string_view(fan_in))...}};
}

// Normal, with the standard deviation sqrt(2 / fan_in).
template <AxisName... Axes>
Initialiser he(const Axes&... fan_in) {
  return {Initialiser::Kind::he, 0, 1, {std::string(std::string_view(fan_in))...}};
}

// Normal, with the standard deviation sqrt(2 / (fan_in + fan_out)).
inline Initialiser xavier(const detail::AxisList& fan_in = {}, const detail::AxisList& fan_out = {}) {
  return {Initialiser::Kind::xavier,
          0,
          1,
          {fan_in.items.begin(), fan_in.items.end()},
          {fan_out.items.begin(), fan_out.items.end()}};
}
inline Initialiser xavier(std::string_view fan_in, std::string_view fan_out) {
  return xavier(detail::AxisList{fan_in}, detail::AxisList{fan_out});
}

}  // namespace axle::init
