// Traces the model of spellings.cc, which compares each result's C++ type with the type in the graph.
#include <string>
#include <variant>
#include <vector>

#include <axle/axle.h>
#include <axle/infer.h>
#include <axle/tracing.h>
#include <gmock/gmock.h>

namespace axle {
namespace {

// What graph.h promises the compiler.
void expect_well_formed(const graph::Graph& graph, graph::NodeId id) {
  const graph::Node& node = graph.nodes[id];
  SCOPED_TRACE("line " + std::to_string(node.source.line));
  EXPECT_THAT(node.source.file, testing::EndsWith("spellings.cc"));
  EXPECT_TRUE(node.composite == graph::no_node || node.composite > id);
  std::vector<TensorType> types;
  for (const graph::NodeId operand : node.operands) {
    ASSERT_LT(operand, id);
    const graph::NodeId body = graph.nodes[operand].composite;
    EXPECT_TRUE(body == graph::no_node || body > id);
    types.push_back(graph.nodes[operand].type);
  }
  if (const auto* composite = std::get_if<graph::Composite>(&node.op)) {
    EXPECT_EQ(graph.nodes[composite->result].type, node.type);
  }
  if (const auto* map = std::get_if<graph::Map>(&node.op); map != nullptr && map->op != ScalarOp::cast) {
    for (const TensorType& type : types) EXPECT_EQ(type.dims.size(), node.type.dims.size());
    EXPECT_EQ(std::get<TensorType>(infer_map(map->op, types)), node.type);
  }
}

TEST(Spellings, TraceToAWellFormedGraph) {
  static const std::vector<RegisteredModel> models = take_registered_models();
  ASSERT_EQ(models.size(), 1);
  EXPECT_TRUE(take_registered_models().empty());
  EXPECT_THAT(models[0].source.file_name(), testing::EndsWith("spellings.cc"));
  const auto graph = trace(models[0].name, models[0].body);
  ASSERT_TRUE(graph.ok()) << graph.status();
  EXPECT_EQ(graph->name, "spellings");
  for (graph::NodeId id = 0; id < std::ssize(graph->nodes); ++id) expect_well_formed(*graph, id);
}

}  // namespace
}  // namespace axle
