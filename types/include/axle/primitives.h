// The scalar ops that `map` applies, the reductions that `reduce` performs, and how a window slides.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace axle {

// The element types that an op accepts. Operands share one type, except for the condition of `where`.
enum class Domain : std::uint8_t { any, number, floating, boolean, bits };

// X(name, operands, domain, gives bool, spelling in a trace program). `cast` is given its result type.
// `shift_right` shifts in zeros, by its count modulo 64. `philox` gives the first two words of philox::block.
#define AXLE_SCALAR_OPS(X)                         \
  X(add, 2, number, false, "operator+")            \
  X(subtract, 2, number, false, "operator-")       \
  X(multiply, 2, number, false, "operator*")       \
  X(divide, 2, number, false, "operator/")         \
  X(remainder, 2, number, false, "operator%")      \
  X(maximum, 2, any, false, "maximum")             \
  X(minimum, 2, any, false, "minimum")             \
  X(pow, 2, floating, false, "pow")                \
  X(equal, 2, any, true, "operator==")             \
  X(not_equal, 2, any, true, "operator!=")         \
  X(less, 2, number, true, "operator<")            \
  X(less_equal, 2, number, true, "operator<=")     \
  X(greater, 2, number, true, "operator>")         \
  X(greater_equal, 2, number, true, "operator>=")  \
  X(logical_and, 2, boolean, true, "operator&&")   \
  X(logical_or, 2, boolean, true, "operator||")    \
  X(logical_not, 1, boolean, true, "operator!")    \
  X(where, 3, any, false, "where")                 \
  X(negate, 1, number, false, "operator-")         \
  X(abs, 1, number, false, "abs")                  \
  X(exp, 1, floating, false, "exp")                \
  X(log, 1, floating, false, "log")                \
  X(log1p, 1, floating, false, "log1p")            \
  X(sqrt, 1, floating, false, "sqrt")              \
  X(rsqrt, 1, floating, false, "rsqrt")            \
  X(tanh, 1, floating, false, "tanh")              \
  X(erf, 1, floating, false, "erf")                \
  X(sin, 1, floating, false, "sin")                \
  X(cos, 1, floating, false, "cos")                \
  X(floor, 1, floating, false, "floor")            \
  X(round, 1, floating, false, "round")            \
  X(is_nan, 1, floating, true, "is_nan")           \
  X(cast, 1, any, false, "cast")                   \
  X(stop_gradient, 1, any, false, "stop_gradient") \
  X(shift_right, 2, bits, false, "shift_right")    \
  X(philox, 3, bits, false, "philox")

enum class ScalarOp : std::uint8_t {
#define AXLE_ENUMERATOR(name, ...) name,
  AXLE_SCALAR_OPS(AXLE_ENUMERATOR)
#undef AXLE_ENUMERATOR
};

struct ScalarOpInfo {
  std::string_view name;
  std::size_t operands;
  Domain domain;
  bool gives_bool;
  std::string_view spelling;
};

inline constexpr std::array scalar_ops = {
#define AXLE_ROW(name, operands, domain, gives_bool, spelling) \
  ScalarOpInfo{#name, operands, Domain::domain, gives_bool, spelling},
    AXLE_SCALAR_OPS(AXLE_ROW)
#undef AXLE_ROW
};

constexpr const ScalarOpInfo& info_of(ScalarOp op) { return scalar_ops[static_cast<std::size_t>(op)]; }
constexpr std::string_view name_of(ScalarOp op) { return info_of(op).name; }

// sum, max and min keep the element type; argmax and argmin take one axis and give i32.
enum class Reduction : std::uint8_t { sum, max, min, argmax, argmin };

inline constexpr std::array<std::string_view, 5> reduction_names = {"sum", "max", "min", "argmax", "argmin"};

constexpr std::string_view name_of(Reduction reduction) { return reduction_names[static_cast<std::size_t>(reduction)]; }
constexpr bool gives_position(Reduction reduction) { return reduction >= Reduction::argmax; }

// Tap k of window i is element i * stride + k * dilation of an axis that is padded `before` and `after`.
struct Slide {
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
  std::int64_t after = 0;

  // How many elements one window reaches over.
  constexpr std::int64_t span(std::int64_t taps) const { return (taps - 1) * dilation + 1; }
};

}  // namespace axle
