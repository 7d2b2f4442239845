// The rules of the error analysis.
#include "tests/conformance/bounded.h"

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "tests/conformance/array.h"

namespace axle::conformance {
namespace {

constexpr double unbounded = std::numeric_limits<double>::infinity();

Value wide(const Value& x) { return cast(x, DType::f64); }

Value error_of(const Bounded& x) { return x.error ? *x.error : wide(is_nan(x.value)) * 0; }

Value finite_size(const Value& x) { return where(abs(x) < unbounded, abs(x), 0.0); }

Value distance(const Value& a, const Value& b) {
  const Value difference = abs(a - b);
  return where(a == b || (is_nan(a) && is_nan(b)), 0.0, where(is_nan(difference), unbounded, difference));
}

// In f64 the reference errs as much as the target, and so does this analysis. Narrow ops are computed in f32.
double scaled_ulps(DType dtype, double ulps) {
  return is_narrow_float(dtype) ? 1.125 : dtype == DType::f64 ? 4 * ulps : ulps;
}

// The bound after rounding a result that is within `drift` of `exact`. Overflow could go either way.
Value with_rounding(const Value& exact, const Value& drift, DType dtype, double ulps) {
  const FloatFormat format = format_of(dtype);
  const Value size = finite_size(exact) + drift;
  const Value ulp = size * static_cast<double>(format.epsilon()) + static_cast<double>(format.least_positive());
  const Value rounding = ulp * scaled_ulps(dtype, ulps);
  return where(size + rounding > static_cast<double>(format.greatest()), unbounded, drift + rounding);
}

// How far the result moves when the operands do. The ops that come here are monotonic in each operand, so the extremes
// are at the corners of the box.
Value drift_of(ScalarOp op, const std::vector<Bounded>& operands, const std::vector<Value>& centre,
               const Value& exact) {
  Value drift = wide(is_nan(exact)) * 0;
  std::vector<std::size_t> inexact;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].error) inexact.push_back(i);
  }
  for (unsigned corner = 0; !inexact.empty() && corner < 1U << inexact.size(); ++corner) {
    std::vector<Value> moved = centre;
    for (std::size_t bit = 0; bit < inexact.size(); ++bit) {
      const Value error = error_of(operands[inexact[bit]]);
      moved[inexact[bit]] = (corner >> bit & 1) != 0 ? centre[inexact[bit]] + error : centre[inexact[bit]] - error;
    }
    drift = maximum(drift, distance(spell(op, moved), exact));
  }
  for (const std::size_t i : inexact) {
    const Value error = error_of(operands[i]);
    const bool is_pole = (op == ScalarOp::divide && i == 1) || (op == ScalarOp::pow && i == 0);
    drift = where(is_pole ? error > abs(centre[i]) || error == unbounded : error == unbounded, unbounded, drift);
  }
  return drift;
}

Value spell_reduction(Reduction reduction, const Value& x, const AxisList& axes) {
  switch (reduction) {
    case Reduction::sum:
      return sum(x, axes);
    case Reduction::max:
      return max(x, axes);
    case Reduction::min:
      return min(x, axes);
    case Reduction::argmax:
      return argmax(x, axes.front());
    default:
      return argmin(x, axes.front());
  }
}

// n roundings in any order, but no more than the 1e-5 that f32 sums of any length are held to. The few extra ones
// cover the rescaling in a one-pass softmax.
Value error_of_sum(const Bounded& x, const AxisList& axes) {
  const DType dtype = dtype_in(x);
  const FloatFormat accumulator = format_of(dtype == DType::f64 ? DType::f64 : DType::f32);
  const Value size = finite_size(wide(x.value));
  const Value total = sum(size, axes);
  const Value roundings = minimum(sum(size * 0 + 1, axes) + 8, 168);
  const Value drift = sum(error_of(x), axes) + total * roundings * static_cast<double>(accumulator.epsilon() / 2);
  const Value may_overflow = total > static_cast<double>(accumulator.greatest() / 2);
  return with_rounding(sum(wide(x.value), axes), where(may_overflow, unbounded, drift), dtype, 1);
}

}  // namespace

Value spell(ScalarOp op, const std::vector<Value>& operands) {
  const Value& a = operands.front();
  const Value& b = operands.back();
  // clang-format off
  switch (op) {
    case ScalarOp::add: return a + b;
    case ScalarOp::subtract: return a - b;
    case ScalarOp::multiply: return a * b;
    case ScalarOp::divide: return a / b;
    case ScalarOp::remainder: return a % b;
    case ScalarOp::maximum: return maximum(a, b);
    case ScalarOp::minimum: return minimum(a, b);
    case ScalarOp::pow: return pow(a, b);
    case ScalarOp::equal: return a == b;
    case ScalarOp::not_equal: return a != b;
    case ScalarOp::less: return a < b;
    case ScalarOp::less_equal: return a <= b;
    case ScalarOp::greater: return a > b;
    case ScalarOp::greater_equal: return a >= b;
    case ScalarOp::logical_and: return a && b;
    case ScalarOp::logical_or: return a || b;
    case ScalarOp::logical_not: return !a;
    case ScalarOp::where: return where(a, operands[1], b);
    case ScalarOp::negate: return -a;
    case ScalarOp::abs: return abs(a);
    case ScalarOp::exp: return exp(a);
    case ScalarOp::log: return log(a);
    case ScalarOp::log1p: return log1p(a);
    case ScalarOp::sqrt: return sqrt(a);
    case ScalarOp::rsqrt: return rsqrt(a);
    case ScalarOp::tanh: return tanh(a);
    case ScalarOp::erf: return erf(a);
    case ScalarOp::sin: return sin(a);
    case ScalarOp::cos: return cos(a);
    case ScalarOp::floor: return floor(a);
    case ScalarOp::round: return round(a);
    case ScalarOp::is_nan: return is_nan(a);
    case ScalarOp::cast:
    case ScalarOp::stop_gradient:
    case ScalarOp::shift_right:
    case ScalarOp::philox: break;
  }
  // clang-format on
  throw std::invalid_argument("random programs have no such op, or spell it apart");
}

bool is_discontinuous(ScalarOp op) {
  return info_of(op).gives_bool || op == ScalarOp::remainder || op == ScalarOp::floor || op == ScalarOp::round;
}

Bounded bounded_map(ScalarOp op, const std::vector<Bounded>& operands) {
  std::vector<Value> values;
  std::vector<Value> centre;
  for (const Bounded& operand : operands) {
    values.push_back(operand.value);
    centre.push_back(wide(operand.value));
  }
  const Value value = spell(op, values);
  if (!is_float(value.type().dtype) || is_discontinuous(op)) return {value};

  const Bounded& a = operands.front();
  const Bounded& b = operands.back();
  const bool all_exact = std::ranges::none_of(operands, [](const Bounded& x) { return x.error.has_value(); });
  switch (op) {
    case ScalarOp::negate:
    case ScalarOp::abs:
      return {value, a.error};
    case ScalarOp::where:
      return all_exact ? Bounded{value} : Bounded{value, where(a.value, error_of(operands[1]), error_of(b))};
    case ScalarOp::maximum:
    case ScalarOp::minimum:
      return all_exact ? Bounded{value} : Bounded{value, maximum(error_of(a), error_of(b))};
    default:
      break;
  }
  const Value exact = spell(op, centre);
  const bool oscillates = op == ScalarOp::sin || op == ScalarOp::cos;
  const bool is_rounded_once = op <= ScalarOp::divide || op == ScalarOp::sqrt;
  const Value drift = oscillates ? error_of(a) : drift_of(op, operands, centre, exact);
  return {value, with_rounding(exact, drift, value.type().dtype, is_rounded_once ? 1 : 4)};
}

Bounded bounded_cast(const Bounded& x, DType to) {
  if (!x.error) return {cast(x.value, to)};
  return {cast(x.value, to), with_rounding(wide(x.value), *x.error, to, 1)};
}

Bounded bounded_reduce(Reduction reduction, const Bounded& x, const AxisList& axes) {
  const Value value = spell_reduction(reduction, x.value, axes);
  if (reduction == Reduction::sum && is_float(value.type().dtype)) return {value, error_of_sum(x, axes)};
  if (!x.error) return {value};
  return {value, maximum(max(*x.error, axes), 0.0)};
}

// The bound of rounded products and their sum also holds for fused multiply-adds.
Bounded bounded_dot(const Bounded& a, const Bounded& b, const AxisList& axes, DType to) {
  const Value value = dot(a.value, b.value, axes, to);
  if (!is_float(to)) return {value};
  std::vector<Dim> added = b.value.type().dims;
  std::erase_if(added, [type = a.value.type()](const Dim& dim) { return type.find(dim.name) != nullptr; });
  const auto widened = [&](const Bounded& x) { return Bounded{cast(x.value, rules::working_dtype(to)), x.error}; };
  const Bounded left = moved(widened(a), [&](const Value& x) { return broadcast(x, added); });
  Bounded total = bounded_map(ScalarOp::multiply, {left, widened(b)});
  if (!axes.empty()) total = bounded_reduce(Reduction::sum, total, axes);
  return {value, is_narrow_float(to) ? bounded_cast(total, to).error : total.error};
}

Bounded bounded_sums(const std::vector<Bounded>& operands, const std::function<Value(const std::vector<Value>&)>& op) {
  const auto sums_of = [&](const std::function<Value(const Bounded&)>& term) {
    std::vector<Value> terms;
    std::ranges::transform(operands, std::back_inserter(terms), term);
    return op(terms);
  };
  const Value value = sums_of([](const Bounded& x) { return x.value; });
  const DType dtype = value.type().dtype;
  if (!is_float(dtype)) return {value};
  const FloatFormat accumulator = format_of(dtype == DType::f64 ? DType::f64 : DType::f32);
  const Value total = sums_of([](const Bounded& x) { return finite_size(wide(x.value)); });
  const Value roundings = sums_of([](const Bounded& x) { return finite_size(wide(x.value)) * 0 + 1; });
  const Value drift = sums_of(error_of) + total * roundings * static_cast<double>(accumulator.epsilon());
  const Value may_overflow = total > static_cast<double>(accumulator.greatest() / 2);
  const Value exact = sums_of([](const Bounded& x) { return wide(x.value); });
  return {value, with_rounding(exact, where(may_overflow, unbounded, drift), dtype, 1)};
}

// The factor leaves room for another stable order of the same steps.
Bounded bounded_like(const Value& composite, const Bounded& spelled) {
  return {composite, spelled.error ? std::optional<Value>(*spelled.error * 2) : std::nullopt};
}

}  // namespace axle::conformance
