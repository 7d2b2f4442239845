// Runs trace programs, and keeps the list of those that AXLE_MODEL defines.
#include <axle/tracing.h>

#include <exception>
#include <mutex>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <axle/builder.h>

#include "declarations.h"
#include "options.h"
#include "recorder.h"

namespace axle {
namespace {

struct Trace {
  detail::Options options;
  detail::Recorder recorder = {};
  detail::Declarations declarations{recorder};
};

// Handles hold only a trace's number and find it here, so one that outlives its trace points at nothing.
thread_local Trace* innermost = nullptr;

Trace& current_trace() {
  thread_local Trace outside;
  return innermost != nullptr ? *innermost : outside;
}

struct Registry {
  std::mutex mutex;
  std::vector<RegisteredModel> models;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

}  // namespace

detail::Recorder& detail::current_recorder() { return current_trace().recorder; }
detail::Declarations& detail::current_declarations() { return current_trace().declarations; }
detail::Options& detail::current_options() { return current_trace().options; }

absl::StatusOr<graph::Graph> trace(std::string_view name, const std::function<void(Builder)>& body,
                                   const Settings& settings, std::source_location at) {
  absl::StatusOr<detail::Options> options = detail::Options::parse(settings);
  if (!options.ok()) return options.status();
  Trace state = {*std::move(options)};
  const absl::Cleanup leave = [outer = std::exchange(innermost, &state)] { innermost = outer; };

  detail::Recorder& recorder = state.recorder;
  const std::string model = "model " + std::string(name);
  const detail::Call call = {model, at};
  recorder.graph().name = name;
  recorder.passes({"AXLE_MODEL", at}, check_identifier("model", name));
  try {
    body(state.declarations.root());
  } catch (const std::exception& error) {
    recorder.fail(call, {ErrorKind::UncaughtException, error.what()});
  } catch (...) {
    recorder.fail(call, {ErrorKind::UncaughtException, "it threw something that is no std::exception"});
  }
  recorder.passes(call, state.options.check_all_read());
  state.declarations.finish(call);
  if (!recorder.status().ok()) return recorder.status();
  return std::move(recorder.graph());
}

detail::Registration::Registration(const char* name, void (*body)(Builder), Source at) {
  const std::scoped_lock lock(registry().mutex);
  registry().models.push_back({name, body, at});
}

std::vector<RegisteredModel> take_registered_models() {
  const std::scoped_lock lock(registry().mutex);
  return std::exchange(registry().models, {});
}

}  // namespace axle
