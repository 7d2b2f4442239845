// Traces a model and dumps its stages, failing the test on any error.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>

#include <axle/axle.h>
#include <axle/tracing.h>

#include "lower/compiler.h"

namespace axle::lower {

template <class T>
T checked(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

inline Module traced(const std::function<void(Builder)>& body) {
  return checked(Module::from_graph(checked(trace("model", body))));
}

inline std::string dump(const Module& module, Stage stage, AxleTarget target = AXLE_CPU) {
  Options options;
  options.target = target;
  options.verify_each = true;
  return checked(module.dump(stage, options));
}

inline int count(const std::string& text, const std::string& word) {
  int found = 0;
  for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++found;
  return found;
}

}  // namespace axle::lower
