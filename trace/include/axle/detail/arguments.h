// The parameter types through which ops take numbers, lists and their caller's line.
#pragma once

#include <concepts>
#include <initializer_list>
#include <iterator>
#include <source_location>
#include <string_view>
#include <type_traits>
#include <vector>

#include <axle/dtype.h>
#include <axle/tensor_type.h>

namespace axle::detail {

using Source = std::source_location;

// What the user called and where, which is how errors name it.
struct Call {
  std::string_view op;
  Source at;
};

// An argument that notes where it was written, for functions that end in a pack and so can have no default argument.
template <class T>
struct Located {
  template <class From>
    requires std::convertible_to<const From&, T>
  Located(const From& from, Source at = Source::current()) : value(from), at(at) {}

  T value;
  Source at;
};

template <class T>
concept Arithmetic = std::is_arithmetic_v<T>;

// The element type of a number that has no tensor to take one from.
template <Arithmetic T>
inline constexpr DType natural_dtype = std::is_same_v<T, bool>       ? DType::boolean
                                       : std::is_floating_point_v<T> ? DType::f32
                                       : sizeof(T) > sizeof(i32)     ? DType::i64
                                                                     : DType::i32;

struct Number {
  template <Arithmetic T>
  Number(T number) : dtype(natural_dtype<T>), value(number) {}
  Number(f16 number);
  Number(bf16 number);

  DType dtype;
  // Exact for every double and every 64-bit integer.
  long double value;
};

template <class Range, class Item>
concept RangeOf = requires(const Range& range) {
  { *std::begin(range) } -> std::convertible_to<Item>;
};

// Items in braces or in any container.
template <class Item>
struct List {
  List(std::initializer_list<Item> items) : items(items) {}
  template <RangeOf<Item> Range>
  List(const Range& range) : items(std::begin(range), std::end(range)) {}

  std::vector<Item> items;
};

using AxisList = List<std::string_view>;
using DimList = List<Dim>;

// An optional argument that was not passed.
struct Absent {};

template <class T, class Item>
concept ItemOrAbsent = std::same_as<T, Absent> || std::convertible_to<const T&, Item>;

// Items that were passed one by one. It keeps their C++ types for the compile-time check.
template <class Item, class... Parts>
struct Pack : List<Item> {
  explicit Pack(const Parts&... parts) : List<Item>({}) { (add(parts), ...); }

 private:
  void add(const Item& item) { this->items.push_back(item); }
  void add(Absent /*unused*/) {}
};

template <class Item, class... Parts>
Pack<Item, Parts...> pack(const Parts&... parts) {
  return Pack<Item, Parts...>(parts...);
}

// An argument whose value the compile-time check needs.
template <auto V>
using Fixed = std::integral_constant<decltype(V), V>;

}  // namespace axle::detail
