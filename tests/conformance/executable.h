// Compiles a model for a target and calls it in the ways that must not change its results.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <axle/runtime/session.h>

#include "lower/compiler.h"
#include "tests/conformance/array.h"

namespace axle {
class Builder;
}

namespace axle::conformance {

class ForeignSession;

struct Target {
  std::string name;
  AxleTarget target;
  // Empty for the best one that this machine runs.
  std::vector<std::string> cpu_variants;
  DType precision = DType::f32;
  std::string gpu_variant = {};

  friend std::ostream& operator<<(std::ostream& out, const Target& target) { return out << target.name; }
};

// The reference comes first. With a runner for it, aarch64 comes last: its executables can be called, but have no
// sessions in this process.
const std::vector<Target>& targets();

// Those of a GPU, each with the kernels for sm_80 and with those for sm_90a.
std::vector<Target> gpu_targets();

// Why this machine cannot run a target, or nothing.
std::string why_unavailable(const Target& target);

using Weights = std::map<std::string, Array>;

absl::StatusOr<lower::Module> trace_module(const std::function<void(Builder)>& body);

class Executable {
 public:
  // On the emulated target, the module must also assemble for real GPUs if the toolkit is installed.
  static absl::StatusOr<Executable> build(const lower::Module& module, const Target& target,
                                          const Weights& weights = {});
  static absl::StatusOr<Executable> open(std::shared_ptr<const AxleProgram> program, const Weights& weights,
                                         const AxleRanks* ranks = nullptr);

  // Calls twice, with dirty outputs between guard bytes: first on aligned host data with one thread, then on misaligned
  // device memory with three threads or the reverse order of emulation. Both must give the same bits or the same error.
  absl::StatusOr<std::vector<Array>> call(const std::vector<Array>& inputs, i64 function = 0);
  // Only the first of those.
  absl::StatusOr<std::vector<Array>> call_plainly(const std::vector<Array>& inputs) {
    return call_once(inputs, 0, false);
  }

  runtime::Session& session() { return sessions_.back(); }
  std::vector<runtime::Session>& sessions() { return sessions_; }
  const AxleProgram& program() const { return *program_; }

 private:
  absl::StatusOr<std::vector<Array>> call_once(const std::vector<Array>& inputs, i64 function, bool on_device);

  std::shared_ptr<const AxleProgram> program_;
  std::vector<runtime::Session> sessions_;
  std::shared_ptr<ForeignSession> foreign_;
};

}  // namespace axle::conformance
