// Spells the composites in ops that carry their error bounds.
#include "tests/conformance/formulas.h"

#include <numbers>

namespace axle::conformance {
namespace {

constexpr double default_eps = 1e-5;

Bounded operator+(const Bounded& a, const Bounded& b) { return bounded_map(ScalarOp::add, {a, b}); }
Bounded operator-(const Bounded& a, const Bounded& b) { return bounded_map(ScalarOp::subtract, {a, b}); }
Bounded operator*(const Bounded& a, const Bounded& b) { return bounded_map(ScalarOp::multiply, {a, b}); }
Bounded operator/(const Bounded& a, const Bounded& b) { return bounded_map(ScalarOp::divide, {a, b}); }
Bounded unary(ScalarOp op, const Bounded& x) { return bounded_map(op, {x}); }

Bounded working(const Bounded& x) { return is_narrow_float(dtype_in(x)) ? bounded_cast(x, DType::f32) : x; }

Bounded number(Builder b, double value, const Bounded& like) { return {b.full(value, dtype_in(like), {})}; }

Spellings both(const Value& library, const Bounded& by_hand) {
  const DType dtype = library.type().dtype;
  const Bounded result = dtype == dtype_in(by_hand) ? by_hand : bounded_cast(by_hand, dtype);
  return {bounded_like(library, result), result};
}

Bounded average(Builder b, const Bounded& x, const AxisList& axes) {
  Value count = b.full<i32>(1);
  for (const std::string& axis : axes) count = count * b.extent(x.value.dim(axis));
  return bounded_reduce(Reduction::sum, x, axes) / Bounded{cast(count, dtype_in(x))};
}

Bounded spread(Builder b, const Bounded& x, const AxisList& axes) {
  const Bounded centred = x - average(b, x, axes);
  return average(b, centred * centred, axes);
}

Bounded log_of_total(const Bounded& x, const AxisList& axes) {
  const Bounded peak = bounded_reduce(Reduction::max, x, axes);
  return unary(ScalarOp::log, bounded_reduce(Reduction::sum, unary(ScalarOp::exp, x - peak), axes)) + peak;
}

}  // namespace

Spellings mean_of(Builder b, const Bounded& x, const AxisList& axes) {
  return both(mean(x.value, axes), average(b, working(x), axes));
}

Spellings variance_of(Builder b, const Bounded& x, const AxisList& axes) {
  return both(variance(x.value, axes), spread(b, working(x), axes));
}

Spellings logsumexp_of(const Bounded& x, const AxisList& axes) {
  return both(logsumexp(x.value, axes), log_of_total(working(x), axes));
}

Spellings softmax_of(const Bounded& x, const std::string& axis) {
  const Bounded scores = working(x);
  const Bounded terms = unary(ScalarOp::exp, scores - bounded_reduce(Reduction::max, scores, {axis}));
  return both(nn::softmax(x.value, axis), terms / bounded_reduce(Reduction::sum, terms, {axis}));
}

Spellings log_softmax_of(const Bounded& x, const std::string& axis) {
  const Bounded scores = working(x);
  return both(nn::log_softmax(x.value, axis), scores - log_of_total(scores, {axis}));
}

Spellings rms_norm_of(Builder b, const Bounded& x, const Bounded& weight, const std::string& axis) {
  const Bounded y = working(x);
  const Bounded scale = unary(ScalarOp::rsqrt, average(b, y * y, {axis}) + number(b, default_eps, y));
  return both(nn::rms_norm(x.value, weight.value, axis), y * scale * working(weight));
}

Spellings layer_norm_of(Builder b, const Bounded& x, const Bounded& weight, const Bounded& bias,
                        const std::string& axis) {
  const Bounded y = working(x);
  const Bounded deviation = unary(ScalarOp::sqrt, spread(b, y, {axis}) + number(b, default_eps, y));
  return both(nn::layer_norm(x.value, weight.value, bias.value, axis),
              (y - average(b, y, {axis})) / deviation * working(weight) + working(bias));
}

Spellings cross_entropy_of(Builder b, const Bounded& logits, const Value& targets, const std::string& axis,
                           const nn::CrossEntropyOptions& options, bool averaged) {
  const Bounded x = working(logits);
  const Value counts = targets != static_cast<i64>(options.ignore.value_or(0));
  const Value ids = where(counts, targets, 0);
  const Bounded normaliser = log_of_total(x, {axis});
  Bounded loss = normaliser - moved(x, [&](const Value& table) { return gather(table, ids, axis); });
  if (options.smoothing > 0) {
    loss = loss * number(b, 1 - options.smoothing, x) +
           (normaliser - average(b, x, {axis})) * number(b, options.smoothing, x);
  }
  loss = bounded_map(ScalarOp::where, {{counts}, loss, number(b, 0, x)});
  if (!averaged) return both(nn::sparse_cross_entropy(logits.value, targets, axis, options), loss);
  const Bounded count = {cast(maximum(sum(cast<i32>(counts)), 1), dtype_in(x))};
  return both(nn::sparse_cross_entropy_mean(logits.value, targets, axis, options),
              bounded_reduce(Reduction::sum, loss, {}) / count);
}

Spellings swish_of(Builder b, const Bounded& x) {
  const Bounded y = working(x);
  return both(nn::swish(x.value), y / (unary(ScalarOp::exp, unary(ScalarOp::negate, y)) + number(b, 1, y)));
}

Spellings gelu_of(Builder b, const Bounded& x) {
  const Bounded y = working(x);
  const Bounded gate = unary(ScalarOp::erf, y * number(b, std::numbers::sqrt2 / 2, y)) + number(b, 1, y);
  return both(nn::gelu(x.value), gate * number(b, 0.5, y) * y);
}

}  // namespace axle::conformance
