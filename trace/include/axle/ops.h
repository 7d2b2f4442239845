// The ops of a trace program. Each gives a Tensor if all its names are known when compiling, and else a Value.
#pragma once

#include <concepts>
#include <string_view>
#include <tuple>
#include <vector>

#include <axle/axis.h>
#include <axle/detail/record.h>
#include <axle/detail/slots.h>
#include <axle/rules.h>
#include <axle/tensor.h>

namespace axle {

#define AXLE_UNARY_OP(name)                                              \
  template <TensorOrValue X>                                             \
  auto name(const X& x, detail::Source at = detail::Source::current()) { \
    return detail::map<#name, ScalarOp::name>(at, x);                    \
  }

AXLE_UNARY_OP(abs)
AXLE_UNARY_OP(exp)
AXLE_UNARY_OP(log)
AXLE_UNARY_OP(log1p)
AXLE_UNARY_OP(sqrt)
AXLE_UNARY_OP(rsqrt)
AXLE_UNARY_OP(tanh)
AXLE_UNARY_OP(erf)
AXLE_UNARY_OP(sin)
AXLE_UNARY_OP(cos)
AXLE_UNARY_OP(floor)
// Halves go to the even neighbour.
AXLE_UNARY_OP(round)
AXLE_UNARY_OP(is_nan)
// x itself, which grad takes for a constant.
AXLE_UNARY_OP(stop_gradient)
#undef AXLE_UNARY_OP

#define AXLE_BINARY_OP(name)                                                         \
  template <MapOperand A, MapOperand B>                                              \
    requires TensorOrValue<A> || TensorOrValue<B>                                    \
  auto name(const A& a, const B& b, detail::Source at = detail::Source::current()) { \
    return detail::map<#name, ScalarOp::name>(at, a, b);                             \
  }

AXLE_BINARY_OP(maximum)
AXLE_BINARY_OP(minimum)
AXLE_BINARY_OP(pow)
#undef AXLE_BINARY_OP

// Two numbers give f32 if either is floating, else i64 if either has 64 bits, else i32; two bools give bool.
template <MapOperand Condition, MapOperand A, MapOperand B>
  requires TensorOrValue<Condition> || TensorOrValue<A> || TensorOrValue<B>
auto where(const Condition& condition, const A& if_true, const B& if_false,
           detail::Source at = detail::Source::current()) {
  return detail::map<"where", ScalarOp::where>(at, condition, if_true, if_false);
}

template <Element T, TensorOrValue X>
auto cast(const X& x, detail::Source at = detail::Source::current()) {
  return detail::apply<"cast", rules::cast>(detail::record::cast, at, x, detail::Fixed<dtype_of<T>>{});
}

template <TensorOrValue X>
auto cast(const X& x, DType to, detail::Source at = detail::Source::current()) {
  return detail::apply<"cast", rules::cast>(detail::record::cast, at, x, to);
}

// The further arguments come before x, for both the rule and the recording function.
#define AXLE_LIST_OP(name, Item, rule, recorder, ...)                                                           \
  template <TensorOrValue X, AXLE_SLOTS(AXLE_SLOT_TYPE, Item)>                                                  \
  auto name(const X& x, AXLE_SLOTS(AXLE_SLOT_PARAMETER, Item), detail::Source at = detail::Source::current()) { \
    return detail::apply<#name, rules::rule>(detail::record::recorder, at __VA_OPT__(, ) __VA_ARGS__, x,        \
                                             detail::pack<Item>(AXLE_SLOTS(AXLE_SLOT, Item)));                  \
  }                                                                                                             \
  template <TensorOrValue X>                                                                                    \
  auto name(const X& x, const detail::List<Item>& list, detail::Source at = detail::Source::current()) {        \
    return detail::apply<#name, rules::rule>(detail::record::recorder, at __VA_OPT__(, ) __VA_ARGS__, x, list); \
  }

// sum(x, axes...) and its kin drop those axes; with none named, all of them.
AXLE_LIST_OP(sum, std::string_view, reduce_named_or_all, reduce, detail::Fixed<Reduction::sum>{})
AXLE_LIST_OP(max, std::string_view, reduce_named_or_all, reduce, detail::Fixed<Reduction::max>{})
AXLE_LIST_OP(min, std::string_view, reduce_named_or_all, reduce, detail::Fixed<Reduction::min>{})
AXLE_LIST_OP(mean, std::string_view, statistic, mean)
// The divisor is the number of elements.
AXLE_LIST_OP(variance, std::string_view, statistic, variance)
AXLE_LIST_OP(logsumexp, std::string_view, statistic, logsumexp)
// order([a, b], b, a) is [b, a].
AXLE_LIST_OP(order, std::string_view, order, order)
// broadcast([a], b = 2, c = 3) is [a, b, c].
AXLE_LIST_OP(broadcast, Dim, broadcast, broadcast)

// dot([batch, token, depth], [batch, key, depth], depth) is [batch, token, key]. With no axis named, nothing is summed.
template <TensorOrValue A, TensorOrValue B, AXLE_SLOTS(AXLE_SLOT_TYPE, std::string_view)>
auto dot(const A& a, const B& b, AXLE_SLOTS(AXLE_SLOT_PARAMETER, std::string_view),
         detail::Source at = detail::Source::current()) {
  return detail::apply<"dot", rules::dot>(detail::record::dot, at, a, b,
                                          detail::pack<std::string_view>(AXLE_SLOTS(AXLE_SLOT, std::string_view)));
}

template <TensorOrValue A, TensorOrValue B>
auto dot(const A& a, const B& b, const detail::AxisList& axes, detail::Source at = detail::Source::current()) {
  return detail::apply<"dot", rules::dot>(detail::record::dot, at, a, b, axes);
}

// These name a wider type for the products and their sum.
template <Element T, TensorOrValue A, TensorOrValue B, AXLE_SLOTS(AXLE_SLOT_TYPE, std::string_view)>
auto dot(const A& a, const B& b, AXLE_SLOTS(AXLE_SLOT_PARAMETER, std::string_view),
         detail::Source at = detail::Source::current()) {
  return detail::apply<"dot", rules::dot_as>(detail::record::dot_as, at, a, b,
                                             detail::pack<std::string_view>(AXLE_SLOTS(AXLE_SLOT, std::string_view)),
                                             detail::Fixed<dtype_of<T>>{});
}

template <TensorOrValue A, TensorOrValue B>
auto dot(const A& a, const B& b, const detail::AxisList& axes, DType to,
         detail::Source at = detail::Source::current()) {
  return detail::apply<"dot", rules::dot_as>(detail::record::dot_as, at, a, b, axes, to);
}

template <Element T, TensorOrValue A, TensorOrValue B>
auto dot(const A& a, const B& b, const detail::AxisList& axes, detail::Source at = detail::Source::current()) {
  return dot(a, b, axes, dtype_of<T>, at);
}

// concat(a, [a = 2, b], [b, a = 3]) is [a = 5, b].
template <AxisName A, TensorOrValue X, AXLE_SLOTS(AXLE_SLOT_TYPE, Value)>
auto concat(const A& axis, const X& first, AXLE_SLOTS(AXLE_SLOT_PARAMETER, Value),
            detail::Source at = detail::Source::current()) {
  return detail::apply<"concat", rules::concat>(detail::record::concat, at, axis,
                                                detail::pack<Value>(first, AXLE_SLOTS(AXLE_SLOT, Value)));
}

inline Value concat(std::string_view axis, const detail::List<Value>& parts,
                    detail::Source at = detail::Source::current()) {
  return detail::record::concat({"concat", at}, axis, parts);
}

// The derivative of a scalar by each element of x. It has x's type.
template <TensorOrValue Loss, TensorOrValue X>
auto grad(const Loss& loss, const X& x, detail::Source at = detail::Source::current()) {
  return detail::apply<"grad", rules::grad>(detail::record::grad, at, loss, x);
}

// A tuple of those. Gradients of one loss share their work, however they are asked for.
template <TensorOrValue Loss, TensorOrValue X, TensorOrValue Y, AXLE_SLOTS(AXLE_SLOT_TYPE, Value)>
auto grad(const Loss& loss, const X& x, const Y& y, AXLE_SLOTS(AXLE_SLOT_PARAMETER, Value),
          detail::Source at = detail::Source::current()) {
  const auto one = [&]<class Z>(const Z& z) {
    if constexpr (std::same_as<Z, detail::Absent>) {
      return std::tuple<>();
    } else {
      return std::make_tuple(grad(loss, z, at));
    }
  };
  // Unlike those of a call, the elements of a list are evaluated in order.
  const auto each = [&](const auto&... z) { return std::tuple{one(z)...}; };
  return std::apply([](const auto&... parts) { return std::tuple_cat(parts...); },
                    each(x, y, AXLE_SLOTS(AXLE_SLOT, Value)));
}

inline std::vector<Value> grad(Value loss, const detail::List<Value>& xs,
                               detail::Source at = detail::Source::current()) {
  return detail::record::grads({"grad", at}, loss, xs);
}

#define AXLE_PARTS_OP(name, Item)                                                              \
  template <TensorOrValue X, AxisName A, AXLE_SLOTS(AXLE_SLOT_TYPE, Item)>                     \
  auto name(const X& x, const A& axis, AXLE_SLOTS(AXLE_SLOT_PARAMETER, Item),                  \
            detail::Source at = detail::Source::current()) {                                   \
    return detail::apply<#name, rules::name>(detail::record::name, at, x, axis,                \
                                             detail::pack<Item>(AXLE_SLOTS(AXLE_SLOT, Item))); \
  }                                                                                            \
  template <TensorOrValue X, AxisName A>                                                       \
  auto name(const X& x, const A& axis, const detail::List<Item>& parts,                        \
            detail::Source at = detail::Source::current()) {                                   \
    return detail::apply<#name, rules::name>(detail::record::name, at, x, axis, parts);        \
  }

// split([channel, token], channel, head = 12, depth = 64) is [head, depth, token].
AXLE_PARTS_OP(split, Dim)
// merge([depth, token, head], channel, head, depth) is [channel, token]. In both, the parts are named outermost first.
AXLE_PARTS_OP(merge, std::string_view)

#undef AXLE_PARTS_OP
#undef AXLE_LIST_OP

#define AXLE_POSITION_OP(name)                                                                                  \
  template <TensorOrValue X, AxisName A>                                                                        \
  auto name(const X& x, const A& axis, detail::Source at = detail::Source::current()) {                         \
    return detail::apply<#name, rules::reduce>(detail::record::reduce, at, detail::Fixed<Reduction::name>{}, x, \
                                               detail::pack<std::string_view>(axis));                           \
  }

// The first position on ties, as i32.
AXLE_POSITION_OP(argmax)
AXLE_POSITION_OP(argmin)
#undef AXLE_POSITION_OP

// gather([batch, vocab, channel], [batch, token], vocab) is [batch, token, channel].
template <TensorOrValue Table, TensorOrValue Ids, AxisName A>
auto gather(const Table& table, const Ids& ids, const A& axis, detail::Source at = detail::Source::current()) {
  return detail::apply<"gather", rules::gather>(detail::record::gather, at, table, ids, axis);
}

#define AXLE_SCATTER_OP(name)                                                                     \
  template <TensorOrValue Base, TensorOrValue Ids, TensorOrValue Updates, AxisName A>             \
  auto name(const Base& base, const Ids& ids, const Updates& updates, const A& axis,              \
            detail::Source at = detail::Source::current()) {                                      \
    return detail::apply<#name, rules::name>(detail::record::name, at, base, ids, updates, axis); \
  }

// `base` with each update added where gather(base, ids, axis) would have read it.
AXLE_SCATTER_OP(scatter_add)
// Likewise, but overwritten. Of equal ids, the last in their row-major order wins.
AXLE_SCATTER_OP(scatter)
#undef AXLE_SCATTER_OP

// Each element plus all those before it along the axis.
template <TensorOrValue X, AxisName A>
auto cumsum(const X& x, const A& axis, detail::Source at = detail::Source::current()) {
  return detail::apply<"cumsum", rules::cumsum>(detail::record::cumsum, at, x, axis);
}

template <class Values, class Indices>
struct TopK {
  Values values;
  Indices indices;
};

// top_k([batch, vocab], vocab, best = 5) is [batch, best]: NaNs first, then descending, and the first on ties.
template <TensorOrValue X, AxisName A, std::derived_from<Dim> D = Dim>
auto top_k(const X& x, const A& axis, const D& best, detail::Source at = detail::Source::current()) {
  auto indices = detail::apply<"top_k", rules::top_k>(detail::record::top_k, at, x, axis, best);
  auto values = detail::apply<"top_k", rules::gather>(detail::record::gather, at, x, indices, axis);
  return TopK<decltype(values), decltype(indices)>{values, indices};
}

// x with `part` in the place of its elements from `start` on along the axis.
template <TensorOrValue X, TensorOrValue Part, AxisName A, MapOperand Start>
auto write(const X& x, const Part& part, const A& axis, const Start& start,
           detail::Source at = detail::Source::current()) {
  return detail::apply<"write", rules::write>(detail::record::write, at, x, part, axis, start);
}

// slice([batch, token], token = 4, start) is [batch, token]. Axes that only `start` has come before `token`.
template <TensorOrValue X, std::derived_from<Dim> D = Dim, MapOperand Start>
auto slice(const X& x, const D& part, const Start& start, detail::Source at = detail::Source::current()) {
  return detail::apply<"slice", rules::slice>(detail::record::slice, at, x, part, start);
}

// at([batch, token], token, index) is [batch]. Axes that only `index` has take the place of `token`.
template <TensorOrValue X, AxisName A, MapOperand Index>
auto at(const X& x, const A& axis, const Index& index, detail::Source source = detail::Source::current()) {
  return detail::apply<"at", rules::at>(detail::record::at, source, x, axis, index);
}

template <TensorOrValue X, AxisName From, AxisName To>
auto rename(const X& x, const From& from, const To& to, detail::Source at = detail::Source::current()) {
  return detail::apply<"rename", rules::rename>(detail::record::rename, at, x, from, to);
}

}  // namespace axle
