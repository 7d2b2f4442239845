// Which nodes a function needs.
#pragma once

#include <algorithm>
#include <vector>

#include <axle/graph.h>

namespace axle::detail {

// The function's inputs and all that its outputs and updates depend on, in order, without composites' bodies.
inline std::vector<graph::NodeId> used_nodes(const graph::Graph& graph, const graph::Function& function) {
  std::vector<bool> is_used(graph.nodes.size());
  std::vector<graph::NodeId> used;
  const auto use = [&](graph::NodeId id) {
    if (!is_used[id]) used.push_back(id);
    is_used[id] = true;
  };
  std::ranges::for_each(function.inputs, use);
  for (const graph::Output& output : function.outputs) use(output.value);
  for (const graph::Update& update : function.updates) use(update.value);
  for (std::size_t done = 0; done != used.size();) std::ranges::for_each(graph.nodes[used[done++]].operands, use);
  std::ranges::sort(used);
  return used;
}

}  // namespace axle::detail
