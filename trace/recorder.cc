// Appends checked nodes to the arena.
#include "recorder.h"

#include <algorithm>
#include <atomic>
#include <string>
#include <utility>

#include <absl/strings/str_cat.h>
#include <axle/limits.h>

#include "text.h"

namespace axle::detail {

Recorder::Recorder() {
  static std::atomic<std::uint32_t> count = 0;
  number_ = ++count;
}

graph::Source source_of(Source at) { return {at.file_name(), at.line(), at.column()}; }

void Recorder::fail(const Call& call, const TypeError& error) {
  fail(outermost(call).op, source_of(outermost(call).at), error);
}

void Recorder::fail(std::string_view op, const graph::Source& source, const TypeError& error) {
  if (!status_.ok()) return;
  status_ =
      absl::InvalidArgumentError(absl::StrCat(source.file, ":", source.line, ": ", std::string(name_of(error.kind)),
                                              " in ", std::string(op), ": ", error.message));
}

bool Recorder::passes(const Call& call, const std::optional<TypeError>& error) {
  if (error) fail(call, *error);
  return !error;
}

bool Recorder::passes(const Call& call, const Inferred& type) {
  const auto* error = std::get_if<TypeError>(&type);
  if (error != nullptr) fail(call, *error);
  return error == nullptr;
}

bool Recorder::obeys(const Call& call, Value x, const rules::Verdict& verdict) {
  const TensorType type = type_of(x);
  return accepts(call, {&x, 1}) && (!verdict.violation || passes(call, infer_by_name(verdict, {&type, 1})));
}

bool Recorder::accepts(const Call& call, std::span<const Value> values, Owner owner) {
  for (const Value value : values) {
    if (value.trace_ != number_) {
      fail(call,
           {ErrorKind::InvalidValue,
            value.trace_ == 0 ? "an operand is empty; assign to a default-constructed Value or Tensor before "
                                "using it, and call ops only on the thread that traces"
                              : "an operand belongs to another model; declare it again with this model's Builder"});
      return false;
    }
    const graph::NodeId loop = graph_.nodes[value.node_].loop;
    if (loop != graph::no_node && !std::ranges::contains(open_loops_, loop, node_of))
      return is_outside_loops(call, value);
    const Owner own = owners_[value.node_];
    if (own && owner && own != owner) {
      fail(call, {ErrorKind::InvalidValue,
                  absl::StrCat(type_of(value).to_string(), " belongs to function '", graph_.functions[*own].name,
                               "' and cannot be used in function '", graph_.functions[*owner].name,
                               "'; functions share only params, state and constants, so give each its own inputs")});
      return false;
    }
    if (own) owner = own;
  }
  return true;
}

Value Recorder::add(const Call& call, graph::Op op, std::span<const Value> operands, Inferred type, Owner owner) {
  if (!accepts(call, operands, owner) || !passes(call, type)) return {};
  if (std::ssize(graph_.nodes) == limits::graph_nodes) {
    fail(call, {ErrorKind::LimitExceeded, absl::StrCat("the model is past the limit of ", limits::graph_nodes,
                                                       " graph nodes; use an axis in place of a long C++ loop")});
    return {};
  }
  graph::Node node = {std::move(op), {}, std::get<TensorType>(std::move(type)), source_of(outermost(call).at)};
  for (const Value operand : operands) {
    node.operands.push_back(operand.node_);
    if (!owner) owner = owners_[operand.node_];
    // Of two open loops, the inner one is the later.
    node.loop = std::max(node.loop, graph_.nodes[operand.node_].loop);
  }
  if (std::holds_alternative<graph::Scan>(node.op)) {
    node.loop = std::get<graph::Position>(graph_.nodes[node.operands[0]].op).outer;
    close_loop(operands[0]);
  }
  graph_.nodes.push_back(std::move(node));
  owners_.push_back(owner);
  return value_of(static_cast<graph::NodeId>(graph_.nodes.size() - 1));
}

Value Recorder::add_composite(const Call& call, std::span<const Value> operands, Inferred type,
                              absl::FunctionRef<Value()> body) {
  if (!accepts(call, operands) || !passes(call, type)) return {};
  const OnBehalfOf user(call);
  const auto first = static_cast<graph::NodeId>(graph_.nodes.size());
  const Value result = body();
  if (!accepts(call, {&result, 1})) return {};
  const std::string_view name = call.op.substr(call.op.rfind(':') + 1);
  const Value composite = add(call, graph::Composite{std::string(name), result.node_}, operands, std::move(type));
  for (graph::NodeId id = first; id < composite.node_; ++id) {
    if (graph_.nodes[id].composite == graph::no_node) graph_.nodes[id].composite = composite.node_;
  }
  return composite;
}

Value Recorder::open_loop(const Call& call, const Dim& along, bool reverse) {
  if (std::ssize(open_loops_) == limits::nesting) {
    fail(call, {ErrorKind::LimitExceeded, absl::StrCat("the nesting of scans is past the limit of ", limits::nesting,
                                                       "; merge their axes into one")});
    return {};
  }
  const graph::NodeId outer = open_loops_.empty() ? graph::no_node : open_loops_.back().node_;
  const Value position = add(call, graph::Position{along, reverse, outer}, {}, TensorType{DType::i32, {}});
  if (position.trace_ != number_) return {};
  graph_.nodes[position.node_].loop = position.node_;
  return open_loops_.emplace_back(position);
}

void Recorder::close_loop(Value position) {
  if (position.trace_ == number_ && !open_loops_.empty() && open_loops_.back().node_ == position.node_)
    open_loops_.pop_back();
}

bool Recorder::is_outside_loops(const Call& call, Value value) {
  const graph::NodeId loop = graph_.nodes[value.node_].loop;
  if (loop == graph::no_node) return true;
  fail(call, {ErrorKind::InvalidValue,
              absl::StrCat(type_of(value).to_string(), " exists only within a step of the scan at line ",
                           graph_.nodes[loop].source.line, "; have the body give it as a carry or a y")});
  return false;
}

TensorType Recorder::type_of(Value value) const {
  return value.trace_ == number_ ? graph_.nodes[value.node_].type : TensorType{};
}

Value Recorder::without_orders(Value x) const {
  while (std::holds_alternative<graph::Order>(graph_.nodes[x.node_].op)) x.node_ = graph_.nodes[x.node_].operands[0];
  return x;
}

std::string Recorder::describe(Value x) const {
  const graph::Node& node = graph_.nodes[x.node_];
  const auto* param = std::get_if<graph::Param>(&node.op);
  const auto* input = std::get_if<graph::Input>(&node.op);
  if (param == nullptr && input == nullptr) return node.type.to_string();
  return in_quotes(param != nullptr ? param->name : input->name) + ", " + node.type.to_string();
}

void require_number(bool holds, const Call& call, const char* name, double value, const char* fix) {
  if (!holds) current_recorder().fail(call, {ErrorKind::InvalidArgument, absl::StrCat(name, " is ", value, "; ", fix)});
}

Value Recorder::value_of(graph::NodeId node) const {
  Value value;
  value.trace_ = number_;
  value.node_ = node;
  return value;
}

}  // namespace axle::detail
