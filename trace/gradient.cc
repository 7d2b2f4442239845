// Records grad. The compiler expands it.
#include "gradient.h"

#include <algorithm>
#include <array>

#include <axle/rules.h>

#include "recorder.h"

namespace axle::detail {

std::vector<bool> nodes_with_gradient(Value loss) {
  const graph::Graph& graph = current_recorder().graph();
  std::vector<bool> is_reached(graph.nodes.size());
  std::vector<graph::NodeId> waiting;
  const auto reach = [&](graph::NodeId id) {
    if (is_reached[id] || !is_float(graph.nodes[id].type.dtype)) return;
    is_reached[id] = true;
    waiting.push_back(id);
  };
  reach(Recorder::node_of(loss));
  while (!waiting.empty()) {
    const graph::Node& node = graph.nodes[waiting.back()];
    waiting.pop_back();
    const auto* map = std::get_if<graph::Map>(&node.op);
    if (const auto* composite = std::get_if<graph::Composite>(&node.op)) {
      reach(composite->result);
    } else if (const auto* result = std::get_if<graph::ScanResult>(&node.op)) {
      reach(result->of);
    } else if (const auto* carry = std::get_if<graph::Carry>(&node.op)) {
      // To a grad within its own loop, a carry is given.
      if (carry->next != graph::no_node) std::ranges::for_each(std::array{node.operands[0], carry->next}, reach);
    } else if (map == nullptr || map->op != ScalarOp::stop_gradient) {
      std::ranges::for_each(node.operands, reach);
    }
  }
  return is_reached;
}

std::vector<Value> record::grads(const Call& call, Value loss, const List<Value>& xs) {
  Recorder& recorder = current_recorder();
  if (!recorder.accepts(call, {&loss, 1}) || !recorder.accepts(call, xs.items))
    return std::vector<Value>(xs.items.size());
  const std::vector<bool> has_gradient = nodes_with_gradient(loss);
  std::vector<Value> gradients;
  for (const Value given : xs.items) {
    const Value x = recorder.without_orders(given);
    const Value gradient = recorder.add(call, graph::Grad{}, std::array{loss, x}, infer_grad(loss.type(), x.type()));
    if (!has_gradient[Recorder::node_of(x)]) {
      recorder.fail(call, {ErrorKind::InvalidValue,
                           "the loss does not depend on " + recorder.describe(x) +
                               ", or only through integers, comparisons or stop_gradient; leave it out"});
    }
    const TensorType type = given.type();
    gradients.push_back(order(call, gradient, signature_of(type).axes));
  }
  return gradients;
}

Value record::grad(const Call& call, Value loss, Value x) { return grads(call, loss, {x}).front(); }

}  // namespace axle::detail
