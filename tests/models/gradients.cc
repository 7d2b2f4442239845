// The first and second derivatives of a table of formulas, which training_test.py also spells in PyTorch.
#include <string>

#include <axle/axle.h>
using namespace axle;

AXLE_MODEL(gradients, b) {
  const Value all = b.input("all", DType::f32, {{"part", 3}, {"row", 5}, {"column", 6}});
  const Value ids = b.input("ids", DType::i32, {{"row", 5}});
  const Value tokens = rename(ids, "row", "token");
  const Value x = at(all, "part", 0);
  const Value y = at(all, "part", 1);
  const Value z = at(all, "part", 2);
  const Value k = rename(y, "row", "key");
  const Value v = rename(z, "row", "key");
  const Value positive = y * y + 0.5;
  const auto add = [&](const std::string& name, Value result) {
    const Value first = grad(sum(sin(result)), all);
    b.output(name, first);
    b.output(name + "_second", grad(sum(first * first), all));
  };

  add("arithmetic", (x + y) * (x - z) / (2 + y * y) - -z);
  add("remainder", (x * 3) % positive);
  add("extremes", maximum(x, y) * minimum(x, z) + abs(y));
  add("power", pow(positive, x) + pow(z, 3));
  add("logarithms", exp(x) * log(positive) + log1p(z * z));
  add("roots", sqrt(positive) * x + rsqrt(positive) * z);
  add("curves", tanh(x) * erf(y) + cos(z));
  add("constants", floor(x) * y + round(y) * x + stop_gradient(z) * z);
  add("choice", where(x > y, cast<f32>(cast<f64>(x) * 2), z));
  add("moments", x * mean(y, "row") + variance(z, "column"));
  add("ties", max(maximum(x, 1), "column") * min(y, "column"));
  add("logsumexp", logsumexp(x * y, "row"));
  add("cumsum", cumsum(x, "column") * y);
  add("top_k", top_k(x, "column", Dim{"best", 3}).values);
  add("dot", dot(x, rename(y, "row", "other"), "column") + dot(x, z, "column"));
  add("gather", gather(x, ids, "column") * gather(y, ids, "column"));
  add("scatter_add", scatter_add(x, tokens, rename(y, "row", "token"), "row"));
  add("scatter", scatter(x, tokens, rename(y, "row", "token"), "row"));
  add("write", write(x, slice(y, Dim{"column", 2}, 1), "column", 3) * z);
  add("concat", cumsum(concat("row", x, y), "row"));
  add("reshape", max(split(merge(x, "all", "column", "row"), "all", {{"a", 3}, {"b", 10}}), "b"));
  add("softmax", nn::softmax(x, "row") * nn::log_softmax(y, "column"));
  add("cross_entropy", nn::sparse_cross_entropy(x, ids, "column", {.ignore = 4, .smoothing = 0.1}));
  add("tied_loss",
      nn::sparse_cross_entropy_mean(dot(nn::embedding(x, tokens, "row"), x, "column"), tokens * 3 % 5, "row"));
  add("rms_norm", nn::rms_norm(x, at(y, "row", 0), "column"));
  add("layer_norm", nn::layer_norm(x, at(y, "row", 0), at(z, "row", 1), "column"));
  add("activations", nn::relu(x) * nn::gelu(y) + nn::gelu_tanh(z));
  add("sigmoids", nn::sigmoid(x) * nn::swish(y) + nn::gelu_sigmoid(z));
  add("causal_attention", nn::attention(x, k, v, "column", "key", nn::causal_mask(b, x.dim("row"), k.dim("key"))));
  add("biased_attention", nn::attention(x, k, v, "column", "key", dot(x * x, v, "column"), {.scale = 1}));
}
