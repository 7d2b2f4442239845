// The C++ operators of Value and Tensor.
#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>

#include <axle/detail/arguments.h>
#include <axle/detail/check.h>
#include <axle/primitives.h>

namespace axle {

// A Tensor or a Value.
template <class T>
concept TensorOrValue = std::derived_from<T, Value>;

// What an elementwise op takes: a Tensor, a Value or a C++ number.
template <class T>
concept MapOperand = detail::Arithmetic<T> || TensorOrValue<T>;

}  // namespace axle

namespace axle::detail {

// These two are defined in <axle/tensor.h>, where Value is complete.
template <Name Op, ScalarOp Scalar, class... Operands>
auto map(Source at, const Operands&... operands);
template <Name Op, class To, class From>
auto convert(Source at, const From& from);

// An operator can have no default argument, so one operand converts to this, which has one. That operand's type cannot
// be deduced, which is why the operators are friends of its class.
template <class X>
struct Site {
  // A Tensor is a Value, but must not take Value's operators too.
  template <class Exact>
    requires std::same_as<const std::remove_reference_t<Exact>, const X> && std::convertible_to<Exact, X&>
  Site(Exact&& x, Source at = Source::current()) : x(x), at(at) {}

  X& x;
  Source at;
};

// A strict order on operand types. The greater operand's class supplies the operator whichever side it is on: were it
// always the left one's, the reversed candidate of C++20 would make `a == b` ambiguous.
template <class A, class B>
constexpr bool is_greater() {
  if constexpr (Arithmetic<B>) {
    return true;
  } else if constexpr (Static<A>::known == Known::when_compiling && Static<B>::known == Known::when_compiling) {
    constexpr rules::Signature a = Static<A>::value();
    constexpr rules::Signature b = Static<B>::value();
    if (a.axes.size() != b.axes.size()) return a.axes.size() > b.axes.size();
    for (std::size_t i = 0; i < a.axes.size(); ++i) {
      if (a.axes[i] != b.axes[i]) return a.axes[i] > b.axes[i];
    }
    return a.dtype > b.dtype;
  } else {
    return Static<A>::known > Static<B>::known;
  }
}

template <class B, class A>
concept LesserThan = MapOperand<B> && is_greater<A, B>();

#define AXLE_UNARY(symbol, op) \
  friend auto operator symbol(Site<const Self> a) { return map<"operator" #symbol, ScalarOp::op>(a.at, a.x); }

#define AXLE_BINARY(symbol, op)                                         \
  friend auto operator symbol(Site<const Self> a, Site<const Self> b) { \
    return map<"operator" #symbol, ScalarOp::op>(a.at, a.x, b.x);       \
  }                                                                     \
  template <LesserThan<Self> B>                                         \
  friend auto operator symbol(Site<const Self> a, const B& b) {         \
    return map<"operator" #symbol, ScalarOp::op>(a.at, a.x, b);         \
  }                                                                     \
  template <LesserThan<Self> A>                                         \
  friend auto operator symbol(const A& a, Site<const Self> b) {         \
    return map<"operator" #symbol, ScalarOp::op>(b.at, a, b.x);         \
  }

#define AXLE_ASSIGNING(symbol, op)                                                                             \
  template <MapOperand B>                                                                                      \
  friend Self& operator symbol(Site<Self> a, const B& b) {                                                     \
    return a.x = convert<"operator" #symbol, Self>(a.at, map<"operator" #symbol, ScalarOp::op>(a.at, a.x, b)); \
  }

template <class Self>
class Operators {
  friend Self;
  Operators() = default;

  AXLE_UNARY(-, negate)
  AXLE_UNARY(!, logical_not)
  AXLE_BINARY(+, add)
  AXLE_BINARY(-, subtract)
  AXLE_BINARY(*, multiply)
  AXLE_BINARY(/, divide)
  AXLE_BINARY(%, remainder)
  AXLE_BINARY(==, equal)
  AXLE_BINARY(!=, not_equal)
  AXLE_BINARY(<, less)
  AXLE_BINARY(<=, less_equal)
  AXLE_BINARY(>, greater)
  AXLE_BINARY(>=, greater_equal)
  AXLE_BINARY(&&, logical_and)
  AXLE_BINARY(||, logical_or)
  AXLE_ASSIGNING(+=, add)
  AXLE_ASSIGNING(-=, subtract)
  AXLE_ASSIGNING(*=, multiply)
  AXLE_ASSIGNING(/=, divide)
  AXLE_ASSIGNING(%=, remainder)
};

#undef AXLE_UNARY
#undef AXLE_BINARY
#undef AXLE_ASSIGNING

}  // namespace axle::detail
