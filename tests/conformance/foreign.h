// A session of an AArch64 object, in a program that runs under an emulator.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "tests/conformance/executable.h"

namespace axle::conformance {

class ForeignSession {
 public:
  // The shell command that starts aarch64/runner.cc, from AXLE_AARCH64_RUNNER, or null.
  static const char* runner_command();

  static absl::StatusOr<std::shared_ptr<ForeignSession>> open(const lower::Module& module,
                                                              const lower::Options& options, const Weights& weights);
  ForeignSession();
  ~ForeignSession();
  ForeignSession(const ForeignSession&) = delete;
  ForeignSession& operator=(const ForeignSession&) = delete;

  absl::StatusOr<std::vector<Array>> call(const std::vector<Array>& inputs, i64 function) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace axle::conformance
