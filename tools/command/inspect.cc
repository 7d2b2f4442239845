// axle check and axle dump.
#include <iostream>
#include <set>

#include <axle/runtime/tensor_file.h>
#include <axle/tracing.h>

#include "tools/command/commands.h"
#include "tools/command/failure.h"
#include "tools/command/model.h"
#include "tools/command/signature.h"

namespace axle::command {

void check(const Flags& flags) {
  const lower::Module module = read_module(flags);
  const AxleProgram& program = module.signature();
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
  if (!flags.stage) {
    std::cout << to_text(trace_model(flags));
    return;
  }
  lower::Options options = compiler_options(flags);
  if (flags.stage == lower::Stage::ptx && !flags.target) options.target = AXLE_CUDA;
  std::cout << value_of(read_module(flags).dump(*flags.stage, options));
}

}  // namespace axle::command
