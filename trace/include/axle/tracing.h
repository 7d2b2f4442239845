// Runs a trace program and gives its graph. Tools and tests include this; a model needs only <axle/axle.h>.
#pragma once

#include <functional>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <axle/graph.h>

namespace axle {

class Builder;

// What Builder::option and Builder::has_weight read.
struct Settings {
  // Keys and values from --set. They override the config, a later one overrides an earlier one, and each must be read.
  std::vector<std::pair<std::string, std::string>> set = {};
  // The text of a JSON object.
  std::optional<std::string> config = {};
  // The names of the tensors in --weights.
  std::optional<std::vector<std::string>> weights = {};
};

// The graph that `body` records, or its first mistake as `FILE:LINE: Kind in op: problem; fix`. An exception from
// `body` is such a mistake. `at` stands for the model as a whole in errors. The graph's file names point into the
// code of `body`, which must stay loaded.
absl::StatusOr<graph::Graph> trace(std::string_view name, const std::function<void(Builder)>& body,
                                   const Settings& settings = {},
                                   std::source_location at = std::source_location::current());

// What AXLE_MODEL defines.
struct RegisteredModel {
  std::string name;
  void (*body)(Builder);
  std::source_location source;
};

// The models of all the code that was loaded since the last call, in the order of their definitions.
std::vector<RegisteredModel> take_registered_models();

// The graph for people to read: params, then each function with its ops, composites by name, and source lines.
std::string to_text(const graph::Graph& graph);

}  // namespace axle
