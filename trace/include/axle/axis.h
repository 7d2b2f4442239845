// Axis names as C++ constants, and the extents that they are given.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

#include <axle/extent.h>
#include <axle/name.h>
#include <axle/tensor_type.h>

namespace axle {

// A dynamic extent, from 0 to `bound`. The first axis that it is given to becomes its origin.
Extent up_to(std::int64_t bound);

namespace detail {
// Makes the axis the origin of an `up_to` that has none yet.
Dim with_origin(Dim dim);
}  // namespace detail

// A Dim whose name is part of its C++ type, so that what is made from it is a Tensor rather than a Value.
template <Name N>
struct NamedDim : Dim {};

template <Name N>
struct Axis {
  constexpr operator std::string_view() const { return N.view(); }

  NamedDim<N> operator=(const Extent& extent) const { return {detail::with_origin({std::string(N.view()), extent})}; }
  NamedDim<N> operator=(const Dim& other) const { return *this = detail::with_origin(other).extent; }
  void operator=(std::floating_point auto extent) const = delete;
};

// An Axis or a string.
template <class T>
concept AxisName = std::convertible_to<const T&, std::string_view>;

}  // namespace axle
