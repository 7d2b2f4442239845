// Records grad. The compiler expands it.
#include "gradient.h"

#include <array>

#include <axle/rules.h>

#include "recorder.h"

namespace axle::detail {

std::vector<bool> nodes_with_gradient(Value loss) {
  const graph::Graph& graph = current_recorder().graph();
  std::vector<bool> is_reached(graph.nodes.size());
  const auto reach = [&](graph::NodeId id) { is_reached[id] = is_float(graph.nodes[id].type.dtype); };
  reach(Recorder::node_of(loss));
  for (graph::NodeId id = Recorder::node_of(loss); id >= 0; --id) {
    const graph::Node& node = graph.nodes[id];
    const auto* map = std::get_if<graph::Map>(&node.op);
    if (!is_reached[id] || (map != nullptr && map->op == ScalarOp::stop_gradient)) continue;
    if (const auto* composite = std::get_if<graph::Composite>(&node.op)) {
      reach(composite->result);
    } else {
      for (const graph::NodeId operand : node.operands) reach(operand);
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
