// What tracing records and the compiler reads: one arena of nodes for all the functions of a model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include <axle/abi.h>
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
// A param or state, as it is at the start of the call.
struct Param {
  std::string name;
  bool is_state = false;
  AxleInitial initial = {};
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
  // A product whose left factor is 0 is 0, even if the right one is infinite or NaN.
  bool skips_zeros = false;
};
// Operands: the table and the ids.
struct Gather {
  std::string axis;
};
// Operands: the base, the updates and the ids. Updates apply in the row-major order of `over`, the ids' new axes.
struct Scatter {
  bool adds = false;
  std::string axis;
  std::vector<std::string> over;
};
struct Cumsum {
  std::string axis;
};
// The positions along `axis` of the greatest elements, in order along `best`.
struct TopK {
  std::string axis;
  std::string best;
};
// Operands: the tensor, the part, which has all its axes, and the start.
struct Write {
  std::string axis;
};
struct Concat {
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
// Appends the axis `tap`. Padding has the value `fill`.
struct Window {
  std::string axis;
  std::string tap;
  Slide slide;
  Full fill;
};
// In these views the node's type says which name changes, what the order is, or which axes are appended.
struct Rename {};
struct Order {};
struct Broadcast {};
// Operands: a scalar, and the tensor by which it is differentiated.
struct Grad {};
// The position of a scan's step along its axis, as an i32 scalar. It opens the loop.
struct Position {
  Dim along;
  bool reverse = false;
  // The Position of the loop around this one.
  NodeId outer = no_node;
};
// Operands: its value in the first step, and the Position. In the other steps it is what `next` was in the one before.
struct Carry {
  NodeId next = no_node;
};
// Closes a loop, and has no value. Operands: the Position, the carries, what each becomes, and the ys.
struct Scan {
  std::size_t carries = 0;
};
// Operand: a Scan, whose results are its carries after the last step and then its ys of all steps. `of` is that Carry
// or that y.
struct ScanResult {
  std::size_t number = 0;
  NodeId of = no_node;
};
// A named formula. Its body is the nodes whose `composite` is this node, and it stands for `result`, one of them or an
// earlier node. Its operands are the caller's arguments, which the body uses directly. Nothing outside uses the body.
struct Composite {
  std::string name;
  NodeId result = no_node;
};

using Op = std::variant<Input, Param, Full, Constant, Iota, ExtentOf, Map, Reduce, Dot, Gather, Rename, Order,
                        Broadcast, Scatter, Cumsum, TopK, Write, Concat, Slice, Split, Merge, Window, Grad, Position,
                        Carry, Scan, ScanResult, Composite>;

struct Node {
  Op op;
  std::vector<NodeId> operands;
  TensorType type;
  Source source;
  // The innermost composite whose body holds this node; it comes after its body.
  NodeId composite = no_node;
  // The Position of the innermost loop whose steps it may vary with. Nothing after that loop's Scan uses it.
  NodeId loop = no_node;
};

struct Output {
  std::string name;
  // Its type has the order in which the caller receives it.
  NodeId value = no_node;
  Source source;
};

// The Param `target` holds `value` after the call.
struct Update {
  NodeId target = no_node;
  NodeId value = no_node;
  Source source;
};

// A function computes what its outputs and updates depend on. Each dynamic extent in that is made of the extents of its
// inputs and of state.
struct Function {
  std::string name;
  std::vector<NodeId> inputs;
  std::vector<Output> outputs;
  std::vector<Update> updates = {};
};

struct Graph {
  std::string name;
  std::vector<Node> nodes;
  // With the state among them.
  std::vector<NodeId> params;
  std::vector<Function> functions;
};

}  // namespace axle::graph
