// What tracing records and the compiler reads: one arena of nodes for all the functions of a model.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include <axle/primitives.h>
#include <axle/tensor_type.h>

namespace axle::graph {

// A position in Graph::nodes. A node's operands come before it.
using NodeId = std::int32_t;
inline constexpr NodeId no_node = -1;

struct Source {
  const char* file = "";
  std::uint32_t line = 0;
  std::uint32_t column = 0;
};

struct Input {
  std::string name;
};
struct Param {
  std::string name;
};
// One number everywhere: a double already rounded to the node's float type, or an integer (0 or 1 for bool).
struct Full {
  std::variant<double, std::int64_t> value;
};
// Row-major elements in the node's type, one byte for a bool. All extents are static.
struct Constant {
  std::string bytes;
};
struct Iota {};
struct ExtentOf {
  Extent extent;
};
// Every operand has the result's axes, in any order.
struct Map {
  ScalarOp op;
};
struct Reduce {
  Reduction reduction;
  std::vector<std::string> axes;
};
// Sums the products of two operands of one type, which is the node's or a narrower one.
struct Dot {
  std::vector<std::string> axes;
};
// Operands: the table and the ids.
struct Gather {
  std::string axis;
};
// Operands: a tensor, and where along the axis to start. The node's type has the length.
struct Slice {
  std::string axis;
};
// In both, the axis runs through its parts in row-major order.
struct Split {
  std::string axis;
  std::vector<std::string> parts;
};
struct Merge {
  std::string axis;
  std::vector<std::string> parts;
};
// In these views the node's type says which name changes, what the order is, or which axes are appended.
struct Rename {};
struct Order {};
struct Broadcast {};
// A named formula. Its body is the nodes whose `composite` is this node, and it stands for `result`, one of them or an
// earlier node. Its operands are the caller's arguments, which the body uses directly. Nothing outside uses the body.
struct Composite {
  std::string name;
  NodeId result = no_node;
};

using Op = std::variant<Input, Param, Full, Constant, Iota, ExtentOf, Map, Reduce, Dot, Gather, Slice, Split, Merge,
                        Rename, Order, Broadcast, Composite>;

struct Node {
  Op op;
  std::vector<NodeId> operands;
  TensorType type;
  Source source;
  // The innermost composite whose body holds this node; it comes after its body.
  NodeId composite = no_node;
};

struct Output {
  std::string name;
  // Its type has the order in which the caller receives it.
  NodeId value = no_node;
  Source source;
};

// A function computes what its outputs depend on. Each dynamic extent in that is a product of the extents of its
// inputs' axes and a number; in an input or output it is just one of those extents.
struct Function {
  std::string name;
  std::vector<NodeId> inputs;
  std::vector<Output> outputs;
};

struct Graph {
  std::string name;
  std::vector<Node> nodes;
  std::vector<NodeId> params;
  std::vector<Function> functions;
};

}  // namespace axle::graph
