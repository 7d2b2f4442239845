// First and second derivatives of seeded random programs, against finite differences along a random direction.
#include <cmath>

#include "tests/conformance/fixture.h"
#include "tests/conformance/random.h"

namespace axle::conformance {
namespace {

// Its values all have the axes a, b and c, in some order.
class SmoothProgram {
 public:
  SmoothProgram(Builder b, std::uint64_t seed) : b_(b), random_(seed) {}

  Value loss_of(Values values) {
    for (int i = 0; i < 3; ++i) {
      const std::vector<std::string> axes = random_.shuffled<std::string>({"a", "b", "c"});
      const Value x = order(values.back(), axes);
      const Value y = random_.pick(values);
      values.push_back(random_.one_in(2) ? elementwise(x, y) : rearranged(x, y, axes[0], axes[1]));
    }
    return sum(sin(values.back() + values[0]) * values[1]);
  }

 private:
  Value elementwise(Value x, Value y) {
    const Value positive = x * x + 0.5;
    return random_.pick({x + y,
                         x - y,
                         x * y,
                         y / positive,
                         (y * 3 + 0.01) % positive,
                         maximum(x, y * 0.9),
                         minimum(y * 0.9, x),
                         pow(positive, tanh(y)),
                         pow(x, 3),
                         where(x > 0.1, -y, x),
                         abs(x),
                         exp(tanh(x)),
                         log(positive),
                         log1p(positive),
                         sqrt(positive),
                         rsqrt(positive),
                         erf(x),
                         cos(x),
                         x * floor(y) + round(x),
                         nn::gelu(x),
                         nn::gelu_tanh(x),
                         nn::swish(x),
                         nn::relu(x)});
  }

  Value rearranged(Value x, Value y, const std::string& axis, const std::string& other) {
    const Dim dim = x.dim(axis);
    const Value count = b_.extent(dim);
    const Value repeating = b_.iota(dim) * 2 % count / 2;
    const Value per_row = b_.iota(x.dim(other)) % (count - 1);
    const Value weight = at(y, other, 0);
    const Value joined = concat(axis, x, y);
    const Dim pair{"pair", 2};
    switch (random_.below(18)) {
      case 0:
        return y * random_.pick({sum(x, axis), max(x, axis, other), min(x, axis), variance(x, axis)});
      case 1:
        return random_.pick({nn::softmax(x, axis), nn::log_softmax(x, axis), y * logsumexp(x, axis)});
      case 2:
        return random_.pick({nn::layer_norm(x, weight, weight, axis), nn::rms_norm(x, weight, axis)});
      case 3:
        return y * nn::sparse_cross_entropy(x, argmax(y, axis), axis, {.ignore = 1, .smoothing = 0.1});
      case 4:
        return dot(dot(x, rename(y, axis, "key"), other), rename(x, axis, "key"), "key") * 0.1;
      case 5:
        return nn::attention(x, rename(y, axis, "key"), rename(x, axis, "key"), other, "key");
      case 6:
        return dot(sum(x, axis), sum(y, other)) * 0.1;
      case 7:
        return gather(x, repeating, axis);
      case 8:
        return y * at(x, axis, per_row);
      case 9:
        return scatter_add(x, repeating, y, axis);
      case 10:
        return scatter(x, repeating, y, axis);
      case 11:
        return cumsum(x, axis);
      case 12:
        return y * sum(top_k(x, axis, pair).values, "pair");
      case 13:
        return write(x, slice(y, {axis, 2}, per_row), axis, per_row);
      case 14:
        return slice(joined, dim, 1) * slice(joined, dim, count);
      case 15:
        return y * sum(sin(slice(x, {axis, 2}, b_.iota(pair))), "pair", axis);
      case 16: {
        const Value both = merge(broadcast(x, {pair}) * cast<f64>(b_.iota(pair) + 1), "both", other, "pair");
        return sum(cos(split(both, "both", {pair, x.dim(other)})), "pair");
      }
      default: {
        const Value head = slice(x, {axis, 3}, 0);
        return y * sum(slice(head, {axis, 1}, 0), axis) * sum(cos(slice(head, {axis, 2}, 1)), axis);
      }
    }
  }

  Builder b_;
  Random random_;
};

using RandomGradients = OnTarget;

TEST_P(RandomGradients, AgreeWithFiniteDifferences) {
  // The targets share the rules, so the quickest tries most.
  const int count = GetParam().target == AXLE_REFERENCE ? 400 : GetParam().cpu_variants.empty() ? 4 : 1;
  for (int seed = 0; seed < count; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    // Gives the loss and its first two derivatives along the direction that the last two inputs make up.
    const Formula formula = [seed](Builder b, const Values& x) {
      const auto along = [&](Value y) {
        const Values gradients = grad(y, {x[0], x[1]});
        return sum(gradients[0] * x[2] + gradients[1] * x[3]);
      };
      const Value loss = SmoothProgram(b, seed).loss_of({x[0], x[1]});
      const Value slope = along(loss);
      return Values{loss, slope, along(slope)};
    };
    Random random(seed);
    const std::vector<Dim> dims = {{"a", 3}, {"b", 4 + seed % 2}, {"c", seed % 3 == 0 ? 19 : 3}};
    std::vector<Array> inputs;
    inputs.reserve(4);
    for (int i = 0; i < 4; ++i)
      inputs.push_back(Array::tabulate(DType::f64, random.shuffled(dims), [&](i64) { return random.between(-1, 1); }));
    for (const int i : {0, 1}) inputs[i + 2].type = inputs[i].type;
    auto executable = build(GetParam(), inputs, formula, /*dynamic=*/seed % 2 == 1);
    AXLE_ASSERT_OK(executable);

    constexpr Real step = 1e-7;
    std::vector<std::vector<Array>> results;
    for (const Real distance : {Real{0}, -step, step}) {
      std::vector<Array> moved = inputs;
      for (const int i : {0, 1}) {
        for (i64 j = 0; j < moved[i].size(); ++j) moved[i].set(j, inputs[i][j] + distance * inputs[i + 2][j]);
      }
      const auto outputs = executable->call(moved);
      AXLE_ASSERT_OK(outputs);
      results.push_back(*outputs);
    }
    for (const int order : {1, 2}) {
      const auto expected = static_cast<double>((results[2][order - 1][0] - results[1][order - 1][0]) / (2 * step));
      EXPECT_NEAR(static_cast<double>(results[0][order][0]), expected, 1e-5 * (1 + std::abs(expected)))
          << "order " << order;
    }
  }
}

AXLE_ON_EVERY_TARGET(RandomGradients);

}  // namespace
}  // namespace axle::conformance
