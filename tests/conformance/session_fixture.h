// Tests that call one model many times.
#pragma once

#include <unistd.h>

#include <filesystem>

#include "tests/conformance/fixture.h"

namespace axle::conformance {

using Reals = std::vector<Real>;

class InSession : public OnTarget {
 protected:
  void load(const std::function<void(Builder)>& body, const Weights& weights = {}) {
    const auto module = trace_module(body);
    AXLE_ASSERT_OK(module);
    executable_ = Executable::build(*module, GetParam(), weights);
    AXLE_ASSERT_OK(executable_);
  }

  // The elements of all outputs, end to end.
  Reals call(const std::vector<Array>& inputs = {}, std::int64_t function = 0) {
    const auto outputs = executable_->call(inputs, function);
    EXPECT_TRUE(outputs.ok()) << outputs.status();
    Reals elements;
    for (const Array& output : outputs.value_or(std::vector<Array>())) {
      for (int i = 0; i < output.size(); ++i) elements.push_back(output[i]);
    }
    return elements;
  }

  std::string error_of(const std::vector<Array>& inputs) {
    return std::string(executable_->call(inputs).status().message());
  }

  // Goes on in the sessions that `make` gives for the present ones.
  void replace_sessions(const std::function<runtime::Result<runtime::Session>(runtime::Session&)>& make) {
    for (runtime::Session& session : executable_->sessions()) {
      auto next = make(session);
      ASSERT_TRUE(next.ok()) << next.status().message();
      session = *std::move(next);
    }
  }

  void save_and_load() {
    const std::string path = std::filesystem::temp_directory_path() / ("axle-state-" + std::to_string(getpid()));
    replace_sessions([&](runtime::Session& session) -> runtime::Result<runtime::Session> {
      EXPECT_TRUE(session.save(path).ok());
      const auto model = runtime::Model::load(executable_->program(), path);
      if (!model.ok()) return model.status();
      return runtime::Session::create(*model);
    });
    std::filesystem::remove(path);
  }

  void reset() {
    for (runtime::Session& session : executable_->sessions()) EXPECT_TRUE(session.reset().ok());
  }

  absl::StatusOr<Executable> executable_;
};

}  // namespace axle::conformance
