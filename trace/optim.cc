// Optimisers as ordinary ops on state. Every update is a choice between the new value and the old, so that a step whose
// gradients are not finite changes nothing.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <axle/ops.h>
#include <axle/training.h>

#include "declarations.h"
#include "gradient.h"
#include "recorder.h"

namespace axle::optim {
namespace {

using detail::Call;
using detail::current_recorder;
using detail::Recorder;
using detail::require_number;

void check(const Call& call, const Optimiser& optimiser) {
  const auto require_size = [&](const char* name, double value) {
    require_number(value >= 0 && std::isfinite(value), call, name, value, "make it finite and not negative");
  };
  const auto require_share = [&](const char* name, double value) {
    require_number(value >= 0 && value < 1, call, name, value, "make it at least 0 and below 1");
  };
  for (const Rate& rate : {optimiser.sgd.rate, optimiser.adam.rate}) {
    require_size("rate", rate.number);
    if (rate.scalar && (!rate.scalar->type().dims.empty() || !is_float(rate.scalar->type().dtype))) {
      current_recorder().fail(call, {ErrorKind::InvalidArgument, "the rate is " + rate.scalar->type().to_string() +
                                                                     "; make it a number or a float scalar"});
    }
  }
  require_size("momentum", optimiser.sgd.momentum);
  require_size("weight_decay", optimiser.sgd.weight_decay);
  require_size("weight_decay", optimiser.adam.weight_decay);
  require_size("eps", optimiser.adam.eps);
  require_share("beta1", optimiser.adam.beta1);
  require_share("beta2", optimiser.adam.beta2);
}

// A param, with its gradient and its moments in f32 or f64.
struct Trained {
  Value param;
  Value gradient;
  const Group* group;
  // Its state is in this scope.
  Builder b;
};

class Step {
 public:
  Step(const Call& call, Builder b, const Options& options)
      : call_(call), b_(detail::current_declarations().unscoped(b).scope("optim")), options_(options) {
    require_number(options.clip.value_or(1) > 0, call, "clip", options.clip.value_or(1), "make it positive");
    require_number(options.accumulate > 0, call, "accumulate", static_cast<double>(options.accumulate),
                   "make it at least 1");
  }

  // There is a gradient for each param of the groups, in their order.
  Progress take(const std::vector<Group>& groups, const std::vector<Value>& gradients) {
    std::vector<Trained> all;
    for (const Group& group : groups) {
      check(call_, group.optimiser);
      for (const Value param : group.params.items) all.push_back(describe(param, gradients[all.size()], group));
    }
    if (all.empty())
      current_recorder().fail(call_, {ErrorKind::InvalidArgument, "there is no param to train; pass one"});
    if (!current_recorder().status().ok()) return {};

    Value squares = b_.full<f64>(0);
    for (Trained& x : all) {
      if (options_.accumulate > 1)
        x.gradient = sum_so_far(x) + x.gradient * (1 / static_cast<double>(options_.accumulate));
      squares += cast<f64>(sum(x.gradient * x.gradient));
    }
    const Value norm = sqrt(squares);
    const Progress progress = count(all, norm - norm == 0, norm);
    const Value scale = options_.clip ? minimum(*options_.clip / (norm + 1e-6), 1) : Value();
    for (Trained& x : all) {
      if (options_.accumulate > 1)
        x.b.update(sum_so_far(x), where(is_finite_, where(is_taken_, 0, x.gradient), sum_so_far(x)));
      if (options_.clip) x.gradient *= cast(scale, x.gradient.type().dtype);
      update(x);
    }
    return progress;
  }

 private:
  Trained describe(Value param, Value gradient, const Group& group) const {
    Recorder& recorder = current_recorder();
    if (!recorder.accepts(call_, std::array{param, gradient})) return {{}, {}, &group, b_};
    param = recorder.without_orders(param);
    const auto* declared = std::get_if<graph::Param>(&recorder.graph().nodes[Recorder::node_of(param)].op);
    const TensorType type = param.type();
    if (declared == nullptr || !is_float(type.dtype)) {
      recorder.fail(
          call_, {ErrorKind::InvalidValue, recorder.describe(param) + " is no float param; pass what param returned"});
      return {{}, {}, &group, b_};
    }
    const Builder scope = b_.scope(std::string(declared->name));
    const DType wide = rules::working_dtype(type.dtype);
    if (gradient.type().dtype != wide) recorder.passes(call_, infer_update(type, gradient.type()));
    gradient = cast(gradient, wide);
    recorder.passes(call_, infer_update({wide, type.dims}, gradient.type()));
    return {param, order(gradient, signature_of(type).axes), &group, scope};
  }

  static Value sum_so_far(const Trained& x) { return x.b.state_like("gradient_sum", x.gradient); }

  // Adam's corrections and an accumulation must count the steps of their own params alone.
  Progress count(const std::vector<Trained>& all, Value is_finite, Value norm) {
    std::vector<graph::NodeId> params(all.size());
    std::ranges::transform(all, params.begin(), [](const Trained& x) { return Recorder::node_of(x.param); });
    const std::size_t number = detail::current_declarations().choose_optimiser(b_, params);
    const Builder b = number == 0 ? b_ : b_.scope(std::to_string(number));
    const auto advance = [&](const char* name, Value condition) {
      const Value counter = b.state<i64>(name);
      const Value next = counter + cast<i64>(condition);
      b.update(counter, next);
      return next.as<i64>();
    };
    is_finite_ = is_taken_ = is_finite;
    if (options_.accumulate > 1) is_taken_ = is_finite && Value(advance("calls", is_finite)) % options_.accumulate == 0;
    const Progress progress = {advance("steps", is_taken_), advance("skipped", !is_finite), cast<f32>(norm).as<f32>()};
    step_ = cast<f64>(progress.steps);
    return progress;
  }

  Value value_of(const Rate& rate) const { return rate.scalar ? cast<f64>(*rate.scalar) : b_.full<f64>(rate.number); }

  // Gives the state's next value, `decay` times its last plus `term`.
  Value advance_moment(const Trained& x, const char* name, double decay, Value term) const {
    const Value last = x.b.state_like(name, term);
    const Value next = where(is_taken_, last * decay + term, last);
    x.b.update(last, next);
    return next;
  }

  Value after_sgd(const Trained& x, Value p, const SGD& sgd) const {
    Value direction = sgd.weight_decay > 0 ? x.gradient + p * sgd.weight_decay : x.gradient;
    if (sgd.momentum > 0) {
      const Value velocity = advance_moment(x, "momentum_buffer", sgd.momentum, direction);
      direction = sgd.nesterov ? direction + velocity * sgd.momentum : velocity;
    }
    return p - direction * cast(value_of(sgd.rate), p.type().dtype);
  }

  // The scalars are f64, since 1 - beta2^t loses most of an f32's digits.
  Value after_adam(const Trained& x, Value p, const Adam& adam, bool decays_apart) const {
    const auto narrow = [&](Value scalar) { return cast(scalar, p.type().dtype); };
    const Value rate = value_of(adam.rate);
    const Value g = adam.weight_decay > 0 && !decays_apart ? x.gradient + p * adam.weight_decay : x.gradient;
    if (adam.weight_decay > 0 && decays_apart) p *= narrow(1 - rate * adam.weight_decay);
    const Value first = advance_moment(x, "exp_avg", adam.beta1, g * (1 - adam.beta1));
    const Value second = advance_moment(x, "exp_avg_sq", adam.beta2, g * g * (1 - adam.beta2));
    const Value spread = sqrt(second) * narrow(rsqrt(1 - pow(adam.beta2, step_))) + adam.eps;
    return p - first / spread * narrow(rate / (1 - pow(adam.beta1, step_)));
  }

  void update(const Trained& x) const {
    const Optimiser& optimiser = x.group->optimiser;
    const TensorType type = x.param.type();
    const Value p = cast(x.param, x.gradient.type().dtype);
    Value next = optimiser.kind == Optimiser::Kind::sgd
                     ? after_sgd(x, p, optimiser.sgd)
                     : after_adam(x, p, optimiser.adam, optimiser.kind == Optimiser::Kind::adam_w);
    if (x.group->constraint != Constraint::none) {
      // A NaN leaves the norm's vectors as they are.
      next = detail::record::spectral_norm(call_, x.b, where(is_taken_, next, NAN),
                                           type.dims.empty() ? "rows" : type.dims[0].name,
                                           x.group->constraint == Constraint::bidirectional_spectral_norm);
    }
    x.b.update(x.param, where(is_taken_, cast(next, type.dtype), x.param));
  }

  Call call_;
  Builder b_;
  Options options_;
  Value is_finite_;
  Value is_taken_;
  Value step_;
};

// `shape` takes the share of the fall that has passed to the share of the height that is left.
Tensor<f64> scheduled(const Call& call, Builder b, const Schedule& schedule, Value (*shape)(Value)) {
  const detail::OnBehalfOf user(call);
  const auto warmup = static_cast<double>(schedule.warmup);
  // Left at its default, it would stop the training after one step.
  require_number(schedule.steps > 1, call, "steps", static_cast<double>(schedule.steps),
                 "set it to the length of the run");
  require_number(schedule.warmup >= 0 && schedule.warmup <= schedule.steps, call, "warmup", warmup,
                 "keep it from 0 to `steps`");
  const Value step = cast<f64>(steps(b));
  const Value passed = minimum((step - warmup) / std::max(static_cast<double>(schedule.steps) - warmup, 1.0), 1);
  const Value falling = shape(passed) * (schedule.peak - schedule.last) + schedule.last;
  return where(step < warmup, (step + 1) * (schedule.peak / std::max(warmup, 1.0)), falling).as<f64>();
}

}  // namespace

Progress minimize(Builder b, Value loss, const Optimiser& optimiser, const Options& options, detail::Source at) {
  Group all = {{}, optimiser};
  if (current_recorder().accepts({"optim::minimize", at}, {&loss, 1})) {
    const std::vector<bool> has_gradient = detail::nodes_with_gradient(loss);
    for (const Value param : b.params(at)) {
      if (has_gradient[Recorder::node_of(param)]) all.params.items.push_back(param);
    }
  }
  return minimize(b, loss, std::vector{all}, options, at);
}

Progress minimize(Builder b, Value loss, const std::vector<Group>& groups, const Options& options, detail::Source at) {
  const Call call = {"optim::minimize", at};
  const detail::OnBehalfOf user(call);
  std::vector<Value> params;
  for (const Group& group : groups) params.insert(params.end(), group.params.items.begin(), group.params.items.end());
  return Step(call, b, options).take(groups, grad(loss, params));
}

Progress apply(Builder b, const detail::List<Value>& params, const detail::List<Value>& gradients,
               const Optimiser& optimiser, const Options& options, detail::Source at) {
  const Call call = {"optim::apply", at};
  const detail::OnBehalfOf user(call);
  if (params.items.size() == gradients.items.size())
    return Step(call, b, options).take({{params, optimiser}}, gradients.items);
  current_recorder().fail(
      call, {ErrorKind::InvalidArgument, absl::StrCat("there are ", params.items.size(), " params and ",
                                                      gradients.items.size(), " gradients; give one for each")});
  return {};
}

Tensor<i64> steps(Builder b, detail::Source at) {
  const detail::OnBehalfOf user({"optim::steps", at});
  return detail::current_declarations().unscoped(b).state<i64>("optim.steps");
}

Tensor<f64> cosine_schedule(Builder b, const Schedule& schedule, detail::Source at) {
  return scheduled({"optim::cosine_schedule", at}, b, schedule,
                   [](Value passed) { return (1 + cos(passed * std::numbers::pi)) * 0.5; });
}

Tensor<f64> linear_schedule(Builder b, const Schedule& schedule, detail::Source at) {
  return scheduled({"optim::linear_schedule", at}, b, schedule, [](Value passed) { return 1 - passed; });
}

}  // namespace axle::optim
