// Every spelling of the language, with the C++ type that it gives. Both compilers must take this without a warning, and
// beside the standard library's functions of the same names.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <limits>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include <axle/axle.h>

namespace spellings {

using namespace axle;
using namespace std;

constexpr Axis<"batch"> batch;
constexpr Axis<"token"> token;
constexpr Axis<"key"> key;
constexpr Axis<"vocab"> vocab;
constexpr Axis<"channel"> channel;

// Requires that x has exactly the C++ type Expected and, if that is a Tensor, the same type in the graph.
template <class Expected, class X>
void is(const X& x) {
  static_assert(is_same_v<X, Expected>);
  if constexpr (!is_same_v<X, Value>) {
    const rules::Signature expected = detail::Static<X>::value();
    const TensorType recorded = x.type();
    if (recorded.dtype != expected.dtype || !ranges::equal(recorded.dims, expected.axes, {}, &Dim::name)) {
      throw logic_error("the graph has " + recorded.to_string());
    }
  }
}

using Grid = Tensor<f32, "batch", "token">;
using Turned = Tensor<f32, "token", "batch">;
using Row = Tensor<f32, "token">;
using Mask = Tensor<bool, "batch", "token">;
using Ids = Tensor<i32, "batch", "token">;
using Hidden = Tensor<f32, "batch", "token", "channel">;

static_assert(is_trivially_copyable_v<Value> && sizeof(Grid) == sizeof(Value));
static_assert(is_convertible_v<Grid, Value> && !is_convertible_v<Value, Grid> && !is_convertible_v<Mask, bool>);

void operators(const Grid& x, Turned turned, Row row, Ids ids, Value v) {
  is<Grid>(x + x);
  is<Grid>(x - turned);
  is<Turned>(turned * x);
  is<Grid>(row / x);
  is<Grid>(2 * x + 0.5 - 1.0F / -x);
  is<Ids>(ids % 3 + size_t{4} * ids);
  is<Mask>(x == x);
  is<Mask>(x == turned || row == x || x != turned || row != x || x != x);
  is<Mask>(x == 1 && 1 == x && x != 1 && 1 != x);
  is<Mask>(x < row || x <= 0 || 0 > x || x >= turned);
  is<Mask>((!(x < 0) && true) == (x > 0));
  is<Value>(v + v);
  is<Value>(v + x - (x * v) / 2 + (1 - v));
  is<Value>(v == v && v == x && x == v && v != x && x != v && v != v && v == 1 && 1 != v && !(-v < 0));
  turned += x;
  turned -= row;
  turned *= 2;
  turned /= v;
  ids %= 7;
  is<Turned>(turned += 1);
  v += x;
  turned = x;
  is<Turned>(turned);
  is<Turned>(v.as<f32, "token", "batch">());
}

void elementwise(Grid x, Row row, Ids ids, Value v) {
  is<Grid>(abs(exp(log(log1p(sqrt(rsqrt(tanh(erf(sin(cos(floor(round(x)))))))))))));
  is<Value>(axle::exp(abs(round(v))));
  is<Mask>(is_nan(x));
  is<Ids>(abs(-ids));
  is<Grid>(maximum(row, x) + minimum(0, x) + pow(x, 2) + pow(2.0, x) + pow(x, x));
  is<Grid>(where(row > 0, x, -numeric_limits<double>::infinity()));
  is<Grid>(where(x > 0, 1, 0.5));
  is<Ids>(where(x > 0, 1, 0));
  is<Tensor<i64, "batch", "token">>(where(x > 0, i64{1} << 40, 0));
  is<Mask>(where(x > 0, false, true));
  is<Value>(where(v > 0, row, 0));
  is<Tensor<bf16, "token">>(cast<bf16>(row));
  is<Value>(cast<u8>(v));
  is<Value>(cast(x, DType::f16));
  is<Grid>(x * sqrt(2.0) * pow(2, 3) * abs(-1) * max(1, 2) * min({1, 2}));
}

void reductions(Grid x, Value v) {
  const vector<string> names = {"token", "batch"};
  const array<string_view, 1> one = {"token"};
  is<Row>(sum(x, batch) + mean(x, batch) + max(x, batch) + min(x, batch) + variance(x, batch) + logsumexp(x, batch));
  is<Tensor<f32>>(sum(x) + axle::mean(x, token, batch) + max(x) + min(x, batch, token) + variance(x) + logsumexp(x));
  is<Tensor<bool, "batch">>(max(x > 0, token));
  is<Tensor<i32, "batch">>(argmax(x, token) - argmin(x, token));
  is<Value>(sum(x, "token"));
  is<Value>(sum(v) + sum(v, token) + mean(v, "token", batch) + max(v, names[0]) +
            argmax(v, "token").type().dims.size());
  is<Value>(sum(v, names) + min(v, span(names)) + variance(v, one) + max(v, {"token", "batch"}) + mean(x, {token}));
  is<Value>(logsumexp(v, {"token"}) + sum(v, {}));
}

void dots(Grid x, Row row, Hidden hidden, Value v) {
  const vector<string> names = {"token", "batch"};
  const auto keys = rename(hidden, token, key);
  is<Tensor<f32, "batch", "token", "key">>(dot(hidden, keys, channel));
  is<Tensor<f32, "channel">>(dot(x, hidden, token, batch));
  is<Turned>(dot(row, sum(x, token)));
  is<Tensor<bf16, "batch">>(dot(cast<bf16>(x), cast<bf16>(row), token));
  is<Tensor<f32, "batch">>(dot<f32>(cast<bf16>(x), cast<bf16>(row), token) + dot<f32>(x, row, token));
  is<Ids>(dot<i32>(cast<i8>(x), cast<i8>(row)));
  is<Value>(dot(x, row, "token") + dot(v, row, token) + dot(v, v, names) + dot(x, x, {"token", "batch"}) + dot(v, x));
  is<Value>(dot<f64>(v, v, "token") + dot<f64>(x, x, names) + dot(v, v, {"token"}, DType::f64));
}

void views(Builder b, Grid x, Hidden hidden, Ids ids, Value v) {
  const vector<Dim> dims = {{"key", 2}, vocab = 3};
  is<Tensor<f32, "batch", "key">>(rename(x, token, key));
  is<Tensor<f32, "batch", "sixteen_letters_">>(rename(x, token, Axis<"sixteen_letters_">{}));
  is<Turned>(order(x, token, batch));
  is<Tensor<f32, "batch", "token", "key", "vocab">>(broadcast(x, key = x.dim(token), vocab = 3));
  is<Grid>(gather(hidden, ids, channel));
  is<Hidden>(gather(hidden, ids, token));
  is<Value>(rename(v, "token", key));
  is<Value>(order(v, "token", "batch") + order(x, {"token", "batch"}));
  is<Value>(broadcast(v, dims) + broadcast(v, {{"key", 2}}) + broadcast(x, dims[0]) + broadcast(v, vocab = 3));
  is<Value>(gather(hidden, ids, "channel"));

  const auto queries = x.dim(token);
  const auto keys = key = v.dim("token");
  is<Tensor<bool, "token", "key">>(broadcast(b.iota(queries), keys) >= b.iota(keys));
  const Dim& plain = keys;
  is<Value>(broadcast(b.iota(v.dim(token)), plain) >= b.iota(plain));
}

void serial(Grid x, Hidden hidden, Ids ids, Value v) {
  is<Hidden>(scatter_add(hidden, ids, x, channel) + scatter(hidden, ids, order(x, token, batch), channel));
  is<Value>(scatter_add(hidden, ids, v, "channel"));
  is<Grid>(cumsum(x, token));
  is<Value>(cumsum(v, "token"));
  const auto [values, indices] = top_k(x, batch, key = 1);
  is<Tensor<f32, "key", "token">>(values);
  is<Tensor<i32, "key", "token">>(indices);
  is<Grid>(top_k(x, token, token = 1).values);
  is<Value>(top_k(v, "token", {"key", 2}).indices);
}

void parts(Builder b, Grid x, Hidden hidden, Ids ids, Value v) {
  const vector<string> names = {"token", "batch"};
  const auto starts = max(ids, token);
  const auto heads = split(hidden, channel, key = 2, channel = 4);
  is<Tensor<f32, "batch", "token", "key", "channel">>(heads);
  is<Hidden>(merge(heads, channel, key, channel));
  is<Tensor<f32, "vocab", "token", "key">>(merge(heads, vocab, channel, batch));
  is<Turned>(split(merge(x, key, token, batch), key, x.dim(token), x.dim(batch)));
  is<Value>(split(v, "batch", key = 2, vocab = 1) + split(x, batch, {{"key", 2}, {"vocab", 1}}));
  is<Value>(merge(v, "key", "token", batch) + merge(x, key, names) + merge(x, key, {"batch", "token"}));

  is<Grid>(slice(x, token = 2, 1) + slice(x, token = 2, size_t{0}) + slice(x, token = 2, starts));
  is<Grid>(slice(b.param<f32>("positions", token = 9), x.dim(token), starts));
  is<Tensor<f32, "batch">>(at(x, token, 0) + at(x, token, starts) + at(x, token, b.extent(x.dim(token)) - 1));
  is<Value>(slice(v, token = 2, 0) + slice(x, {"token", 2}, 1) + at(x, "token", 0) + at(v, token, starts));
}

void leaves(Builder b, Grid x) {
  const vector<float> floats = {1, 2, 3};
  const vector<Dim> dims = {vocab = floats.size()};
  is<Tensor<f16>>(b.full<f16>(0.5));
  is<Tensor<bool, "token", "vocab">>(b.full<bool>(true, x.dim(token), vocab = 3));
  is<Tensor<i32>>(b.extent(x.dim(token)) + b.extent(vocab = 3));
  is<Tensor<f32, "vocab">>(b.constant<f32>({1, 2.5, -3}, vocab = 3) + b.constant<f32>(floats, vocab = 3) +
                           b.constant<f32>(span(floats), vocab = 3));
  is<Tensor<bf16, "key">>(b.constant<bf16>({0.5, 1}, key = 2) + b.constant<bf16>(array<bf16, 2>{}, key = 2));
  is<Tensor<bool, "key">>(b.constant<bool>(vector{true, false}, key = 2));
  is<Tensor<i64>>(b.constant<i64>({7}));
  is<Value>(b.full(1, DType::f32, dims) + b.full<f32>(1, dims) + b.constant<f32>(floats, {{"vocab", 3}}));
  is<Value>(b.param("p", DType::f32, {{"vocab", 3}}) + b.param<f32>(string("p"), dims) + b.param<f32>("q", {}));
  is<Value>(b.iota({"vocab", 3}));
  for (const auto& [name, value] : b.params()) is<Value>(value + name.size());

  static_assert(is_same_v<decltype(b.option("name", "text")), string>);
  is<Grid>(x * b.option<f32>("scale", 0.5) * b.option("layers", 2) * b.option<size_t>("width", 8) *
           b.option<i64>("a.b", 1) * b.option("tied", true) * b.option<string>("activation", "gelu").size());
}

void layers(Builder b, Hidden hidden, Ids ids) {
  const auto table = b.scope("h.0").scope(to_string(1)).param<f32>("table", vocab = 32, channel = 8);
  const auto weight = b.param<f32>("weight", hidden.dim(channel));
  const auto narrow_hidden = cast<bf16>(hidden);
  const Value v = hidden;
  is<Hidden>(nn::embedding(table, ids, vocab));
  is<Grid>(nn::sparse_cross_entropy(hidden, order(ids, token, batch), channel, {.ignore = -100, .smoothing = 0.1}));
  is<Grid>(nn::sparse_cross_entropy(narrow_hidden, cast<u8>(ids), channel, {.smoothing = 1}));
  is<Tensor<f32>>(nn::sparse_cross_entropy_mean(hidden, ids, channel));
  is<Tensor<f64>>(nn::sparse_cross_entropy_mean(cast<f64>(hidden), cast<i64>(ids), channel, {.ignore = 0}));
  constexpr Axis<"seen"> seen;
  const auto memory = rename(hidden, token, seen);
  const auto visible = broadcast(b.iota(hidden.dim(token)), memory.dim(seen)) >= b.iota(memory.dim(seen));
  is<Hidden>(nn::attention(hidden, memory, memory, channel, seen) +
             nn::attention(hidden, memory, memory, channel, seen, {.scale = 1}));
  is<Hidden>(nn::attention(hidden, memory, memory, channel, seen, visible, {.scale = 1}));
  is<Hidden>(nn::softmax(hidden, channel) + nn::log_softmax(hidden, token));
  is<Tensor<bf16, "batch", "token", "channel">>(nn::softmax(nn::gelu(narrow_hidden), channel));
  is<Tensor<bf16, "batch">>(mean(narrow_hidden, token, channel));
  is<Hidden>(nn::rms_norm(hidden, weight, channel) + nn::rms_norm(hidden, weight, channel, {.eps = 1e-6}));
  is<Hidden>(nn::layer_norm(hidden, weight, weight, channel, {.eps = 1e-5, .remove_mean = false, .unbiased = true}));
  is<Hidden>(nn::relu(nn::gelu(nn::gelu_tanh(nn::gelu_sigmoid(nn::swish(nn::sigmoid(nn::tanh(hidden))))))));
  is<Ids>(nn::relu(ids));
  is<Value>(nn::embedding(table, ids, "vocab") + nn::softmax(v, "channel") + nn::relu(v));
  is<Value>(nn::layer_norm(v, weight, weight, channel) + nn::sparse_cross_entropy_mean(v, ids, "channel", {}));
}

AXLE_MODEL(spellings, b) {
  const Grid x = b.input<f32>("x", batch = 2, token = up_to(5));
  const Turned turned = x;
  const auto row = b.input<f32>("row", x.dim(token));
  const Ids ids = b.input<i32>("ids", token = up_to(5), batch = 2);
  const Hidden hidden = b.input<f32>("hidden", batch = 2, token = up_to(5), channel = 8);
  const Value v = b.input("v", DType::f32, {{"batch", 2}, {"token", up_to(5)}});
  operators(x, turned, row, ids, v);
  elementwise(x, row, ids, v);
  reductions(x, v);
  dots(x, row, hidden, v);
  views(b, x, hidden, ids, v);
  serial(x, hidden, ids, v);
  parts(b, x, hidden, ids, v);
  leaves(b, x);
  layers(b, hidden, ids);
  b.output("same", x);
  b.output("turned", x, token, batch);
  b.output(string("by_name"), v, "token", batch);
  b.output("by_list", v, {"token", "batch"});
  const Builder f = b.function("other");
  f.output("y", f.input<bool>("flag") && f.input<bool>("flags", {{"token", 3}}));
}

}  // namespace spellings
