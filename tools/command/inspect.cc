// axle check and axle dump.
#include <iostream>
#include <set>

#include <axle/runtime/tensor_file.h>
#include <axle/tracing.h>

#include "tools/command/call.h"
#include "tools/command/commands.h"
#include "tools/command/dot.h"
#include "tools/command/failure.h"
#include "tools/command/model.h"
#include "tools/command/page.h"
#include "tools/command/signature.h"

namespace axle::command {
namespace {

using lower::Stage;

lower::outline::Outline read_outline(const Flags& flags, const std::vector<Stage>& stages,
                                     const lower::Options& options) {
  const lower::Module module =
      flags.stage ? read_module(flags) : value_of(lower::Module::from_graph(trace_model(flags)));
  const i64 only = flags.function.empty() ? -1 : choose_function(module.signature(), flags);
  lower::outline::Outline outline = value_of(module.outline(stages, options));
  if (only >= 0) outline.functions = {outline.functions[only]};
  return outline;
}

void dump_dot(const Flags& flags, const lower::Options& options) {
  const Stage stage = flags.stage.value_or(Stage::axle);
  if (stage > Stage::tiles) {
    fail("--format=dot draws the stages trace, axle, fused and tiles; a later one is code, which text and html show");
  }
  const lower::outline::Outline outline = read_outline(flags, {stage}, options);
  std::cout << (stage == Stage::axle ? ops_as_dot(outline, flags.stage.has_value()) : launches_as_dot(outline));
}

// Every page has the machine code. The stages just before it are several times as long, so they come on request.
void dump_html(const Flags& flags, const lower::Options& options) {
  const bool is_cuda = options.target == AXLE_CUDA || options.target == AXLE_CUDA_EMULATED;
  const Stage last = is_cuda ? Stage::ptx : Stage::assembly;
  const Stage wanted = flags.stage.value_or(Stage::axle);
  std::cout << as_page(read_outline(flags, {wanted, last}, options), flags, options);
}

}  // namespace

void check(const Flags& flags) {
  const lower::Module module = read_module(flags);
  const auto signature = value_of(module.signature(compiler_options(flags)));
  const AxleProgram& program = *signature;
  std::cout << "model " << program.name << '\n';
  for (const AxleTensorInfo& weight : named_weights_of(program)) {
    std::cout << "  " << role_of(weight) << ' ' << describe(weight) << '\n';
  }
  for (const AxleFunctionInfo& function : functions_of(program)) std::cout << "  " << describe(function) << '\n';
  if (flags.weights.empty()) return;
  const std::vector<std::string> stored = value_of(runtime::list_safetensors(flags.weights));
  std::set<std::string> unused(stored.begin(), stored.end());
  for (const AxleTensorInfo& weight : named_weights_of(program)) unused.erase(weight.name);
  for (const std::string& name : unused) std::cout << "  unused " << name << '\n';
}

void dump(const Flags& flags) {
  lower::Options options = compiler_options(flags);
  if (flags.stage == Stage::ptx && !flags.target) options.target = AXLE_CUDA;
  if (flags.format == Format::dot) return dump_dot(flags, options);
  if (flags.format == Format::html) return dump_html(flags, options);
  if (!flags.function.empty()) fail("--function applies to --format=dot and --format=html; text shows all functions");
  std::cout << (flags.stage ? value_of(read_module(flags).dump(*flags.stage, options)) : to_text(trace_model(flags)));
}

}  // namespace axle::command
