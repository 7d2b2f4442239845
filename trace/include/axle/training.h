// Optimisers, and the layers that only training uses.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <axle/builder.h>
#include <axle/init.h>
#include <axle/tensor.h>

namespace axle::detail::record {
Value dropout(const Call& call, Builder b, Value x, double p);
Value draw(const Call& call, Builder b, const init::Initialiser& initialiser, Value like);
Value spectral_norm(const Call& call, Builder b, Value w, std::string_view rows, bool is_bidirectional);
}  // namespace axle::detail::record

namespace axle::init {

// Values from the initialiser, fresh at each call, with the type of `like`. To refill a param, update it with them.
template <TensorOrValue X>
X draw(Builder b, const Initialiser& initialiser, const X& like, detail::Source at = detail::Source::current()) {
  return detail::assume<X>(detail::record::draw({"init::draw", at}, b, initialiser, like));
}

}  // namespace axle::init

namespace axle::nn {

// Each element is 0 with probability p, and otherwise x / (1 - p).
template <TensorOrValue X>
auto dropout(Builder b, const X& x, double p, detail::Source at = detail::Source::current()) {
  return detail::typed<"nn::dropout", rules::activation<Domain::floating>, X>(
      detail::record::dropout({"nn::dropout", at}, b, x, p));
}

// w over its largest singular value, as a matrix of `rows` by its other axes. Each call takes one step of the power
// method on the state "u" of b's scope. No gradient passes through the divisor.
template <TensorOrValue W, AxisName A>
auto spectral_norm(Builder b, const W& w, const A& rows, detail::Source at = detail::Source::current()) {
  return detail::typed<"nn::spectral_norm", rules::softmax, W, A>(
      detail::record::spectral_norm({"nn::spectral_norm", at}, b, w, rows, /*is_bidirectional=*/false));
}

// 1.2 w over the mean of that estimate and one from the transposed matrix, which has the state "v".
template <TensorOrValue W, AxisName A>
auto bidirectional_spectral_norm(Builder b, const W& w, const A& rows, detail::Source at = detail::Source::current()) {
  return detail::typed<"nn::bidirectional_spectral_norm", rules::softmax, W, A>(
      detail::record::spectral_norm({"nn::bidirectional_spectral_norm", at}, b, w, rows, /*is_bidirectional=*/true));
}

struct Statistics {
  Tensor<f32> min;
  Tensor<f32> max;
  Tensor<f32> mean;
  // The divisor is the number of elements.
  Tensor<f32> stddev;
  // The square root of the sum of squares.
  Tensor<f32> norm;
};

Statistics statistics(Value x, detail::Source at = detail::Source::current());

}  // namespace axle::nn

namespace axle::optim {

// A number, or a float scalar that the program computes.
struct Rate {
  Rate(double number) : number(number) {}
  template <TensorOrValue X>
  Rate(const X& scalar) : scalar(scalar) {}

  double number = 0;
  std::optional<Value> scalar;
};

// The formulas and the defaults are PyTorch's.
struct SGD {
  Rate rate = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

struct Adam {
  Rate rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  // This times the param is added to its gradient.
  double weight_decay = 0;
};

struct AdamW {
  Rate rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  // Each step first shrinks the param by this times the rate.
  double weight_decay = 1e-2;
};

// Any of those.
struct Optimiser {
  enum class Kind : std::uint8_t { sgd, adam, adam_w };

  Optimiser(const SGD& sgd) : kind(Kind::sgd), sgd(sgd) {}
  Optimiser(const Adam& adam) : kind(Kind::adam), adam(adam) {}
  Optimiser(const AdamW& w) : kind(Kind::adam_w), adam{w.rate, w.beta1, w.beta2, w.eps, w.weight_decay} {}

  Kind kind;
  SGD sgd;
  Adam adam;
};

// What is done to a param after each step. The rows of a spectral norm are the param's first axis.
enum class Constraint : std::uint8_t { none, spectral_norm, bidirectional_spectral_norm };

struct Group {
  detail::List<Value> params;
  Optimiser optimiser;
  Constraint constraint = Constraint::none;
};

struct Options {
  // If the norm of all gradients together is above this, they are scaled down to it.
  std::optional<double> clip = std::nullopt;
  // A step is taken on every so many calls, with the mean of their gradients.
  i64 accumulate = 1;
};

// As they are after the call.
struct Progress {
  Tensor<i64> steps;
  // The calls that changed nothing, because a gradient was not finite.
  Tensor<i64> skipped;
  // Before clipping.
  Tensor<f32> gradient_norm;
};

// Takes a step on every param that the loss has a gradient for.
Progress minimize(Builder b, Value loss, const Optimiser& optimiser, const Options& options = {},
                  detail::Source at = detail::Source::current());
// Takes a step on the params of the groups. All others are frozen.
Progress minimize(Builder b, Value loss, const std::vector<Group>& groups, const Options& options = {},
                  detail::Source at = detail::Source::current());
// Takes a step on the params with these gradients.
Progress apply(Builder b, const detail::List<Value>& params, const detail::List<Value>& gradients,
               const Optimiser& optimiser, const Options& options = {}, detail::Source at = detail::Source::current());

// The steps taken before this call.
Tensor<i64> steps(Builder b, detail::Source at = detail::Source::current());

struct Schedule {
  double peak = 1e-3;
  i64 warmup = 0;
  i64 steps = 1;
  double last = 0;
};

// Rates that rise evenly to `peak` in the first `warmup` steps, fall to `last` by step `steps`, and stay there.
Tensor<f64> cosine_schedule(Builder b, const Schedule& schedule, detail::Source at = detail::Source::current());
Tensor<f64> linear_schedule(Builder b, const Schedule& schedule, detail::Source at = detail::Source::current());

}  // namespace axle::optim
