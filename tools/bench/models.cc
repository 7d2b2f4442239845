// The models of the speed table. Sizes and the storage type are options, and all arithmetic is f32.
#include <cmath>
#include <string>

#include <axle/axle.h>
using namespace axle;

namespace {

constexpr Axis<"vocab"> vocab;
constexpr Axis<"row"> row;
constexpr Axis<"column"> column;
constexpr Axis<"depth"> depth;
constexpr Axis<"head"> head;
constexpr double eps = 1e-5;

auto rows(Builder b) { return row = b.option<i64>("rows", 4096); }
auto columns(Builder b) { return column = b.option<i64>("columns", 4096); }
auto depths(Builder b) { return depth = b.option<i64>("depth", 64); }
DType storage(Builder b) { return b.option<std::string>("dtype", "f32") == "bf16" ? DType::bf16 : DType::f32; }

Value matrix(Builder b, const char* name) { return cast<f32>(b.input(name, storage(b), {rows(b), columns(b)})); }
Value transposed(Builder b, const char* name) { return cast<f32>(b.input(name, storage(b), {columns(b), rows(b)})); }
Value weight(Builder b, const char* name) { return cast<f32>(b.param(name, storage(b), {columns(b)})); }
Value indices(Builder b, const char* name) { return b.input(name, DType::i32, {rows(b)}); }
Value table(Builder b) { return b.param("table", storage(b), {vocab = b.option<i64>("vocab", 4096), columns(b)}); }
void store(Builder b, Value result) { b.output("result", cast(result, storage(b))); }

Value lookup_loss(Builder b) {
  const Value logits = nn::embedding(table(b), indices(b, "ids"), vocab);
  return nn::sparse_cross_entropy_mean(logits, indices(b, "targets"), column);
}

// Rows are queries and columns are keys; the last query sees all of them.
struct Attention {
  // A capped one also has a bias that falls with distance, and so matches no library's kernel.
  explicit Attention(Builder b, bool is_capped = false) {
    const auto heads = head = b.option<i64>("heads", 12);
    q = b.input("q", storage(b), {heads, rows(b), depths(b)});
    k = b.input("k", storage(b), {heads, columns(b), depths(b)});
    v = b.input("v", storage(b), {heads, columns(b), depths(b)});
    const auto positions = b.iota(rows(b)) + (columns(b).size() - rows(b).size());
    const auto queries = broadcast(positions, columns(b));
    Value scores = dot<f32>(q, k, depth) * (1 / std::sqrt(depths(b).size()));
    if (is_capped) scores = 30 * tanh(scores * (1.0 / 30)) - cast<f32>(queries - b.iota(columns(b))) * (1.0 / 256);
    const Value masked = where(queries >= b.iota(columns(b)), scores, -INFINITY);
    result = dot<f32>(cast(nn::softmax(masked, column), storage(b)), v, column);
  }

  Value q, k, v, result;
};

}  // namespace

AXLE_MODEL(loss, b) { b.output("loss", lookup_loss(b)); }

AXLE_MODEL(loss_by_hand, b) {
  const Value logits = cast<f32>(gather(table(b), indices(b, "ids"), vocab));
  const Value top = max(logits, column);
  const Value normaliser = log(sum(exp(logits - top), column)) + top;
  b.output("loss", mean(normaliser - gather(logits, indices(b, "targets"), column), row));
}

AXLE_MODEL(loss_class_first, b) {
  const Value logits = transposed(b, "x");
  b.output("loss", nn::sparse_cross_entropy_mean(logits, indices(b, "targets"), column));
}

AXLE_MODEL(softmax, b) {
  const Value x = matrix(b, "x");
  const Value weights = exp(x - max(x, column));
  store(b, weights / sum(weights, column));
}

AXLE_MODEL(layer_norm, b) {
  const Value x = matrix(b, "x");
  store(b, (x - mean(x, column)) * rsqrt(variance(x, column) + eps) * weight(b, "weight") + weight(b, "bias"));
}

AXLE_MODEL(add_rms_norm, b) {
  const Value x = matrix(b, "x");
  const Value total = x + matrix(b, "y");
  store(b, total * rsqrt(mean(total * total, column) + eps) * weight(b, "weight"));
}

AXLE_MODEL(column_sums, b) { store(b, sum(matrix(b, "x"), row)); }

AXLE_MODEL(transposed_add, b) {
  const Value x = matrix(b, "x");
  store(b, x + transposed(b, "y"));
}

AXLE_MODEL(chain, b) {
  const Value x = matrix(b, "x");
  store(b, tanh(x * matrix(b, "y") + 1) * x);
}

AXLE_MODEL(matmul, b) {
  const Value x = b.input("x", storage(b), {rows(b), depths(b)});
  b.output("result", dot(x, b.input("y", storage(b), {depths(b), columns(b)}), depth));
}

AXLE_MODEL(linear, b) {
  const Value x = b.input("x", storage(b), {rows(b), depths(b)});
  b.output("result", dot(x, b.param("weight", storage(b), {columns(b), depths(b)}), depth));
}

AXLE_MODEL(attention, b) { store(b, Attention(b).result); }

AXLE_MODEL(attention_capped, b) { store(b, Attention(b, /*is_capped=*/true).result); }

AXLE_MODEL(loss_gradient, b) {
  const Value loss = lookup_loss(b);
  b.output("loss", loss);
  b.output("by_table", grad(loss, table(b)));
}

AXLE_MODEL(linear_loss_gradients, b) {
  const Value x = b.input("x", storage(b), {rows(b), depths(b)});
  const Value w = b.param("weight", storage(b), {columns(b), depths(b)});
  const Value loss = nn::sparse_cross_entropy_mean(dot(x, w, depth), indices(b, "targets"), column);
  b.output("loss", loss);
  b.output("by_weight", grad(loss, w));
  b.output("by_x", grad(loss, x));
}

AXLE_MODEL(attention_gradients, b) {
  const auto [q, k, v, result] = Attention(b);
  const Value loss = sum(result * cast<f32>(b.input("upstream", storage(b), result.type().dims)));
  store(b, result);
  b.output("by_q", grad(loss, q));
  b.output("by_k", grad(loss, k));
  b.output("by_v", grad(loss, v));
}
