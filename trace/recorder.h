// The arena of one trace, and its first error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <axle/graph.h>
#include <axle/infer.h>
#include <axle/tensor.h>

namespace axle::detail {

// A step that fails records nothing and gives an empty Value, which fails every step that it enters. Only the first
// error is kept, so a program runs on to its end whatever has happened.
class Recorder {
 public:
  // A position in Graph::functions. Nodes that belong to no function may be used by all.
  using Owner = std::optional<std::size_t>;

  Recorder();

  // No other recorder has it.
  std::uint32_t number() const { return number_; }
  graph::Graph& graph() { return graph_; }
  const absl::Status& status() const { return status_; }

  void fail(const Call& call, const TypeError& error);
  void fail(std::string_view op, const graph::Source& source, const TypeError& error);
  // Reports the error if there is one.
  bool passes(const Call& call, const std::optional<TypeError>& error);
  bool passes(const Call& call, const Inferred& type);
  // Whether x is of this trace, and a rule that was given its signature found nothing wrong.
  bool obeys(const Call& call, Value x, const rules::Verdict& verdict);
  // Whether the values are of this trace, and can all be used in one function: `owner`, if that is given.
  bool accepts(const Call& call, std::span<const Value> values, Owner owner = std::nullopt);

  Value add(const Call& call, graph::Op op, std::span<const Value> operands, Inferred type, Owner owner = std::nullopt);
  // Records what `body` does as one named node. It runs only if the operands and the type are right, and its nodes and
  // errors take the place and the name of the outermost call.
  Value add_composite(const Call& call, std::span<const Value> operands, Inferred type,
                      absl::FunctionRef<Value()> body);

  // Gives the loop's Position. Adding its Scan closes it, and so does close_loop if that was never added.
  Value open_loop(const Call& call, const Dim& along, bool reverse);
  void close_loop(Value position);
  // The Positions of those that are open, the outermost first.
  std::span<const Value> open_loops() const { return open_loops_; }
  // Whether the value, which is of this trace, is one for all steps of any scan. It is an error if not.
  bool is_outside_loops(const Call& call, Value value);

  // A scalar for a value that is not of this trace.
  TensorType type_of(Value value) const;
  static graph::NodeId node_of(Value value) { return value.node_; }
  Value value_of(graph::NodeId node) const;
  // Converting a Tensor to another order of its axes does not make it another tensor.
  Value without_orders(Value x) const;
  // Its type, after its name if it has one.
  std::string describe(Value x) const;
  // The user's call, if this one is made on its behalf.
  Call outermost(const Call& call) const { return outermost_call_.value_or(call); }

 private:
  friend class OnBehalfOf;

  std::uint32_t number_;
  graph::Graph graph_;
  // For each node.
  std::vector<Owner> owners_;
  std::vector<Value> open_loops_;
  std::optional<Call> outermost_call_;
  absl::Status status_;
};

graph::Source source_of(Source at);

// Unless `holds`, the current trace's error is that the number called `name` has this value.
void require_number(bool holds, const Call& call, const char* name, double value, const char* fix);

// That of the innermost trace on this thread. Outside any trace it is one to which no value or builder belongs.
Recorder& current_recorder();

// While it lives, nodes and errors take the place and the name of this call, unless that is inside another.
class OnBehalfOf {
 public:
  explicit OnBehalfOf(const Call& call) : outer_(recorder_.outermost_call_) {
    recorder_.outermost_call_ = recorder_.outermost(call);
  }
  OnBehalfOf(const OnBehalfOf&) = delete;
  ~OnBehalfOf() { recorder_.outermost_call_ = outer_; }

 private:
  Recorder& recorder_ = current_recorder();
  std::optional<Call> outer_;
};

}  // namespace axle::detail
