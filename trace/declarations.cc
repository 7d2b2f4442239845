// Keeps a model's names apart and its dynamic extents defined.
#include "declarations.h"

#include <algorithm>
#include <array>
#include <utility>

#include <absl/strings/str_cat.h>
#include <axle/limits.h>

#include "graph_walk.h"
#include "text.h"

namespace axle::detail {
namespace {

constexpr const char* default_function = "forward";

std::string role_of(bool is_state) { return is_state ? "state" : "param"; }

std::optional<TypeError> check_param_name(const std::string& role, const std::string& name) {
  if (auto failure = check_name_length(role, name)) return failure;
  if (!name.empty() && name.find('\0') == std::string::npos && is_utf8(name)) return std::nullopt;
  return TypeError{ErrorKind::InvalidName,
                   "the " + role + " name " + in_quotes(name) +
                       " cannot be stored; use UTF-8 text that is not empty and has no zero byte"};
}

}  // namespace

Declarations::Declarations(Recorder& recorder)
    : recorder_(recorder), functions_(1), function_positions_{{default_function, 0}}, scopes_(1) {
  recorder_.graph().functions.push_back({default_function, {}, {}});
}

bool Declarations::accepts(const Call& call, Builder builder) {
  if (builder.trace_ == recorder_.number()) return true;
  recorder_.fail(
      call, {ErrorKind::InvalidValue, "the Builder belongs to another model; use the one that this model was given"});
  return false;
}

Builder Declarations::function(const Call& call, Builder builder, std::string_view name) {
  recorder_.passes(call, check_identifier("function", name));
  const auto [entry, is_new] = function_positions_.emplace(name, functions_.size());
  if (is_new) {
    functions_.emplace_back();
    recorder_.graph().functions.push_back({entry->first, {}, {}});
  }
  Function& function = functions_[entry->second];
  if (std::exchange(function.is_named, true)) {
    recorder_.fail(call, {ErrorKind::DuplicateName, "there already is a function '" + entry->first +
                                                        "'; keep its Builder, or choose another name"});
  }
  function.source = call.at;
  builder.function_ = entry->second;
  return builder;
}

Builder Declarations::scope(const Call& call, Builder builder, std::string_view name) {
  if (name.empty()) return builder;
  const Scope& outer = scopes_[builder.scope_];
  if (outer.depth == limits::nesting) {
    recorder_.fail(
        call, {ErrorKind::LimitExceeded, absl::StrCat("the nesting of scopes is past the limit of ", limits::nesting,
                                                      "; open each from the same Builder")});
    return builder;
  }
  const std::string path = outer.prefix + std::string(name);
  if (!recorder_.passes(call, check_name_length("scope", path))) return builder;
  scopes_.push_back({path + ".", outer.depth + 1});
  builder.scope_ = scopes_.size() - 1;
  return builder;
}

void Declarations::add_argument(const Call& call, Builder builder, std::string_view name) {
  Function& function = functions_[builder.function_];
  if (!function.source) function.source = call.at;
  recorder_.passes(call, check_identifier(call.op, name));
  if (function.arguments.emplace(name).second) return;
  recorder_.fail(call,
                 {ErrorKind::DuplicateName,
                  absl::StrCat("function '", recorder_.graph().functions[builder.function_].name,
                               "' already has an input or output '", std::string(name), "'; choose another name")});
}

void Declarations::add_dynamic(const Call& call, Function& function, const Dim& dim) {
  for (const std::string_view name : {std::string_view(dim.name), dim.extent.origin()}) {
    const Dim& first = function.dynamic.emplace(name, dim).first->second;
    if (first.extent == dim.extent) continue;
    recorder_.fail(
        call, {ErrorKind::ShapeMismatch, absl::StrCat("the inputs disagree on the dynamic axis '", std::string(name),
                                                      "'; given ", to_string(first), " and ", to_string(dim),
                                                      "; use the same Dim for both, or another name for one")});
  }
}

Value Declarations::input(const Call& call, Builder builder, std::string_view name, const TensorType& type) {
  add_argument(call, builder, name);
  const Value x = recorder_.add(call, graph::Input{std::string(name)}, {}, infer_leaf(type), builder.function_);
  for (const Dim& dim : type.dims) {
    if (!dim.extent.is_static()) add_dynamic(call, functions_[builder.function_], dim);
  }
  recorder_.graph().functions[builder.function_].inputs.push_back(Recorder::node_of(x));
  return x;
}

void Declarations::output(const Call& call, Builder builder, std::string_view name, Value x) {
  add_argument(call, builder, name);
  if (!recorder_.accepts(call, {&x, 1}, builder.function_) || !recorder_.is_outside_loops(call, x)) return;
  recorder_.graph().functions[builder.function_].outputs.push_back(
      {std::string(name), Recorder::node_of(x), source_of(call.at)});
}

Value Declarations::param(const Call& call, Builder builder, std::string_view name, const TensorType& type,
                          bool is_state, const AxleInitial& initial) {
  const std::string path = full_name(builder, name);
  recorder_.passes(call, check_param_name(role_of(is_state), path));
  if (const auto earlier = params_.find(path); earlier != params_.end()) {
    graph::Node& node = recorder_.graph().nodes[Recorder::node_of(earlier->second)];
    auto& [earlier_name, was_state, known] = std::get<graph::Param>(node.op);
    if (node.type == type && was_state == is_state) {
      if (known.kind == AXLE_INITIAL_NONE) known = initial;
      const bool agrees = known.kind == initial.kind && known.first == initial.first && known.second == initial.second;
      if (agrees || initial.kind == AXLE_INITIAL_NONE) return earlier->second;
      recorder_.fail(call, {ErrorKind::DuplicateName, role_of(is_state) + " " + in_quotes(path) +
                                                          " is declared with two initialisers; give it one"});
    }
    recorder_.fail(call,
                   {ErrorKind::DuplicateName,
                    absl::StrCat(role_of(was_state), " ", in_quotes(path), " is declared as ", node.type.to_string(),
                                 " and as ", was_state == is_state ? "" : role_of(is_state) + " ", type.to_string(),
                                 "; declare it alike, or use another name or scope")});
  }
  const Value x = recorder_.add(call, graph::Param{path, is_state, initial}, {}, infer_leaf(type));
  if (!recorder_.accepts(call, {&x, 1})) return x;
  params_.emplace(path, x);
  recorder_.graph().params.push_back(Recorder::node_of(x));
  for (const Dim& dim : type.dims) {
    if (!dim.extent.is_static() && std::ranges::count(state_extents_, dim.extent) == 0)
      state_extents_.push_back(dim.extent);
  }
  return x;
}

void Declarations::update(const Call& call, Builder builder, Value x, Value value) {
  Function& function = functions_[builder.function_];
  if (!function.source) function.source = call.at;
  if (!recorder_.accepts(call, std::array{x, value}, builder.function_) || !recorder_.is_outside_loops(call, value))
    return;
  graph::Graph& graph = recorder_.graph();
  const graph::NodeId target = Recorder::node_of(recorder_.without_orders(x));
  const auto* param = std::get_if<graph::Param>(&graph.nodes[target].op);
  if (param == nullptr) {
    recorder_.fail(call, {ErrorKind::InvalidValue, x.type().to_string() + " is neither a param nor state; "
                                                                          "pass what param or state returned"});
  } else if (!function.updated.insert(target).second) {
    recorder_.fail(call, {ErrorKind::InvalidValue,
                          absl::StrCat("function '", graph.functions[builder.function_].name, "' already updates ",
                                       in_quotes(param->name), "; update it once, with its final value")});
  } else if (recorder_.passes(call, infer_update(x.type(), value.type()))) {
    graph.functions[builder.function_].updates.push_back(
        {target, Recorder::node_of(value), source_of(recorder_.outermost(call).at)});
  }
}

std::vector<NamedValue> Declarations::params() const {
  const graph::Graph& graph = recorder_.graph();
  std::vector<NamedValue> params;
  params.reserve(graph.params.size());
  for (const graph::NodeId id : graph.params) {
    const auto& param = std::get<graph::Param>(graph.nodes[id].op);
    if (!param.is_state) params.push_back({param.name, recorder_.value_of(id)});
  }
  return params;
}

std::array<Value, 2> Declarations::next_random_stream(const Call& call, Builder builder) {
  const OnBehalfOf user(call);
  const TensorType scalar = {DType::i64, {}};
  builder = unscoped(builder);
  Value seed = param(call, builder, "random.seed", scalar, /*is_state=*/true, {AXLE_INITIAL_SEED, 0, 0});
  const Value calls = param(call, builder, "random.calls", scalar, /*is_state=*/true, {});
  const std::int64_t number = functions_[builder.function_].random_ops++;
  if (number == 0) update(call, builder, calls, calls + 1);
  const Value stream =
      calls * limits::graph_nodes + recorder_.add(call, graph::Full{number}, {}, scalar, builder.function_);
  // Each step of a scan has a seed of its own.
  for (const Value position : recorder_.open_loops())
    seed = record::map(call, ScalarOp::philox, {seed, record::cast(call, position, DType::i64), stream});
  return {seed, stream};
}

std::size_t Declarations::choose_optimiser(Builder builder, const std::vector<graph::NodeId>& params) {
  std::set<std::size_t>& taken = functions_[builder.function_].optimisers;
  const auto shared = std::ranges::find_if(params, [&](graph::NodeId param) {
    return optimiser_of_.contains(param) && !taken.contains(optimiser_of_.at(param));
  });
  const std::size_t number = shared == params.end() ? optimiser_count_++ : optimiser_of_.at(*shared);
  for (const graph::NodeId param : params) optimiser_of_.try_emplace(param, number);
  taken.insert(number);
  return number;
}

// An input may be declared after the first use of its extent, so this waits for the end.
void Declarations::check_extents(const graph::Function& function, const Function& declared) {
  for (const graph::NodeId id : used_nodes(recorder_.graph(), function)) {
    const graph::Node& node = recorder_.graph().nodes[id];
    const auto check = [&](const Extent& extent) {
      if (std::ranges::count(state_extents_, extent) > 0) return;
      const auto found = declared.dynamic.find(std::string(extent.origin()));
      if (found != declared.dynamic.end() && found->second.extent == extent) return;
      recorder_.fail("function " + function.name, node.source,
                     {ErrorKind::InvalidExtent, "no input of the function has the extent " + extent.to_string() +
                                                    "; take it from an input with x.dim(axis), or make it static"});
    };
    for (const Dim& dim : node.type.dims) std::ranges::for_each(dim.extent.variables(), check);
    if (const auto* op = std::get_if<graph::ExtentOf>(&node.op)) std::ranges::for_each(op->extent.variables(), check);
  }
}

void Declarations::finish(const Call& call) {
  if (!recorder_.status().ok()) return;
  std::vector<graph::Function>& functions = recorder_.graph().functions;
  if (!functions_[0].source && functions.size() > 1) {
    functions.erase(functions.begin());
    functions_.erase(functions_.begin());
  }
  for (std::size_t i = 0; i < functions.size(); ++i) {
    if (functions[i].outputs.empty() && functions[i].updates.empty()) {
      recorder_.fail({call.op, functions_[i].source.value_or(call.at)},
                     {ErrorKind::MissingOutput,
                      "function '" + functions[i].name + "' has no output; call output or update on its Builder"});
    }
    check_extents(functions[i], functions_[i]);
  }
}

}  // namespace axle::detail
