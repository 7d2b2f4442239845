// Element types: their run-time tags and the C++ types that stand for them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>

namespace axle {

// The values are those of AxleDType in <axle/abi.h>.
enum class DType : std::uint8_t { f64, f32, f16, bf16, i64, i32, i8, u8, boolean };

using f64 = double;
using f32 = float;
using i64 = std::int64_t;
using i32 = std::int32_t;
using i8 = std::int8_t;
using u8 = std::uint8_t;

// The narrow floats are storage only; <axle/narrow_float.h> converts them.
struct f16 {
  std::uint16_t bits;
};
struct bf16 {
  std::uint16_t bits;
};

inline constexpr std::array<std::string_view, 9> dtype_names = {"f64", "f32", "f16", "bf16", "i64",
                                                                "i32", "i8",  "u8",  "bool"};

constexpr std::string_view name_of(DType dtype) { return dtype_names[static_cast<std::size_t>(dtype)]; }

constexpr std::optional<DType> dtype_named(std::string_view name) {
  for (std::size_t i = 0; i < dtype_names.size(); ++i) {
    if (dtype_names[i] == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

constexpr i64 size_of(DType dtype) {
  constexpr std::array<i64, 9> sizes = {8, 4, 2, 2, 8, 4, 1, 1, 1};
  return sizes[static_cast<std::size_t>(dtype)];
}

constexpr bool is_float(DType dtype) { return dtype <= DType::bf16; }
constexpr bool is_narrow_float(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16; }
constexpr bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::boolean; }

namespace detail {
// In the order of DType.
using ElementTypes = std::tuple<f64, f32, f16, bf16, i64, i32, i8, u8, bool>;

template <class T, class... Types>
constexpr std::size_t position_among(std::type_identity<std::tuple<Types...>> /*types*/) {
  std::size_t position = 0;
  (void)((std::is_same_v<T, Types> || (++position, false)) || ...);
  return position;
}
template <class T>
inline constexpr std::size_t element_position = position_among<T>(std::type_identity<ElementTypes>{});
}  // namespace detail

template <class T>
concept Element = detail::element_position<T> < dtype_names.size();

template <Element T>
inline constexpr DType dtype_of = static_cast<DType>(detail::element_position<T>);

template <DType D>
using ElementFor = std::tuple_element_t<static_cast<std::size_t>(D), detail::ElementTypes>;

}  // namespace axle
