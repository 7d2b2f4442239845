// Sliding windows, from which convolution and pooling are made.
#pragma once

#include <concepts>
#include <optional>
#include <string_view>

#include <axle/ops.h>

namespace axle {

struct WindowOptions {
  // From one window to the next.
  i64 stride = 1;
  // How many elements of `fill` stand before the axis, and after it unless `padding_after` is given.
  i64 padding = 0;
  std::optional<i64> padding_after = std::nullopt;
  // From one tap to the next.
  i64 dilation = 1;
  detail::Number fill = 0;
};

namespace detail::record {
Value window(const Call& call, Value x, std::string_view axis, const Dim& tap, const WindowOptions& options);
}

// window([token, channel], token, tap = 3) is [token, channel, tap]: at each token, the three elements from there on.
// The axis keeps the positions at which a whole window fits.
template <TensorOrValue X, AxisName A, std::derived_from<Dim> Tap = Dim>
auto window(const X& x, const A& axis, const Tap& tap, const WindowOptions& options = {},
            detail::Source at = detail::Source::current()) {
  return detail::typed<"window", rules::window, X, A, Tap>(
      detail::record::window({"window", at}, x, axis, tap, options));
}

}  // namespace axle
