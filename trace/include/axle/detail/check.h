// Evaluates an op's rule on the C++ types of its arguments, which gives the result's C++ type or one compile error.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <type_traits>
#include <utility>

#include <axle/axis.h>
#include <axle/detail/arguments.h>
#include <axle/signature.h>

namespace axle {

class Value;
template <Element T, Name... Axes>
class Tensor;

// Never defined: the compiler's complaint about that carries the message.
template <Name... Message>
struct AxleError;

}  // namespace axle

namespace axle::detail {

// The result of an op that did not compile. Every op takes it and it converts to every Tensor, so that one mistake
// gives one error.
class Refused;
struct Operand;

// When an argument's names are known. An op has the least of its arguments'.
enum class Known : std::uint8_t { never, when_tracing, when_compiling };

// What a rule receives for an argument of type T: value(), if that is known when compiling.
template <class T>
struct Static {
  static constexpr Known known = Known::when_tracing;
};

template <class... Args>
constexpr Known known_of() {
  Known least = Known::when_compiling;
  ((least = Static<Args>::known < least ? Static<Args>::known : least), ...);
  return least;
}

template <class... Parts>
struct KnownLike {
  static constexpr Known known = known_of<Parts...>();
};

template <>
struct Static<Refused> {
  static constexpr Known known = Known::never;
};

template <>
struct Static<Absent> : KnownLike<> {};

template <class T, T V>
struct Static<std::integral_constant<T, V>> : KnownLike<> {
  static constexpr T value() { return V; }
};

template <Arithmetic T>
struct Static<T> : KnownLike<> {
  static constexpr rules::Signature value() { return {.dtype = natural_dtype<T>, .is_number = true}; }
};

template <Name N>
struct Static<Axis<N>> : KnownLike<> {
  static constexpr std::string_view value() { return N.view(); }
};

template <Name N>
struct Static<NamedDim<N>> : Static<Axis<N>> {};

template <class T, Name... Axes>
struct Static<Tensor<T, Axes...>> : KnownLike<> {
  static constexpr rules::Signature value() { return {dtype_of<T>, {Axes.view()...}}; }
};

template <class Item, class... Parts>
struct Static<Pack<Item, Parts...>> : KnownLike<Parts...> {
  static constexpr rules::Names value() {
    rules::Names names;
    (add<Parts>(names), ...);
    return names;
  }

  template <class Part>
  static constexpr void add([[maybe_unused]] rules::Names& names) {
    if constexpr (!std::is_same_v<Part, Absent>) names.push_back(Static<Part>::value());
  }
};

template <class... Parts>
struct Static<Pack<Operand, Parts...>> : KnownLike<Parts...> {
  static constexpr std::array<rules::Signature, sizeof...(Parts)> value() { return {Static<Parts>::value()...}; }
};

template <class... Parts>
struct Static<Pack<Value, Parts...>> : KnownLike<Parts...> {
  static constexpr auto value() {
    std::array<rules::Signature, (std::size_t{!std::is_same_v<Parts, Absent>} + ...)> all;
    rules::Signature* next = all.data();
    (add<Parts>(next), ...);
    return all;
  }

  template <class Part>
  static constexpr void add([[maybe_unused]] rules::Signature*& next) {
    if constexpr (!std::is_same_v<Part, Absent>) *next++ = Static<Part>::value();
  }
};

template <std::size_t Size>
constexpr Name<Size + 1> to_name(std::string_view text) {
  Name<Size + 1> name;
  for (std::size_t i = 0; i < Size; ++i) name.text[i] = text[i];
  // Unless every element is assigned, clang prints names of some lengths as numbers.
  name.text[Size] = '\0';
  return name;
}

// The text of a compile error. Clang cuts long strings in a type short, so it is shown in pieces.
class Message {
 public:
  template <class... Arguments>
  constexpr explicit Message(rules::Violation violation, const Arguments&... arguments) {
    for (const std::string_view part : violation.problem) append(part);
    (describe(arguments), ...);
    append("; ");
    append(violation.fix);
  }

  // Whole words, as many as fit; empty past the end.
  constexpr std::string_view piece(std::size_t position) const {
    constexpr std::size_t width = 31;
    std::string_view rest(text_, size_);
    for (; rest.size() > width; --position) {
      const std::size_t space = rest.rfind(' ', width);
      const std::size_t length = space == std::string_view::npos ? width : space;
      if (position == 0) return rest.substr(0, length);
      rest.remove_prefix(length == space ? length + 1 : length);
    }
    return position == 0 ? rest : "";
  }

  constexpr std::size_t piece_count() const {
    std::size_t count = 0;
    while (!piece(count).empty()) ++count;
    return count;
  }

 private:
  constexpr void append(std::string_view part) {
    for (const char c : part) {
      // Compilers would show a quote with a backslash before it.
      if (size_ < sizeof(text_)) text_[size_++] = c == '\'' ? '`' : c;
    }
  }

  constexpr void describe(const auto& /*no_tensor*/) {}

  template <std::size_t Count>
  constexpr void describe(const std::array<rules::Signature, Count>& operands) {
    for (const rules::Signature& x : operands) describe(x);
  }

  constexpr void describe(const rules::Signature& x) {
    if (x.is_number) return;
    append(described_++ == 0 ? "; given " : " and ");
    append(name_of(x.dtype));
    append("[");
    for (std::size_t i = 0; i < x.axes.size(); ++i) {
      append(i == 0 ? "" : ", ");
      append(x.axes[i]);
    }
    append("]");
  }

  char text_[1024] = {};
  std::size_t size_ = 0;
  int described_ = 0;
};

template <auto Rule, class... Args>
struct Evaluation {
  static constexpr rules::Verdict verdict = Rule(Static<Args>::value()...);
  static constexpr Message explain() { return Message(*verdict.violation, Static<Args>::value()...); }
};

// The error is raised in a function that nothing's type depends on, so that no other follows from it. Clang
// instantiates a constexpr function at once, and so still knows the user's line.
template <Name... Text>
constexpr void refuse() {
  static_cast<void>(sizeof(AxleError<Text...>));
}

template <class E>
inline constexpr Message message_of = E::explain();

template <Name Op, class E, std::size_t... I>
constexpr void report(std::index_sequence<I...> /*pieces*/) {
  constexpr std::string_view kind = name_of(E::verdict.violation->kind);
  refuse<to_name<kind.size()>(kind), Op, to_name<message_of<E>.piece(I).size()>(message_of<E>.piece(I))...>();
}

template <class E, std::size_t... I>
constexpr auto tensor_for(std::index_sequence<I...> /*axes*/) {
  using T = ElementFor<E::verdict.result.dtype>;
  return std::type_identity<Tensor<T, to_name<E::verdict.result.axes[I].size()>(E::verdict.result.axes[I])...>>{};
}

// The identity of the result's type: a Tensor if all names are known when compiling, else Value.
template <Name Op, auto Rule, class... Args>
auto check() {
  using E = Evaluation<Rule, Args...>;
  if constexpr (known_of<Args...>() == Known::never) {
    return std::type_identity<Refused>{};
  } else if constexpr (known_of<Args...>() == Known::when_tracing) {
    return std::type_identity<Value>{};
  } else if constexpr (E::verdict.violation.has_value()) {
    report<Op, E>(std::make_index_sequence<message_of<E>.piece_count()>());
    return std::type_identity<Refused>{};
  } else {
    return tensor_for<E>(std::make_index_sequence<E::verdict.result.axes.size()>());
  }
}

}  // namespace axle::detail
