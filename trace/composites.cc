// The ops and layers that are formulas of other ops.
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include <axle/nn.h>
#include <axle/ops.h>

#include "leaves.h"
#include "recorder.h"

namespace axle::detail {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// `rule` takes the operands' signatures, and `body` the operands, with narrow floats as f32.
template <class Rule, class Body, class... Values>
Value formula(const Call& call, Rule rule, Body body, Values... operands) {
  const std::array types = {operands.type()...};
  const rules::Verdict verdict = std::apply([&](const auto&... type) { return rule(signature_of(type)...); }, types);
  return current_recorder().add_composite(call, std::array{operands...}, infer_by_name(verdict, types), [&] {
    // Unlike those of a call, the elements of a list are evaluated in order.
    const Value result = std::apply(body, std::array{cast(operands, rules::working_dtype(operands.type().dtype))...});
    return order(cast(result, verdict.result.dtype), verdict.result.axes);
  });
}

// Binds the last arguments of a rule.
template <class Rule, class... Axes>
auto along(Rule rule, Axes... axes) {
  return [=](const auto&... operands) { return rule(operands..., axes...); };
}

auto statistic_over(const AxisList& axes) { return along(rules::statistic, rules::Names(axes.items)); }

void require_eps(const Call& call, double eps) {
  require_number(eps > 0 && eps < infinity, call, "eps", eps, "make it positive and finite");
}

// How many elements of x a reduction over `axes` takes in, as a scalar of x's type.
Value count(const Call& call, Value x, const AxisList& axes) {
  Recorder& recorder = current_recorder();
  const TensorType type = x.type();
  const rules::Names names = rules::named_or_all(signature_of(type), std::span(axes.items));
  double fixed = 1;
  std::vector<Value> factors;
  for (const Dim& dim : type.dims) {
    if (!names.contains(dim.name)) continue;
    if (dim.extent.is_static()) {
      fixed *= static_cast<double>(dim.size());
    } else {
      factors.push_back(recorder.add(call, graph::ExtentOf{dim.extent}, {}, TensorType{DType::i32, {}}));
    }
  }
  const graph::Full start = fit(fixed, type.dtype).value_or(graph::Full{infinity});
  Value product = recorder.add(call, start, {}, TensorType{type.dtype, {}});
  for (const Value factor : factors) product *= cast(factor, type.dtype);
  return product;
}

// The compiler computes both in one pass, as it does for a user who spells them this way.
struct ShiftedSum {
  ShiftedSum(Value x, const AxisList& axes)
      : peak(max(x, axes)), shifted(x - peak), terms(exp(shifted)), total(sum(terms, axes)) {}

  Value peak;
  Value shifted;
  Value terms;
  Value total;
};

// Gathers take i32 or i64.
Value as_ids(Value targets) { return targets.type().dtype == DType::i64 ? targets : cast<i32>(targets); }

// Where the targets count. Empty if all do, because none is ignored or their type cannot hold that value.
std::optional<Value> counted(Value ids, const nn::CrossEntropyOptions& options) {
  if (!options.ignore || !std::isfinite(*options.ignore)) return std::nullopt;
  if (*options.ignore < -0x1p63 || *options.ignore >= 0x1p63) return std::nullopt;
  const auto ignore = static_cast<i64>(*options.ignore);
  if (!fit(ignore, ids.type().dtype)) return std::nullopt;
  return ids != ignore;
}

// The exponent is never positive, so neither the value nor its derivative overflows.
Value logistic(Value x) {
  const Value is_positive = x >= 0;
  const Value small = exp(where(is_positive, -x, x));
  const Value numerator = where(is_positive, 1, small);
  return numerator / (1 + small);
}

Value scaled_scores(const Call& call, Value q, Value k, std::string_view depth, const nn::AttentionOptions& options) {
  const Value scores = dot(q, k, depth);
  return options.scale ? scores * *options.scale : scores * rsqrt(maximum(count(call, q, {depth}), 1));
}

Value attend(const Call& call, Value scores, Value v, std::string_view key) {
  const ShiftedSum s(scores, {key});
  const Value shares = s.terms / s.total;
  const Value weights = where(s.peak == -infinity, 0, shares);
  const std::array axes = {key};
  return current_recorder().add(call, graph::Dot{{std::string(key)}, /*skips_zeros=*/true}, std::array{weights, v},
                                infer_dot(weights.type(), v.type(), axes, v.type().dtype));
}

template <class Body>
Value activation(const Call& call, Value x, Body body) {
  return formula(call, rules::activation<Domain::floating>, body, x);
}

}  // namespace

Value record::mean(const Call& call, Value x, const AxisList& axes) {
  const auto body = [&](Value x) {
    const Value total = sum(x, axes);
    return total / count(call, x, axes);
  };
  return formula(call, statistic_over(axes), body, x);
}

Value record::variance(const Call& call, Value x, const AxisList& axes) {
  const auto body = [&](Value x) {
    const Value centred = x - axle::mean(x, axes);
    return axle::mean(centred * centred, axes);
  };
  return formula(call, statistic_over(axes), body, x);
}

Value record::logsumexp(const Call& call, Value x, const AxisList& axes) {
  const auto body = [&](Value x) {
    const ShiftedSum s(x, axes);
    const Value if_finite = log(s.total) + s.peak;
    return where(abs(s.peak) == infinity, stop_gradient(s.peak), if_finite);
  };
  return formula(call, statistic_over(axes), body, x);
}

Value record::embedding(const Call& call, Value table, Value ids, std::string_view axis) {
  return current_recorder().add_composite(call, std::array{table, ids}, infer_gather(table.type(), ids.type(), axis),
                                          [&] { return axle::gather(table, ids, axis); });
}

Value record::sparse_cross_entropy(const Call& call, Value logits, Value targets, std::string_view axis,
                                   const nn::CrossEntropyOptions& options) {
  const double ignore = options.ignore.value_or(0);
  const double smoothing = options.smoothing;
  require_number(ignore == std::trunc(ignore), call, "ignore", ignore, "make it an integer");
  require_number(smoothing >= 0 && smoothing <= 1, call, "smoothing", smoothing, "keep it from 0 to 1");
  const auto body = [&](Value logits, Value targets) {
    const Value ids = as_ids(targets);
    const std::optional<Value> counts = counted(ids, options);
    const ShiftedSum s(logits, {axis});
    // This mean waits for nothing, so it joins the pass that finds the maximum.
    const Value average = smoothing > 0 ? axle::mean(logits, axis) : s.peak;
    Value gap = s.peak - axle::gather(logits, counts ? where(*counts, ids, 0) : ids, axis);
    // A term whose weight is 0 is left out, since it may be infinite.
    if (smoothing > 0) {
      const Value spread = smoothing * (s.peak - average);
      gap = smoothing < 1 ? (1 - smoothing) * gap + spread : spread;
    }
    const Value losses = log(s.total) + gap;
    return counts ? where(*counts, losses, 0) : losses;
  };
  return formula(call, along(rules::cross_entropy, axis), body, logits, targets);
}

Value record::sparse_cross_entropy_mean(const Call& call, Value logits, Value targets, std::string_view axis,
                                        const nn::CrossEntropyOptions& options) {
  const auto body = [&](Value logits, Value targets) {
    const Value losses = nn::sparse_cross_entropy(logits, targets, axis, options);
    const Value total = sum(losses);
    const std::optional<Value> counts = counted(as_ids(targets), options);
    return total / maximum(counts ? sum(axle::cast(*counts, total.type().dtype)) : count(call, losses, {}), 1);
  };
  return formula(call, along(rules::cross_entropy_mean, axis), body, logits, targets);
}

Value record::softmax(const Call& call, Value x, std::string_view axis) {
  const auto body = [&](Value x) {
    const ShiftedSum s(x, {axis});
    return s.terms / s.total;
  };
  return formula(call, along(rules::softmax, axis), body, x);
}

Value record::log_softmax(const Call& call, Value x, std::string_view axis) {
  const auto body = [&](Value x) {
    const ShiftedSum s(x, {axis});
    return s.shifted - log(s.total);
  };
  return formula(call, along(rules::softmax, axis), body, x);
}

Value record::rms_norm(const Call& call, Value x, Value weight, std::string_view axis,
                       const nn::RmsNormOptions& options) {
  require_eps(call, options.eps);
  const auto body = [&](Value x, Value weight) { return x * rsqrt(axle::mean(x * x, axis) + options.eps) * weight; };
  return formula(call, along(rules::rms_norm, axis), body, x, weight);
}

Value record::layer_norm(const Call& call, Value x, Value weight, Value bias, std::string_view axis,
                         const nn::LayerNormOptions& options) {
  require_eps(call, options.eps);
  const auto body = [&](Value x, Value weight, Value bias) {
    const Value centred = x - axle::mean(x, axis);
    const Value scale = rsqrt(axle::mean(centred * centred, axis) + options.eps);
    const Value y = (options.remove_mean ? centred : x) * scale * weight + bias;
    if (!options.unbiased) return y;
    const Value n = count(call, x, {axis});
    return y * sqrt((n - 1) / n);
  };
  return formula(call, along(rules::layer_norm, axis), body, x, weight, bias);
}

Value record::attention(const Call& call, Value q, Value k, Value v, std::string_view depth, std::string_view key,
                        const nn::AttentionOptions& options) {
  const auto body = [&](Value q, Value k, Value v) {
    return attend(call, scaled_scores(call, q, k, depth, options), v, key);
  };
  return formula(call, along(rules::attention, depth, key), body, q, k, v);
}

Value record::masked_attention(const Call& call, Value q, Value k, Value v, Value mask, std::string_view depth,
                               std::string_view key, const nn::AttentionOptions& options) {
  const auto body = [&](Value q, Value k, Value v, Value mask) {
    const Value scores = scaled_scores(call, q, k, depth, options);
    if (mask.type().dtype == DType::boolean) return attend(call, where(mask, scores, -infinity), v, key);
    const Value biased = scores + mask;
    return attend(call, where(mask == -infinity, -infinity, biased), v, key);
  };
  return formula(call, along(rules::masked_attention, depth, key), body, q, k, v, mask);
}

Value record::relu(const Call& call, Value x) {
  // This way round NaN stays NaN, and the derivative at 0 is 0.
  return formula(call, rules::activation<Domain::number>, [](Value x) { return where(x <= 0, 0, x); }, x);
}

Value record::gelu(const Call& call, Value x) {
  return activation(call, x, [](Value x) { return (1 + erf(x * (std::numbers::sqrt2 / 2))) * 0.5 * x; });
}

Value record::gelu_tanh(const Call& call, Value x) {
  return activation(call, x, [](Value x) {
    // 1 + tanh(u) is 2 * sigmoid(2 * u), which loses no digits where u is negative.
    return x * logistic((x + x * x * x * 0.044715) * (2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi));
  });
}

Value record::gelu_sigmoid(const Call& call, Value x) {
  return activation(call, x, [](Value x) { return x * logistic(1.702 * x); });
}

Value record::swish(const Call& call, Value x) {
  return activation(call, x, [](Value x) { return x * logistic(x); });
}

Value record::sigmoid(const Call& call, Value x) { return activation(call, x, logistic); }

}  // namespace axle::detail
