// The model of the sweep: one function for each case of the option `cases`, which has + between them.
//
// A case is OP/TYPE/EXTENTS/OPERAND.../RESULT, such as layer_norm/f32/a77k384/ka/w.k/w.k/ka. Each letter is an axis,
// and an op works along k. An operand that starts with w. is a param, and one with i. holds indices. With _gradient
// after the op, the result is the gradient of the first operand, and the last operand is that of the op's own result.
#include <functional>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include <axle/axle.h>
using namespace axle;

namespace {

struct Case {
  Builder b;
  std::map<char, i64> extents;
  std::vector<Value> x;

  Dim dim(char axis) const { return {std::string(1, axis), extents.at(axis)}; }
};

#define OP(name, formula) {#name, []([[maybe_unused]] const Case& c, Value x) -> Value { return formula; }}
#define UNARY(name) OP(name, name(x))
#define ACTIVATION(name) OP(name, nn::name(x))
#define ALONG(name) OP(name, name(x, "k"))

const std::map<std::string, std::function<Value(const Case&, Value)>>& ops() {
  static const std::map<std::string, std::function<Value(const Case&, Value)>> table = {
      UNARY(abs),
      UNARY(exp),
      UNARY(log),
      UNARY(log1p),
      UNARY(sqrt),
      UNARY(rsqrt),
      UNARY(tanh),
      UNARY(erf),
      UNARY(sin),
      UNARY(cos),
      UNARY(floor),
      UNARY(round),
      ACTIVATION(relu),
      ACTIVATION(gelu),
      ACTIVATION(gelu_tanh),
      ACTIVATION(gelu_sigmoid),
      ACTIVATION(swish),
      ACTIVATION(sigmoid),
      OP(cast, cast<f32>(x)),
      OP(order, x),
      OP(add, x + c.x[1]),
      OP(multiply, (x * c.x[1])),
      OP(divide, x / c.x[1]),
      OP(remainder, x % c.x[1]),
      OP(maximum, maximum(x, c.x[1])),
      OP(pow, pow(x, c.x[1])),
      OP(where, where(x > 0, x, c.x[1])),
      OP(add_bias, x + c.x[1]),
      ALONG(sum),
      ALONG(mean),
      ALONG(max),
      ALONG(min),
      ALONG(variance),
      ALONG(logsumexp),
      ALONG(argmax),
      ALONG(argmin),
      ALONG(cumsum),
      OP(sum_all, sum(x)),
      OP(top_k, top_k(x, "k", c.dim('t')).values),
      OP(gather, gather(x, c.x[1], "k")),
      OP(gather_each, gather(x, c.x[1], "k")),
      OP(scatter_add, scatter_add(x, c.x[1], c.x[2], "k")),
      OP(concat, concat("k", x, c.x[1])),
      OP(slice, slice(x, Dim("k", c.extents.at('k') / 2), 1)),
      OP(write, write(x, rename(c.x[1], "t", "k"), "k", 1)),
      OP(dot, dot(x, c.x[1], "k")),
      OP(batched_dot, dot(x, c.x[1], "k")),
      OP(vector_dot, dot(x, c.x[1], "k")),
      OP(dense, dot(x, c.x[1], "k") + c.x[2]),
      OP(embedding, nn::embedding(x, c.x[1], "k")),
      OP(softmax, nn::softmax(x, "k")),
      OP(log_softmax, nn::log_softmax(x, "k")),
      OP(rms_norm, nn::rms_norm(x, c.x[1], "k")),
      OP(layer_norm, nn::layer_norm(x, c.x[1], c.x[2], "k")),
      OP(cross_entropy, nn::sparse_cross_entropy_mean(x, c.x[1], "k")),
      OP(rotary, nn::rotary(c.b, x, c.b.iota(c.dim('j')), "d")),
      OP(attention, nn::attention(x, c.x[1], c.x[2], "d", "k")),
      OP(causal_attention, nn::attention(x, c.x[1], c.x[2], "d", "k", nn::causal_mask(c.b, c.dim('j'), c.dim('k')))),
  };
  return table;
}

std::vector<std::string> split_at(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text + separator);
  for (std::string part; getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

void add_case(Builder b, const std::vector<std::string>& fields) {
  const std::map<std::string, DType> types = {
      {"f64", DType::f64}, {"f32", DType::f32}, {"f16", DType::f16}, {"bf16", DType::bf16}, {"i32", DType::i32}};
  Case c = {b, {}, {}};
  std::istringstream extents(fields.at(2));
  for (char axis = 0; extents >> axis;) extents >> c.extents[axis];

  for (std::size_t i = 3; i + 1 < fields.size(); ++i) {
    std::vector<Dim> dims;
    for (const char axis : fields[i].substr(fields[i].find('.') + 1)) dims.push_back(c.dim(axis));
    const std::string name = "x" + std::to_string(c.x.size());
    const DType type = fields[i].starts_with("i.") ? DType::i32 : types.at(fields[1]);
    c.x.push_back(fields[i].starts_with("w.") ? b.param(name, type, dims) : b.input(name, type, dims));
  }

  const std::string op = fields[0].substr(0, fields[0].find("_gradient"));
  Value result = ops().at(op)(c, c.x.at(0));
  if (op != fields[0]) result = grad(sum(result * c.x.back()), c.x[0]);
  std::vector<std::string> axes;
  for (const char axis : fields.back()) axes.emplace_back(1, axis);
  b.output("result", result, axes);
}

}  // namespace

AXLE_MODEL(sweep, b) {
  int count = 0;
  for (const std::string& spelling : split_at(b.option("cases", "softmax/f32/a77k384/ak/ak"), '+')) {
    const std::string name = "case" + std::to_string(count++);
    add_case(b.function(name).scope(name), split_at(spelling, '/'));
  }
}
