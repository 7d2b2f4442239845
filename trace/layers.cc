// The layers that own params.
#include <axle/layers.h>

#include <algorithm>
#include <array>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "declarations.h"
#include "options.h"
#include "recorder.h"
#include "text.h"

namespace axle {
namespace {

using detail::Call;
using detail::current_recorder;
using nn::Activation;

constexpr std::array<std::pair<const char*, Activation>, 13> activation_names = {{
    {"none", Activation::none},
    {"relu", Activation::relu},
    {"gelu", Activation::gelu},
    {"gelu_tanh", Activation::gelu_tanh},
    {"gelu_new", Activation::gelu_tanh},
    {"gelu_fast", Activation::gelu_tanh},
    {"gelu_pytorch_tanh", Activation::gelu_tanh},
    {"gelu_sigmoid", Activation::gelu_sigmoid},
    {"quick_gelu", Activation::gelu_sigmoid},
    {"swish", Activation::swish},
    {"silu", Activation::swish},
    {"tanh", Activation::tanh},
    {"sigmoid", Activation::sigmoid},
}};

Value activate(Value x, Activation activation) {
  switch (activation) {
    case Activation::none:
      return x;
    case Activation::relu:
      return nn::relu(x);
    case Activation::gelu:
      return nn::gelu(x);
    case Activation::gelu_tanh:
      return nn::gelu_tanh(x);
    case Activation::gelu_sigmoid:
      return nn::gelu_sigmoid(x);
    case Activation::swish:
      return nn::swish(x);
    case Activation::tanh:
      return nn::tanh(x);
    case Activation::sigmoid:
      return nn::sigmoid(x);
  }
  return x;
}

// Unlike has_weight, it needs no weights.
bool is_stored(const Call& call, Builder b, std::string_view name) {
  return detail::current_options().weights().has_value() && b.has_weight({name, call.at});
}

// A weight cannot have one name twice.
std::string input_axis(const Dim& in, const Dim& out) { return in.name == out.name ? in.name + "_in" : in.name; }

// A tied weight keeps the initialiser of its first layer.
Value layer_param(Builder b, std::string_view name, const init::Initialiser& chosen, const init::Initialiser& usual,
                  const detail::DimList& dims) {
  const bool takes_usual =
      chosen.kind == init::Initialiser::Kind::none && !detail::current_declarations().is_declared(b, name);
  return b.param<f32>(name, takes_usual ? usual : chosen, dims);
}

}  // namespace

Activation nn::activation_named(std::string_view name, detail::Source at) {
  for (const auto& [known, activation] : activation_names) {
    if (name == known) return activation;
  }
  const auto name_only = [](std::string* out, const auto& entry) { out->append(entry.first); };
  current_recorder().fail(
      {"nn::activation_named", at},
      {ErrorKind::InvalidArgument, "there is no activation " + detail::in_quotes(std::string(name)) + "; name one of " +
                                       absl::StrJoin(activation_names, ", ", name_only)});
  return Activation::none;
}

Builder nn::optional_scope(Builder b, std::string_view name, detail::Source at) {
  return is_stored({"nn::optional_scope", at}, b, name) ? b.scope({name, at}) : b;
}

Value nn::ParallelEmbeddings::operator()(const detail::List<Value>& ids, detail::Source at) const {
  const Call call = {"nn::ParallelEmbeddings", at};
  const detail::OnBehalfOf user(call);
  if (tables_.empty() || ids.items.size() != tables_.size()) {
    current_recorder().fail(
        call, {ErrorKind::InvalidArgument, absl::StrCat("there are ", tables_.size(), " tables and ", ids.items.size(),
                                                        " tensors of ids; give at least one table, and ids for each")});
    return {};
  }
  std::vector<Value> rows(tables_.size());
  std::ranges::transform(tables_, ids.items, rows.begin(),
                         [&](const auto& table, Value own) { return detail::record::look_up(call, table, own); });
  if (!current_recorder().accepts(call, rows)) return {};
  if (combine_ == Combine::concat) return concat(rows[0].type().dims.back().name, rows);
  Value total = rows[0];
  for (const Value row : std::span(rows).subspan(1)) total += row;
  return total;
}

i64 nn::ParallelEmbeddings::output_size() const {
  i64 size = 0;
  for (const detail::Table& table : tables_) {
    const std::vector<Dim> dims = table.weight.type().dims;
    if (!dims.empty()) size = dims.back().size() + (combine_ == Combine::concat ? size : 0);
  }
  return size;
}

namespace detail {

Affine record::dense_params(const Call& call, Builder b, const Dim& in, const Dim& out,
                            const nn::DenseOptions& options) {
  const OnBehalfOf user(call);
  const Dim inner = {input_axis(in, out), in.extent};
  const Value weight = layer_param(b, "weight", options.init, init::xavier(inner.name, out.name),
                                   options.transposed ? DimList{inner, out} : DimList{out, inner});
  return {weight, options.bias ? std::optional(layer_param(b, "bias", {}, init::constant(0), {out})) : std::nullopt};
}

Value record::dense(const Call& call, Value x, const Affine& params, const Dim& in, const Dim& out,
                    Activation activation) {
  const OnBehalfOf user(call);
  const TensorType type = x.type();
  if (!current_recorder().obeys(call, x, rules::dense(signature_of(type), in.name, out.name))) return {};
  const std::string inner = input_axis(in, out);
  const Value product = axle::dot(axle::rename(x, in.name, inner), params.weight, inner);
  return activate(params.bias ? product + *params.bias : product, activation);
}

Affine record::select_weights(const Call& call, Builder b, Builder function, const Affine& params, const Dim& out,
                              Value index, const Dim& kept, std::optional<Value> extra_bias) {
  const OnBehalfOf user(call);
  const Builder store = b.scope("selected." + kept.name);
  const auto keep = [&](const char* name, Value value) {
    const Value state = store.state_like(name, value);
    function.update(state, value);
    return state;
  };
  const Value ids = axle::order(index, kept.name);
  const TensorType expected = {ids.type().dtype, {kept}};
  const std::array types = {expected, ids.type()};
  if (!current_recorder().passes(call, infer_by_name(signature_of(expected), types))) return {};
  std::optional<Value> bias = extra_bias;
  if (params.bias) {
    const Value own = axle::gather(*params.bias, ids, out.name);
    bias = extra_bias ? own + *extra_bias : own;
  }
  const Value weight = keep("weight", axle::gather(params.weight, ids, out.name));
  return {weight, bias ? std::optional(keep("bias", *bias)) : std::nullopt};
}

Value record::norm_param(const Call& call, Builder b, std::string_view name, std::string_view other_name,
                         const Dim& channel) {
  const OnBehalfOf user(call);
  return layer_param(b, is_stored(call, b, other_name) ? other_name : name, {}, init::constant(name == "bias" ? 0 : 1),
                     {channel});
}

Table record::table_params(const Call& call, Builder b, const Dim& vocab, const Dim& channel,
                           const nn::EmbeddingsOptions& options) {
  const OnBehalfOf user(call);
  const bool int8 = options.int8 || is_stored(call, b, "weight_scale");
  const Value weight = int8 ? b.param<i8>("weight", {vocab, channel})
                            : layer_param(b, "weight", options.init, init::normal(), {vocab, channel});
  return {vocab.name, weight, int8 ? std::optional(b.param<f32>("weight_scale", {vocab})) : std::nullopt};
}

Value record::look_up(const Call& call, const Table& table, Value ids) {
  const OnBehalfOf user(call);
  if (!current_recorder().accepts(call, {&table.weight, 1})) return {};
  const TensorType type = ids.type();
  const std::string channel = table.weight.type().dims.back().name;
  if (!current_recorder().obeys(call, ids, rules::embeddings(signature_of(type), channel))) return {};
  const Value rows = nn::embedding(table.weight, ids, table.rows);
  if (!table.scale) return rows;
  const Value scales = axle::gather(*table.scale, ids, table.rows);
  return axle::cast<f32>(rows) / scales;
}

int record::count_layers(const Call& call, Builder b, std::string_view prefix) {
  const OnBehalfOf user(call);
  const auto name = [&](int number) { return std::string(prefix) + std::to_string(number); };
  int count = 0;
  while (b.has_weight(name(count))) ++count;
  const auto& weights = current_options().weights();
  if (!weights || !current_declarations().accepts(call, b)) return 0;

  const std::string path = current_declarations().full_name(b, prefix);
  const auto is_later = [&](const std::string& weight) {
    int number = 0;
    return weight.starts_with(path) &&
           absl::SimpleAtoi(weight.substr(path.size(), weight.find('.', path.size()) - path.size()), &number) &&
           number > count;
  };
  const auto later = std::ranges::find_if(*weights, is_later);
  if (count == 0 || later != weights->end()) {
    current_recorder().fail(
        call, {ErrorKind::InvalidOption,
               absl::StrCat("the weights have no scope ", in_quotes(absl::StrCat(path, count)),
                            later == weights->end() ? "" : ", though they have " + in_quotes(*later),
                            "; layers are numbered from 0 without gaps, so check the prefix and the file")});
  }
  return count;
}

}  // namespace detail
}  // namespace axle
