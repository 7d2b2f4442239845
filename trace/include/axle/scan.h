// A loop along an axis, whose body is traced once.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <axle/rules.h>
#include <axle/tensor.h>

namespace axle {

struct ScanOptions {
  // The steps run from the last position to the first. Each y still lies at the position of its x.
  bool reverse = false;
};

template <class Carry, class Ys>
struct Scanned {
  Carry carry;
  Ys ys;
};

namespace detail {

// While it lives, ops on its carries and steps make up the body of a loop.
class OpenScan {
 public:
  OpenScan(const Call& call, std::string_view axis, const std::vector<Value>& xs, const ScanOptions& options);
  OpenScan(const OpenScan&) = delete;
  OpenScan& operator=(const OpenScan&) = delete;
  ~OpenScan();

  Value carry(Value first);
  Value step(Value xs) const;
  // Gives the last carries, and then the ys of all steps.
  std::vector<Value> close(const std::vector<Value>& nexts, const std::vector<Value>& ys);

 private:
  Call call_;
  Dim along_;
  Value position_;
  std::vector<Value> carries_;
};

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

// A tree is a tensor, or a pair, tuple, array or vector of trees. This gives one of the same form, with `f` applied to
// each tensor in order.
template <class Tree, class F>
auto map_tree(const Tree& tree, const F& f) {
  if constexpr (TensorOrValue<Tree>) {
    return f(tree);
  } else if constexpr (TupleLike<Tree>) {
    // Unlike those of a call, the elements of a list are evaluated in order.
    const auto rebuild = [&]<class... Parts>(const Parts&... parts) {
      if constexpr (requires { tree.second; }) {
        return std::pair<decltype(detail::map_tree(parts, f))...>{detail::map_tree(parts, f)...};
      } else if constexpr (requires { tree.begin(); }) {
        using Item = decltype(detail::map_tree(tree[0], f));
        return std::array<Item, sizeof...(Parts)>{detail::map_tree(parts, f)...};
      } else {
        return std::tuple<decltype(detail::map_tree(parts, f))...>{detail::map_tree(parts, f)...};
      }
    };
    return std::apply(rebuild, tree);
  } else {
    static_assert(requires { tree.begin(); }, "scan takes tensors, and pairs, tuples, arrays and vectors of them");
    std::vector<decltype(detail::map_tree(*tree.begin(), f))> items;
    items.reserve(tree.size());
    for (const auto& item : tree) items.push_back(detail::map_tree(item, f));
    return items;
  }
}

template <class Tree>
std::vector<Value> leaves_of(const Tree& tree) {
  std::vector<Value> leaves;
  detail::map_tree(tree, [&](Value leaf) { return leaves.emplace_back(leaf); });
  return leaves;
}

// As far as C++ types show, the body must give a carry like the one that it took.
template <class Carry, class Next>
auto check_carry() {
  if constexpr (TensorOrValue<Carry> && TensorOrValue<Next>) {
    check<"scan", rules::alike, Carry, Next>();
  } else if constexpr (TupleLike<Carry> && TupleLike<Next>) {
    constexpr std::size_t size = std::tuple_size_v<Carry>;
    static_assert(size == std::tuple_size_v<Next>, "the body of scan must give as many carries as it takes");
    []<std::size_t... I>(std::index_sequence<I...>) {
      (check_carry<std::remove_cvref_t<std::tuple_element_t<I, Carry>>,
                   std::remove_cvref_t<std::tuple_element_t<I, Next>>>(),
       ...);
    }(std::make_index_sequence<size == std::tuple_size_v<Next> ? size : 0>());
  }
}

}  // namespace detail

// Runs `body(carry, x)`, which gives std::pair{carry, y}, for each position along the axis of `xs`. An x lacks that
// axis, and `ys` has it first. Carry, xs and y are each a tensor, or a pair, tuple, array or vector of tensors.
template <AxisName A, class Carry, class Xs, class Body>
auto scan(const A& axis, const Carry& carry, const Xs& xs, Body&& body, const ScanOptions& options = {},
          detail::Source at = detail::Source::current()) {
  detail::OpenScan loop({"scan", at}, axis, detail::leaves_of(xs), options);
  auto carried = detail::map_tree(carry, [&]<class X>(const X& first) { return detail::assume<X>(loop.carry(first)); });
  auto x = detail::map_tree(
      xs, [&]<class X>(const X& whole) { return detail::typed<"scan", rules::scan_step, X, A>(loop.step(whole)); });
  const auto [next, y] = std::forward<Body>(body)(carried, x);
  detail::check_carry<decltype(carried), std::remove_cvref_t<decltype(next)>>();

  const std::vector<Value> results = loop.close(detail::leaves_of(next), detail::leaves_of(y));
  auto result = results.begin();
  auto last = detail::map_tree(carry, [&]<class X>(const X&) { return detail::assume<X>(*result++); });
  auto ys =
      detail::map_tree(y, [&]<class Y>(const Y&) { return detail::typed<"scan", rules::scan_stack, Y, A>(*result++); });
  return Scanned<decltype(last), decltype(ys)>{last, ys};
}

}  // namespace axle
