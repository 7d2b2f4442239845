// Prints a graph for people to read.
#include <array>
#include <charconv>
#include <string>
#include <variant>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <axle/tracing.h>

#include "graph_walk.h"
#include "text.h"

namespace axle {
namespace {

// The shortest text that reads back as the same number.
std::string shortest(auto number) {
  std::array<char, 32> text = {};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

// An op as a call: its name, and what follows its operands.
struct Spelling {
  std::string name;
  std::vector<std::string> attributes = {};
};

struct Spell {
  Spelling operator()(const graph::Input& op) const { return {"input", {op.name}}; }
  Spelling operator()(const graph::Param& op) const {
    return {op.is_state ? "state" : "param", {detail::in_quotes(op.name)}};
  }
  Spelling operator()(const graph::Full& op) const {
    if (const auto* integer = std::get_if<i64>(&op.value)) return {"full", {shortest(*integer)}};
    const double real = std::get<double>(op.value);
    return {"full", {dtype == DType::f64 ? shortest(real) : shortest(static_cast<float>(real))}};
  }
  Spelling operator()(const graph::Constant& /*op*/) const { return {"constant"}; }
  Spelling operator()(const graph::Iota& /*op*/) const { return {"iota"}; }
  Spelling operator()(const graph::ExtentOf& op) const { return {"extent", {op.extent.to_string()}}; }
  Spelling operator()(const graph::Map& op) const { return {std::string(name_of(op.op))}; }
  Spelling operator()(const graph::Reduce& op) const { return {std::string(name_of(op.reduction)), op.axes}; }
  Spelling operator()(const graph::Dot& op) const { return {"dot", op.axes}; }
  Spelling operator()(const graph::Gather& op) const { return {"gather", {op.axis}}; }
  Spelling operator()(const graph::Scatter& op) const { return {op.adds ? "scatter_add" : "scatter", {op.axis}}; }
  Spelling operator()(const graph::Cumsum& op) const { return {"cumsum", {op.axis}}; }
  Spelling operator()(const graph::TopK& op) const { return {"top_k", {op.axis}}; }
  Spelling operator()(const graph::Write& op) const { return {"write", {op.axis}}; }
  Spelling operator()(const graph::Concat& op) const { return {"concat", {op.axis}}; }
  Spelling operator()(const graph::Slice& op) const { return {"slice", {op.axis}}; }
  Spelling operator()(const graph::Split& op) const { return {"split", {op.axis, absl::StrJoin(op.parts, ", ")}}; }
  Spelling operator()(const graph::Merge& op) const { return {"merge", {op.axis, absl::StrJoin(op.parts, ", ")}}; }
  Spelling operator()(const graph::Window& op) const {
    const auto& [stride, dilation, before, after] = op.slide;
    return {"window",
            {op.axis, op.tap, absl::StrCat("stride = ", stride), absl::StrCat("padding = ", before),
             absl::StrCat("padding_after = ", after), absl::StrCat("dilation = ", dilation),
             "fill = " + (*this)(op.fill).attributes[0]}};
  }
  Spelling operator()(const graph::Rename& /*op*/) const { return {"rename"}; }
  Spelling operator()(const graph::Order& /*op*/) const { return {"order"}; }
  Spelling operator()(const graph::Broadcast& /*op*/) const { return {"broadcast"}; }
  Spelling operator()(const graph::Grad& /*op*/) const { return {"grad"}; }
  Spelling operator()(const graph::Position& op) const {
    return {op.reverse ? "position_in_reverse" : "position", {to_string(op.along)}};
  }
  Spelling operator()(const graph::Carry& /*op*/) const { return {"carry"}; }
  Spelling operator()(const graph::Scan& op) const { return {"scan", {absl::StrCat("carries = ", op.carries)}}; }
  Spelling operator()(const graph::ScanResult& op) const { return {"result", {absl::StrCat(op.number)}}; }
  Spelling operator()(const graph::Composite& op) const { return {op.name}; }

  DType dtype;
};

class Printer {
 public:
  explicit Printer(const graph::Graph& graph) : graph_(graph) {
    int count = 0;
    for (const graph::Node& node : graph.nodes) numbers_.push_back(node.composite == graph::no_node ? count++ : -1);
  }

  std::string print() && {
    text_ = "model " + graph_.name + "\n";
    for (const graph::NodeId id : graph_.params) print_node(id);
    for (const graph::Function& function : graph_.functions) {
      absl::StrAppend(&text_, "\nfunction ", function.name, "\n");
      for (const graph::NodeId id : detail::used_nodes(graph_, function)) {
        if (!std::holds_alternative<graph::Param>(graph_.nodes[id].op)) print_node(id);
      }
      for (const graph::Output& output : function.outputs) {
        print_line(absl::StrCat("output ", output.name, " = ", label(output.value)), output.value, output.source);
      }
      for (const graph::Update& update : function.updates) {
        print_line(absl::StrCat("update ", label(update.target), " = ", label(update.value)), update.value,
                   update.source);
      }
    }
    return std::move(text_);
  }

 private:
  std::string label(graph::NodeId id) const { return absl::StrCat("%", numbers_[id]); }

  void print_node(graph::NodeId id) {
    const graph::Node& node = graph_.nodes[id];
    const auto [name, attributes] = std::visit(Spell{node.type.dtype}, node.op);
    std::vector<std::string> arguments;
    arguments.reserve(node.operands.size() + attributes.size());
    for (const graph::NodeId operand : node.operands) arguments.push_back(label(operand));
    arguments.insert(arguments.end(), attributes.begin(), attributes.end());
    print_line(absl::StrCat(label(id), " = ", name, "(", absl::StrJoin(arguments, ", "), ")"), id, node.source);
  }

  void print_line(const std::string& statement, graph::NodeId typed_like, const graph::Source& source) {
    absl::StrAppend(&text_, "  ", statement, " : ", graph_.nodes[typed_like].type.to_string(), "  // ", source.file,
                    ":", source.line, "\n");
  }

  const graph::Graph& graph_;
  // The bodies of composites are not shown, and take no numbers.
  std::vector<int> numbers_;
  std::string text_;
};

}  // namespace

std::string to_text(const graph::Graph& graph) { return Printer(graph).print(); }

}  // namespace axle
