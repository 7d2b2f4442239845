// The Builder's methods.
#include <axle/builder.h>

#include <utility>

#include <absl/strings/str_cat.h>

#include "declarations.h"
#include "initial.h"
#include "leaves.h"
#include "options.h"
#include "recorder.h"

namespace axle {
namespace {

using detail::Call;
using detail::current_declarations;
using detail::current_recorder;

bool is_current(const Call& call, Builder builder) { return current_declarations().accepts(call, builder); }

// The type of a param or a constant, whose elements exist before any call.
TensorType stored_type(const Call& call, DType dtype, const detail::DimList& dims) {
  TensorType type = {dtype, settle(call, dims)};
  for (const Dim& dim : type.dims) {
    if (dim.extent.is_static()) continue;
    current_recorder().fail(call,
                            {ErrorKind::InvalidExtent, "a " + std::string(call.op) + " cannot have the dynamic axis " +
                                                           to_string(dim) + "; give it a static extent"});
  }
  return type;
}

// The type of an input or of state, whose dynamic extents are what all others are computed from.
TensorType given_type(const Call& call, DType dtype, const detail::DimList& dims) {
  TensorType type = {dtype, settle(call, dims)};
  for (const Dim& dim : type.dims) {
    if (dim.extent.is_static() || !dim.extent.origin().empty()) continue;
    current_recorder().fail(call, {ErrorKind::InvalidExtent, to_string(dim) + " is computed from other extents; "
                                                                              "use a number or up_to(bound)"});
  }
  return type;
}

// A leaf belongs to its builder's function only if it needs that function's extents.
detail::Recorder::Owner owner_for(const TensorType& type, std::size_t function) {
  for (const Dim& dim : type.dims) {
    if (!dim.extent.is_static()) return function;
  }
  return std::nullopt;
}

}  // namespace

Value Builder::input(Text name, DType dtype, const detail::DimList& dims) const {
  const Call call = {"input", name.at};
  if (!is_current(call, *this)) return {};
  return current_declarations().input(call, *this, name.value, given_type(call, dtype, dims));
}

void Builder::output(Text name, Value x) const {
  const Call call = {"output", name.at};
  if (is_current(call, *this)) current_declarations().output(call, *this, name.value, x);
}

Value Builder::param(Text name, DType dtype, const init::Initialiser& initialiser, const detail::DimList& dims) const {
  const Call call = {"param", name.at};
  if (!is_current(call, *this)) return {};
  const TensorType type = stored_type(call, dtype, dims);
  return current_declarations().param(call, *this, name.value, type, /*is_state=*/false,
                                      resolve(call, initialiser, type));
}

Value Builder::state(Text name, DType dtype, const init::Initialiser& initialiser, const detail::DimList& dims) const {
  const Call call = {"state", name.at};
  if (!is_current(call, *this)) return {};
  const TensorType type = given_type(call, dtype, dims);
  return current_declarations().param(call, *this, name.value, type, /*is_state=*/true,
                                      resolve(call, initialiser, type));
}

Value Builder::record_state_like(Text name, Value x) const {
  if (!current_recorder().accepts({"state_like", name.at}, {&x, 1})) return {};
  const TensorType type = x.type();
  return state(name, type.dtype, type.dims);
}

void Builder::record_update(Value x, Value value, Source at) const {
  const Call call = {"update", at};
  if (is_current(call, *this)) current_declarations().update(call, *this, x, value);
}

std::vector<NamedValue> Builder::params(Source at) const {
  if (!is_current({"params", at}, *this)) return {};
  return current_declarations().params();
}

bool Builder::has_weight(Text prefix) const {
  const Call call = {"has_weight", prefix.at};
  return is_current(call, *this) &&
         detail::current_options().has_weight(call, current_declarations().full_name(*this, prefix.value));
}

Builder Builder::function(Text name) const {
  const Call call = {"function", name.at};
  return is_current(call, *this) ? current_declarations().function(call, *this, name.value) : *this;
}

Builder Builder::scope(Text name) const {
  const Call call = {"scope", name.at};
  return is_current(call, *this) ? current_declarations().scope(call, *this, name.value) : *this;
}

Value Builder::full(const detail::Located<detail::Number>& number, DType dtype, const detail::DimList& dims) const {
  const Call call = {"full", number.at};
  if (!is_current(call, *this)) return {};
  const TensorType type = {dtype, settle(call, dims)};
  const std::optional<graph::Full> op = fit_or_fail(call, number.value, dtype);
  return op ? current_recorder().add(call, *op, {}, infer_leaf(type), owner_for(type, function_)) : Value();
}

Value Builder::record_constant(std::string bytes, DType dtype, const detail::DimList& dims, Source at) const {
  const Call call = {"constant", at};
  if (!is_current(call, *this)) return {};
  const TensorType type = stored_type(call, dtype, dims);
  const i64 given = std::ssize(bytes) / size_of(dtype);
  const Value x = current_recorder().add(call, graph::Constant{std::move(bytes)}, {}, infer_leaf(type));
  if (const i64 needed = type.element_count().bound(); given != needed) {
    current_recorder().fail(
        call, {ErrorKind::ShapeMismatch, absl::StrCat(type.to_string(), " has ", needed, " elements, not ", given,
                                                      "; give one number for each")});
  }
  return x;
}

Value Builder::record_iota(const Dim& dim, Source at) const {
  const Call call = {"iota", at};
  if (!is_current(call, *this)) return {};
  const TensorType type = {DType::i32, settle(call, {dim})};
  return current_recorder().add(call, graph::Iota{}, {}, infer_leaf(type), owner_for(type, function_));
}

Tensor<i32> Builder::extent(const Dim& dim, Source at) const {
  const Call call = {"extent", at};
  const TensorType along = {DType::i32, settle(call, {dim})};
  if (!is_current(call, *this) || !current_recorder().passes(call, infer_leaf(along))) return {};
  return detail::assume<Tensor<i32>>(current_recorder().add(call, graph::ExtentOf{along.dims[0].extent}, {},
                                                            TensorType{DType::i32, {}}, owner_for(along, function_)));
}

}  // namespace axle
