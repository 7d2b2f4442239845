// The Builder, through which a trace program declares its interface and its weights, and AXLE_MODEL.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <axle/axis.h>
#include <axle/detail/record.h>
#include <axle/detail/slots.h>
#include <axle/init.h>
#include <axle/rules.h>
#include <axle/tensor.h>

namespace axle {
namespace detail {

class Declarations;

// The bytes of a constant, from numbers in braces or in a container.
template <Element T>
struct Elements {
  Elements(std::initializer_list<Number> numbers, Source at = Source::current()) : at(at) { append(numbers); }
  template <RangeOf<Number> Range>
  Elements(const Range& numbers, Source at = Source::current()) : at(at) {
    append(numbers);
  }

  void append(const auto& numbers) {
    for (const auto& number : numbers) record::append_element({"constant", at}, bytes, dtype_of<T>, number);
  }

  std::string bytes;
  Source at;
};

template <Name Op, class T, class... Dims>
auto typed_leaf(Value value) {
  return typed<Op, rules::leaf, Fixed<dtype_of<T>>, Pack<Dim, Dims...>>(value);
}

}  // namespace detail

struct NamedValue {
  operator Value() const { return value; }

  std::string name;
  Value value;
};

// A cheap handle on one function and one scope of the model that is being traced. Dims that are passed one by one and
// made from Axis constants give a Tensor; dims in braces or in a container give a Value.
class Builder {
  using Source = detail::Source;
  using Text = detail::Located<std::string_view>;

 public:
  Value input(Text name, DType dtype, const detail::DimList& dims) const;
  template <Element T>
  Value input(Text name, const detail::DimList& dims) const {
    return input(name, dtype_of<T>, dims);
  }
  template <Element T, std::derived_from<Dim>... Dims>
  auto input(Text name, const Dims&... dims) const {
    return detail::typed_leaf<"input", T, Dims...>(input<T>(name, {dims...}));
  }

  // A result in x's order, or in the order given.
  void output(Text name, Value x) const;
  void output(Text name, Value x, const detail::AxisList& axes) const {
    output(name, detail::record::order({"output", name.at}, x, axes));
  }
  template <TensorOrValue X, AxisName First, AxisName... Rest>
  auto output(Text name, const X& x, const First& first, const Rest&... rest) const {
    output(name, detail::apply<"output", rules::order>(detail::record::order, name.at, x,
                                                       detail::pack<std::string_view>(first, rest...)));
  }

  // A weight, named within the scope. Declaring it again alike returns it. The initialiser serves when the model is
  // loaded without weights.
  Value param(Text name, DType dtype, const init::Initialiser& initialiser, const detail::DimList& dims) const;
  Value param(Text name, DType dtype, const detail::DimList& dims) const { return param(name, dtype, {}, dims); }
  template <Element T>
  Value param(Text name, const init::Initialiser& initialiser, const detail::DimList& dims) const {
    return param(name, dtype_of<T>, initialiser, dims);
  }
  template <Element T, std::same_as<init::Initialiser> I, std::derived_from<Dim>... Dims>
  auto param(Text name, const I& initialiser, const Dims&... dims) const {
    return detail::typed_leaf<"param", T, Dims...>(param(name, dtype_of<T>, initialiser, {dims...}));
  }
  template <Element T>
  Value param(Text name, const detail::DimList& dims) const {
    return param(name, dtype_of<T>, dims);
  }
  template <Element T, std::derived_from<Dim>... Dims>
  auto param(Text name, const Dims&... dims) const {
    return detail::typed_leaf<"param", T, Dims...>(param<T>(name, {dims...}));
  }

  // A tensor that lives in the session between calls, named like a param. It starts as zeros by default, and along a
  // dynamic axis it has the extent of its last update.
  Value state(Text name, DType dtype, const init::Initialiser& initialiser, const detail::DimList& dims) const;
  Value state(Text name, DType dtype, const detail::DimList& dims) const { return state(name, dtype, {}, dims); }
  template <Element T>
  Value state(Text name, const init::Initialiser& initialiser, const detail::DimList& dims) const {
    return state(name, dtype_of<T>, initialiser, dims);
  }
  template <Element T, std::same_as<init::Initialiser> I, std::derived_from<Dim>... Dims>
  auto state(Text name, const I& initialiser, const Dims&... dims) const {
    return detail::typed_leaf<"state", T, Dims...>(state(name, dtype_of<T>, initialiser, {dims...}));
  }
  template <Element T>
  Value state(Text name, const detail::DimList& dims) const {
    return state(name, dtype_of<T>, dims);
  }
  template <Element T, std::derived_from<Dim>... Dims>
  auto state(Text name, const Dims&... dims) const {
    return detail::typed_leaf<"state", T, Dims...>(state<T>(name, {dims...}));
  }
  template <TensorOrValue X>
  X state_like(Text name, const X& x) const {
    return detail::assume<X>(record_state_like(name, x));
  }

  // x, a param or state, holds `value` after each call of this function. Reads of x see the start of the call.
  template <TensorOrValue X, TensorOrValue V>
  auto update(const X& x, const V& value, Source at = Source::current()) const {
    detail::check<"update", rules::alike, X, V>();
    record_update(x, value, at);
  }

  // Every param of the model so far, under its full name.
  std::vector<NamedValue> params(Source at = Source::current()) const;

  // Whether --weights holds a tensor or a scope of this name, within the builder's scope.
  bool has_weight(Text prefix) const;

  // A builder for another entry point, in the same scope.
  Builder function(Text name) const;
  // A builder for the same function that puts `name.` before the names of params and state. An empty name adds nothing.
  Builder scope(Text name) const;

  Value full(const detail::Located<detail::Number>& number, DType dtype, const detail::DimList& dims) const;
  template <Element T>
  Value full(const detail::Located<detail::Number>& number, const detail::DimList& dims) const {
    return full(number, dtype_of<T>, dims);
  }
  template <Element T, std::derived_from<Dim>... Dims>
  auto full(const detail::Located<detail::Number>& number, const Dims&... dims) const {
    return detail::typed_leaf<"full", T, Dims...>(full<T>(number, {dims...}));
  }

  // The elements are in row-major order.
  template <Element T>
  Value constant(detail::Elements<T> elements, const detail::DimList& dims) const {
    return record_constant(std::move(elements.bytes), dtype_of<T>, dims, elements.at);
  }
  template <Element T, std::derived_from<Dim>... Dims>
  auto constant(detail::Elements<T> elements, const Dims&... dims) const {
    return detail::typed_leaf<"constant", T, Dims...>(constant<T>(std::move(elements), {dims...}));
  }

  // Fresh at each call: uniform from 0 to below 1, and normal with mean 0 and variance 1.
  Value uniform(const detail::Located<DType>& dtype, const detail::DimList& dims) const;
  template <Element T>
  Value uniform(const detail::DimList& dims, Source at = Source::current()) const {
    return uniform({dtype_of<T>, at}, dims);
  }
  template <Element T, AXLE_SLOTS(AXLE_SLOT_TYPE, Dim)>
  auto uniform(AXLE_SLOTS(AXLE_SLOT_PARAMETER, Dim), Source at = Source::current()) const {
    const auto dims = detail::pack<Dim>(AXLE_SLOTS(AXLE_SLOT, Dim));
    return detail::typed<"uniform", rules::random, detail::Fixed<dtype_of<T>>, std::remove_const_t<decltype(dims)>>(
        uniform({dtype_of<T>, at}, dims));
  }
  Value normal(const detail::Located<DType>& dtype, const detail::DimList& dims) const;
  template <Element T>
  Value normal(const detail::DimList& dims, Source at = Source::current()) const {
    return normal({dtype_of<T>, at}, dims);
  }
  template <Element T, AXLE_SLOTS(AXLE_SLOT_TYPE, Dim)>
  auto normal(AXLE_SLOTS(AXLE_SLOT_PARAMETER, Dim), Source at = Source::current()) const {
    const auto dims = detail::pack<Dim>(AXLE_SLOTS(AXLE_SLOT, Dim));
    return detail::typed<"normal", rules::random, detail::Fixed<dtype_of<T>>, std::remove_const_t<decltype(dims)>>(
        normal({dtype_of<T>, at}, dims));
  }

  // 0, 1, 2, ... along the axis.
  template <std::derived_from<Dim> D = Dim>
  auto iota(const D& dim, Source at = Source::current()) const {
    return detail::typed_leaf<"iota", i32, D>(record_iota(dim, at));
  }

  // The extent at the time of the call.
  Tensor<i32> extent(const Dim& dim, Source at = Source::current()) const;

  // The setting from --set, else from --config, else `fallback`. Dots in the key lead into nested JSON.
  template <class T>
    requires detail::Arithmetic<T> || std::same_as<T, std::string>
  T option(Text key, const T& fallback) const {
    const detail::Call call = {"option", key.at};
    if constexpr (std::is_same_v<T, bool>) {
      return detail::record::bool_option(call, key.value).value_or(fallback);
    } else if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<std::conditional_t<sizeof(T) < sizeof(i64), T, i64>>;
      const i64 least = std::is_signed_v<T> ? i64{Limits::min()} : 0;
      const auto value = detail::record::integer_option(call, key.value, least, Limits::max());
      return value ? static_cast<T>(*value) : fallback;
    } else if constexpr (std::is_floating_point_v<T>) {
      const auto value =
          detail::record::float_option(call, key.value, sizeof(T) < sizeof(f64) ? DType::f32 : DType::f64);
      return value ? static_cast<T>(*value) : fallback;
    } else {
      return detail::record::string_option(call, key.value).value_or(fallback);
    }
  }
  std::string option(Text key, const char* fallback) const { return option<std::string>(key, fallback); }
  // Refuses a config of a kind that the model does not compute: the setting must be absent, or spelled as `only`.
  void require_option(Text key, std::string_view only) const {
    detail::record::fixed_option({"require_option", key.at}, key.value, only);
  }

 private:
  friend class detail::Declarations;

  Builder(std::uint32_t trace, std::size_t function, std::size_t scope)
      : trace_(trace), function_(function), scope_(scope) {}

  Value record_constant(std::string bytes, DType dtype, const detail::DimList& dims, Source at) const;
  Value record_iota(const Dim& dim, Source at) const;
  Value record_state_like(Text name, Value x) const;
  void record_update(Value x, Value value, Source at) const;

  std::uint32_t trace_;
  std::size_t function_;
  std::size_t scope_;
};

namespace detail {
// Adds a model to those that take_registered_models gives.
struct Registration {
  Registration(const char* name, void (*body)(Builder), Source at = Source::current());
};
}  // namespace detail

}  // namespace axle

// AXLE_MODEL(name, b) { ... } defines a model, whose body receives the Builder b.
#define AXLE_MODEL(name, builder)                                                               \
  static void axle_model_##name(::axle::Builder);                                               \
  static const ::axle::detail::Registration axle_registration_##name(#name, axle_model_##name); \
  static void axle_model_##name([[maybe_unused]] ::axle::Builder builder)
