// Spectral norms and tensor statistics.
#include <axle/ops.h>
#include <axle/training.h>

#include "recorder.h"

namespace axle {
namespace {

// Keeps a matrix of zeros from becoming NaN.
constexpr double least_length = 1e-12;

Value length_of(Value x) { return sqrt(sum(x * x)); }

std::vector<std::string_view> names_of(const std::vector<Dim>& dims) {
  std::vector<std::string_view> names;
  names.reserve(dims.size());
  for (const Dim& dim : dims) names.emplace_back(dim.name);
  return names;
}

// One step of the power method, with the vector along `rows` in the state `name`.
Value largest_singular_value(Builder b, const char* name, Value w, const std::vector<Dim>& rows,
                             const std::vector<Dim>& columns) {
  const Value u = b.state(name, w.type().dtype, init::normal(), rows);
  const Value v = dot(w, u, names_of(rows));
  const Value image = dot(w, v / maximum(length_of(v), least_length), names_of(columns));
  const Value sigma = length_of(image);
  // A vector of zeros or NaN would never recover.
  b.update(u, where(sigma > least_length && sigma - sigma == 0, image / sigma, u));
  return maximum(sigma, least_length);
}

}  // namespace

Value detail::record::spectral_norm(const Call& call, Builder b, Value w, std::string_view rows,
                                    bool is_bidirectional) {
  const detail::OnBehalfOf user(call);
  const TensorType type = w.type();
  if (!current_recorder().obeys(call, w, rules::softmax(signature_of(type), rows))) return {};
  std::vector<Dim> columns = type.dims;
  std::erase(columns, w.dim(rows));
  const Value wide = axle::cast(w, rules::working_dtype(type.dtype));
  const Value frozen = stop_gradient(wide);
  Value divisor = largest_singular_value(b, "u", frozen, {w.dim(rows)}, columns);
  if (is_bidirectional) divisor = (divisor + largest_singular_value(b, "v", frozen, columns, {w.dim(rows)})) / 2.4;
  return axle::cast(wide / divisor, type.dtype);
}

nn::Statistics nn::statistics(Value x, detail::Source at) {
  const detail::OnBehalfOf user({"nn::statistics", at});
  if (x.type().dtype != DType::f64) x = cast<f32>(x);
  const auto result = [](Value scalar) { return cast<f32>(scalar).as<f32>(); };
  return {result(min(x)), result(max(x)), result(mean(x)), result(sqrt(variance(x))), result(length_of(x))};
}

}  // namespace axle
