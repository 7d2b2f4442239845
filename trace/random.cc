// Random tensors. An element is a function of the seed, the number of the call, the op's place in its function and the
// element's row-major position, so it needs no order of evaluation and can be computed again.
#include <array>
#include <cmath>
#include <numbers>

#include <axle/ops.h>
#include <axle/training.h>

#include "declarations.h"
#include "initial.h"
#include "leaves.h"
#include "recorder.h"

namespace axle::detail {
namespace {

Value random_bits(Builder b, Value seed, Value stream, const std::vector<Dim>& dims) {
  Value position = b.full<i64>(0);
  for (const Dim& dim : dims) position = broadcast(position * cast<i64>(b.extent(dim)), dim) + cast<i64>(b.iota(dim));
  return map<"philox", ScalarOp::philox>(Source::current(), seed, position, stream);
}

// The top `count` bits as a fraction, which `dtype` holds exactly.
Value fraction(Value bits, int count, DType dtype) {
  const Value top = map<"shift_right", ScalarOp::shift_right>(Source::current(), bits, 64 - count);
  return cast(count < 32 ? cast<i32>(top) : top, dtype) * std::ldexp(1.0, -count);
}

int precision_of(DType dtype) { return std::array{53, 24, 11, 8}[static_cast<std::size_t>(dtype)]; }

Value to_uniform(Value bits, DType dtype) { return fraction(bits, precision_of(dtype), rules::working_dtype(dtype)); }

// Box and Muller's transform, of the two halves of the bits.
Value to_normal(Value bits, DType dtype) {
  dtype = rules::working_dtype(dtype);
  const int count = std::min(precision_of(dtype), 32);
  const Value radius = sqrt(log(1 - fraction(bits, count, dtype)) * -2);
  return radius * cos(fraction(bits * (i64{1} << 32), count, dtype) * (2 * std::numbers::pi));
}

Value random_tensor(const Call& call, Builder b, const TensorType& type, Value (*transform)(Value, DType)) {
  if (!current_declarations().accepts(call, b)) return {};
  if (!current_recorder().passes(call, infer_leaf(type))) return {};
  const Inferred result = infer_by_name(rules::random(type.dtype, signature_of(type).axes), {&type, 1});
  const std::array<Value, 2> source = current_declarations().next_random_stream(call, b);
  return current_recorder().add_composite(call, source, result, [&] {
    return cast(transform(random_bits(b, source[0], source[1], type.dims), type.dtype), type.dtype);
  });
}

}  // namespace

Value record::dropout(const Call& call, Builder b, Value x, double p) {
  Recorder& recorder = current_recorder();
  const OnBehalfOf user(call);
  require_number(p >= 0 && p <= 1, call, "p", p, "keep it from 0 to 1");
  const TensorType type = x.type();
  if (!recorder.obeys(call, x, rules::activation<Domain::floating>(signature_of(type)))) return {};
  if (p == 0) return x;
  const Value chance = b.uniform<f32>(type.dims);
  return recorder.add_composite(call, std::array{x, chance}, type, [&] {
    const Value scaled = axle::cast(x, rules::working_dtype(type.dtype)) * (p < 1 ? 1 / (1 - p) : 0);
    return axle::cast(where(chance >= p, scaled, 0), type.dtype);
  });
}

Value record::draw(const Call& call, Builder b, const init::Initialiser& initialiser, Value like) {
  const OnBehalfOf user(call);
  if (!current_recorder().accepts(call, {&like, 1})) return {};
  const TensorType type = like.type();
  const auto [kind, first, second] = resolve(call, initialiser, type);
  const DType wide = rules::working_dtype(type.dtype);
  if (kind == AXLE_INITIAL_NORMAL) return axle::cast(b.normal(wide, type.dims) * second + first, type.dtype);
  if (kind == AXLE_INITIAL_UNIFORM)
    return axle::cast(b.uniform(wide, type.dims) * (second - first) + first, type.dtype);
  return axle::cast(b.full<f64>(first, type.dims), type.dtype);
}

}  // namespace axle::detail

namespace axle {

Value Builder::uniform(const detail::Located<DType>& dtype, const detail::DimList& dims) const {
  const detail::Call call = {"uniform", dtype.at};
  return detail::random_tensor(call, *this, {dtype.value, settle(call, dims)}, detail::to_uniform);
}

Value Builder::normal(const detail::Located<DType>& dtype, const detail::DimList& dims) const {
  const detail::Call call = {"normal", dtype.at};
  return detail::random_tensor(call, *this, {dtype.value, settle(call, dims)}, detail::to_normal);
}

}  // namespace axle
