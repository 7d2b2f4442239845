// The handles that stand for tensors while a model is traced.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include <axle/axis.h>
#include <axle/detail/check.h>
#include <axle/detail/operators.h>
#include <axle/detail/record.h>
#include <axle/rules.h>

namespace axle {

namespace detail {
class Recorder;
}

// A tensor whose element type and axis names are checked while tracing. It is valid in the trace that made it.
class Value : detail::Operators<Value> {
 public:
  TensorType type() const;

  Dim dim(std::string_view axis, detail::Source at = detail::Source::current()) const {
    return detail::record::dim({"dim", at}, *this, axis);
  }
  template <Name N>
  NamedDim<N> dim(Axis<N> /*axis*/, detail::Source at = detail::Source::current()) const {
    return {dim(N.view(), at)};
  }

  // This value as a Tensor, which must have its element type and its axes, in any order.
  template <Element T, Name... Axes>
  Tensor<T, Axes...> as(detail::Source at = detail::Source::current()) const {
    return detail::convert<"as", Tensor<T, Axes...>>(at, *this);
  }

 private:
  friend class detail::Recorder;

  // No trace has the number 0.
  std::uint32_t trace_ = 0;
  std::int32_t node_ = 0;
};

class detail::Refused : public Value, Operators<Refused> {};

// A Value whose element type and axis names are checked while C++ compiles.
template <Element T, Name... Axes>
class Tensor : public Value, detail::Operators<Tensor<T, Axes...>> {
 public:
  Tensor() = default;
  Tensor(const detail::Refused& /*refused*/) {}

  // From any permutation of the axes. Every other Tensor is taken too, so as to be refused with a reason.
  template <class U, Name... Others>
  Tensor(const Tensor<U, Others...>& other, detail::Source at = detail::Source::current())
      : Tensor(detail::convert<"conversion to Tensor", Tensor>(at, other)) {}

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): `using` would make the next one ambiguous.
  Dim dim(std::string_view axis, detail::Source at = detail::Source::current()) const { return Value::dim(axis, at); }
  // Clang instantiates a function whose result is deduced at once, and so still knows the user's line.
  template <Name N>
  auto dim(Axis<N> axis, detail::Source at = detail::Source::current()) const {
    detail::check<"dim", rules::dim, Tensor, Axis<N>>();
    return Value::dim(axis, at);
  }
};

namespace detail {

// An operand of an elementwise op.
struct Operand {
  Operand(Value value) : value(value) {}
  template <Arithmetic T>
  Operand(T number) : number(number) {}

  Value value;
  std::optional<Number> number;
};

template <TensorOrValue To>
To assume(Value value) {
  To result;
  static_cast<Value&>(result) = value;
  return result;
}

// Gives `value`, the result of an op, the C++ type that the op's rule finds for arguments of the types Args.
template <Name Op, auto Rule, class... Args>
auto typed(Value value) {
  return assume<typename decltype(check<Op, Rule, Args...>())::type>(value);
}

// All that a public op does: checks what C++ types can show, and has the library check the rest and record it.
template <Name Op, auto Rule, class Record, class... Args>
auto apply(Record record, Source at, const Args&... args) {
  return typed<Op, Rule, Args...>(record(Call{Op.view(), at}, args...));
}

template <Name Op, ScalarOp Scalar, class... Operands>
auto map(Source at, const Operands&... operands) {
  return detail::apply<Op, rules::map>(record::map, at, Fixed<Scalar>{}, pack<Operand>(operands...));
}

template <Name Op, class To, class From>
auto convert(Source at, const From& from) {
  if constexpr (Static<To>::known == Known::when_compiling) {
    check<Op, rules::convert, From, To>();
    return assume<To>(record::convert({Op.view(), at}, from, Static<To>::value()));
  } else {
    return assume<To>(from);
  }
}

}  // namespace detail
}  // namespace axle
