#include "tools/command/dot.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

namespace axle::command {
namespace {

using namespace lower::outline;

// Graphviz reads both backslashes and HTML's entities in a label, and SVG cannot hold control characters.
std::string label(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) {
    if (line.empty()) continue;
    if (!text.empty()) text += "\\n";
    for (const char letter : line) {
      if (letter == '"' || letter == '\\') text += '\\';
      if (letter == '&') {
        text += "&amp;";
      } else if (absl::ascii_iscntrl(letter)) {
        absl::StrAppendFormat(&text, "\\\\x%02x", letter);
      } else {
        text += letter;
      }
    }
  }
  return "label=\"" + text + "\"";
}

std::string amount(const Extent& extent, std::string_view unit) {
  constexpr std::array prefixes = {"", "k", "M", "G", "T", "P", "E"};
  auto value = static_cast<double>(extent.bound());
  std::size_t prefix = 0;
  for (; value >= 999.5; ++prefix) value /= 1000;
  return absl::StrFormat("%s%.3g %s%s", extent.is_static() ? "" : "up to ", value, prefixes[prefix], std::string(unit));
}

std::string look_of(const std::string& kind) {
  if (kind == "input" || kind == "output") return "fillcolor=\"#d3f0d9\"";
  if (kind == "param" || kind == "state" || kind == "update") return "fillcolor=\"#fdecc8\"";
  return kind == "launch" || kind == "body" ? "fillcolor=\"#dbe7fb\"" : "fillcolor=\"#f3f4f6\"";
}

class Writer {
 public:
  explicit Writer(const Outline& outline) : outline_(outline) {}

  template <class Draw>
  std::string draw_each_function(Draw draw) && {
    text_ = absl::StrCat("digraph \"", outline_.model, "\" {\n",
                         "graph [fontname=Helvetica, fontsize=12, labeljust=l, style=rounded, color=gray60]\n",
                         "node [fontname=Helvetica, fontsize=10, shape=box, style=\"rounded,filled\", color=gray40]\n",
                         "edge [fontname=Helvetica, fontsize=9, color=gray40, arrowsize=0.7]\n");
    for (const Function& function : outline_.functions) {
      prefix_ = function.name;
      enter(none, none, {function.name});
      draw(*this, function);
      leave(none);
      // An edge inside a box would draw both its ends into that box.
      text_ += std::exchange(edges_, "") + "}\n";
      boxes_.clear();
    }
    return std::move(text_) + "}\n";
  }

  void draw_ops(const Function& function, bool opens_bodies) {
    const auto node_of = [&](int op) {
      while (!opens_bodies && function.ops[op].parent != none) op = function.ops[op].parent;
      return op;
    };
    std::set<std::pair<int, int>> edges;
    for (int number = 0; number < std::ssize(function.ops); ++number) {
      const Op& op = function.ops[number];
      for (const int operand : op.operands) {
        const std::pair ends(node_of(operand), node_of(number));
        if (ends.first != ends.second && edges.insert(ends).second)
          edge(name("op", ends.first), name("op", ends.second));
      }
      if (node_of(number) != number) continue;
      const std::string title = op.detail.empty() ? op.name : op.name + " " + op.detail;
      if (op.has_body && opens_bodies) {
        enter(number, op.parent, {title + "  " + source_of(op.place)});
      } else {
        node(name("op", number), op.parent, op.has_body ? "body" : op.name, {title, op.type, source_of(op.place)});
      }
    }
  }

  void draw_launches(const Function& function) {
    // A buffer may be written in parts, or by either branch of a choice, so a read depends on every write since the
    // last one that updated it in place.
    std::map<int, std::vector<int>> writers;
    std::set<int> drawn;
    for (int number = 0; number < std::ssize(function.steps); ++number) {
      const Step& step = function.steps[number];
      if (step.kind != "launch") {
        enter(number, step.parent, {(step.kind == "loop" ? "for " : "if ") + step.formula});
        continue;
      }
      node(name("launch", number), step.parent, step.kind, describe(step));
      for (const int read : step.reads) {
        const Buffer& buffer = function.buffers[read];
        for (const int writer : writers[read])
          edge(name("launch", writer), name("launch", number), {buffer.name + ": " + buffer.type});
        if (!writers[read].empty() || buffer.role == "temporary") continue;
        edge(name("before", read), name("launch", number));
        if (drawn.insert(read).second) later_.emplace_back(name("before", read), &buffer);
      }
      for (const int write : step.writes) {
        if (step.parent == none && std::ranges::count(step.reads, write) > 0) writers[write].clear();
        writers[write].push_back(number);
      }
    }
    for (const auto& [write, launches] : writers) {
      if (launches.empty() || function.buffers[write].role == "temporary") continue;
      later_.emplace_back(name("after", write), &function.buffers[write]);
      for (const int writer : launches) edge(name("launch", writer), name("after", write));
    }
    for (const auto& [id, buffer] : std::exchange(later_, {}))
      node(id, none, buffer->role, {buffer->role + " " + buffer->name, buffer->type});
  }

 private:
  std::string name(std::string_view kind, int number) const {
    return absl::StrCat("\"", prefix_, " ", std::string(kind), number, "\"");
  }

  std::string source_of(const Place& place) const {
    return place.file == none ? "" : absl::StrCat(outline_.files[place.file].name, ":", place.line);
  }

  std::vector<std::string> describe(const Step& launch) const {
    const bool is_tiled = launch.kernel != none;
    std::vector<std::string> lines = {(is_tiled ? outline_.kernels[launch.kernel].name : "nest") + "  " +
                                      source_of(launch.place)};
    for (const Loop& loop : launch.loops) {
      const std::string extent = absl::StrCat(loop.extent.is_static() ? "" : "up to ", loop.extent.bound());
      lines.push_back(absl::StrCat(loop.name, " = ", extent, loop.role == "parallel" ? "" : ", " + loop.role));
    }
    if (is_tiled) lines.push_back(amount(launch.bytes, "B") + ", " + amount(launch.operations, "op"));
    return lines;
  }

  // Closes the boxes inside `parent`.
  void leave(int parent) {
    for (; !boxes_.empty() && boxes_.back() != parent; boxes_.pop_back()) text_ += "}\n";
  }

  void enter(int box, int parent, const std::vector<std::string>& lines) {
    leave(parent);
    absl::StrAppend(&text_, "subgraph \"cluster ", prefix_, " ", box, "\" {\n", label(lines), "\n");
    boxes_.push_back(box);
  }

  void node(const std::string& id, int parent, const std::string& kind, const std::vector<std::string>& lines) {
    leave(parent);
    absl::StrAppend(&text_, id, " [", label(lines), ", ", look_of(kind), "]\n");
  }

  void edge(const std::string& from, const std::string& to, const std::vector<std::string>& lines = {}) {
    absl::StrAppend(&edges_, from, " -> ", to, lines.empty() ? "" : " [" + label(lines) + "]", "\n");
  }

  const Outline& outline_;
  std::string text_;
  std::string edges_;
  std::string prefix_;
  std::vector<int> boxes_;
  // Nodes that belong outside all boxes.
  std::vector<std::pair<std::string, const Buffer*>> later_;
};

}  // namespace

std::string ops_as_dot(const Outline& outline, bool opens_bodies) {
  return Writer(outline).draw_each_function(
      [&](Writer& writer, const Function& function) { writer.draw_ops(function, opens_bodies); });
}

std::string launches_as_dot(const Outline& outline) {
  return Writer(outline).draw_each_function(
      [](Writer& writer, const Function& function) { writer.draw_launches(function); });
}

}  // namespace axle::command
