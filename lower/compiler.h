// The compiler as its callers see it. This header includes nothing of LLVM or MLIR.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <axle/abi.h>
#include <axle/graph.h>

namespace axle::lower {

namespace outline {
struct Outline;
}

enum class Stage { axle, fused, tiles, kernels, llvm, assembly, ptx };

struct Options {
  bool is_gpu() const { return target == AXLE_CUDA || target == AXLE_CUDA_EMULATED; }

  AxleTarget target = AXLE_CPU;
  // f32, bf16, f16 or i8.
  DType precision = DType::f32;
  // The CPU variants to generate, the fastest first. Empty means the best one that this machine runs.
  std::vector<std::string> cpu_variants;
  // The axis that is split across ranks, or empty.
  std::string shard;
  // "sm_90a" adds kernels for that GPU alone, which the emulator then runs. "sm_80" or nothing leaves them out.
  std::string gpu_variant;
  // Verify the IR after every pass, and not only on entry.
  bool verify_each = false;
  // Report the time of each pass on stderr.
  bool time_passes = false;
};

// The CPU variants of every architecture. Those of one object must share theirs.
std::vector<std::string> known_cpu_variants();
// Every CPU variant of this machine's architecture, the fastest first.
std::vector<std::string> all_cpu_variants();
// The fastest of them that this machine runs.
std::string host_cpu_variant();

// Why --target=cuda cannot be compiled on this machine, or OK. The emulated target and PTX dumps need no toolkit.
absl::Status cuda_toolkit_status();

// A verified model in the axle dialect.
class Module {
 public:
  static absl::StatusOr<Module> from_graph(const graph::Graph& graph);
  // Reads what dump(Stage::axle) prints. `file` names the text in errors.
  static absl::StatusOr<Module> parse(std::string_view text, std::string_view file);

  // The name, params and functions, with no code. It lives as long as the module.
  const AxleProgram& signature() const;
  // The same as one rank sees it if the options shard an axis, or why they cannot.
  absl::StatusOr<std::shared_ptr<const AxleProgram>> signature(const Options& options) const;

  // The program after `stage`, for the first CPU variant.
  absl::StatusOr<std::string> dump(Stage stage, const Options& options) const;

  // What the compiler made of the model up to the last of `stages`, for the first CPU variant. Each kernel has its code
  // in tiles, and in those of the stages that come later.
  absl::StatusOr<outline::Outline> outline(const std::vector<Stage>& stages, const Options& options) const;

  // The bytes of a position-independent object file that exports NAME_program and needs only the C library.
  absl::StatusOr<std::string> compile(const Options& options) const;

  // Compiles that same object and links it into this process; on the reference target, wraps the evaluator instead.
  absl::StatusOr<std::shared_ptr<const AxleProgram>> load(const Options& options) const;

  struct State;

 private:
  explicit Module(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace axle::lower
