// From flags and files to the arguments of a call.
#include "tools/command/call.h"

#include <algorithm>
#include <filesystem>
#include <iostream>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "tools/command/failure.h"
#include "tools/command/signature.h"

namespace axle::command {
namespace {

using runtime::HostTensor;
using runtime::HostTensors;

bool has_input(const AxleFunctionInfo& function, const std::string& name) {
  return std::ranges::count(inputs_of(function), name, &AxleTensorInfo::name) > 0;
}

HostTensors read_npy_list(const AxleFunctionInfo& function, const std::string& list) {
  HostTensors tensors;
  for (const absl::string_view entry : absl::StrSplit(list, ',', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(entry, absl::MaxSplits('=', 1));
    const auto& [name, path] = parts;
    if (path.empty()) fail("--inputs: expected name=file.npy, found '", entry, "'");
    if (!has_input(function, name)) fail("--inputs: there is no input '", name, "' in ", describe(function));
    if (tensors.contains(name)) fail("--inputs: '", name, "' is given twice");
    tensors[name] = value_of(runtime::read_npy(path));
  }
  return tensors;
}

// One file may serve several functions, so its other tensors are named but are no error.
HostTensors read_input_file(const AxleFunctionInfo& function, const std::string& path) {
  std::vector<std::string> wanted;
  std::vector<std::string> unknown;
  for (const std::string& name : value_of(runtime::list_safetensors(path))) {
    (has_input(function, name) ? wanted : unknown).push_back(name);
  }
  if (!unknown.empty()) {
    std::cerr << "axle: note: " << function.name << " has no input for these tensors of " << path << ": "
              << absl::StrJoin(unknown, ", ") << '\n';
  }
  return value_of(runtime::read_safetensors(path, wanted));
}

}  // namespace

i64 choose_function(const AxleProgram& program, const Flags& flags) {
  if (flags.function.empty() && program.function_count == 1) return 0;
  const std::string name = flags.function.empty() ? "forward" : flags.function;
  const i64 position = axle_find_function(&program, name.c_str());
  if (position >= 0) return position;
  std::vector<std::string> names;
  for (const AxleFunctionInfo& function : functions_of(program)) names.emplace_back(function.name);
  fail(program.name, " has no function '", name, "'; choose with --function from: ", absl::StrJoin(names, ", "));
}

HostTensors read_inputs(const AxleFunctionInfo& function, const Flags& flags) {
  const std::string& given = flags.inputs;
  if (given.empty()) return {};
  std::error_code ignored;
  const bool is_list = given.find('=') != std::string::npos && !std::filesystem::exists(given, ignored);
  if (!is_list && given.ends_with(".npy")) fail("--inputs: say which input the file is for: name=", given);
  HostTensors inputs = is_list ? read_npy_list(function, given) : read_input_file(function, given);
  for (const AxleTensorInfo& input : inputs_of(function)) {
    if (const auto found = inputs.find(input.name); found != inputs.end()) {
      found->second = value_of(runtime::conform(std::move(found->second), input));
    }
  }
  return inputs;
}

std::vector<HostTensor> order_inputs(const AxleFunctionInfo& info, HostTensors inputs) {
  std::vector<HostTensor> arguments;
  std::vector<AxleTensorInfo> missing;
  for (const AxleTensorInfo& input : inputs_of(info)) {
    if (!inputs.contains(input.name)) missing.push_back(input);
    arguments.push_back(std::move(inputs[input.name]));
  }
  if (!missing.empty()) fail("inputs of ", info.name, " are missing from --inputs: ", describe(missing));
  return arguments;
}

void renew_outputs(const AxleProgram& program, i64 function, const runtime::Session& session,
                   std::vector<HostTensor>& arguments) {
  arguments.resize(program.functions[function].input_count);
  for (HostTensor& output : value_of(runtime::make_outputs(program, function, views_of(arguments), session.get()))) {
    arguments.push_back(std::move(output));
  }
}

std::vector<AxleTensor> views_of(std::span<const HostTensor> tensors) {
  std::vector<AxleTensor> views;
  for (const HostTensor& tensor : tensors) views.push_back(tensor.tensor());
  return views;
}

runtime::Model load_model(const AxleProgram& program, const Flags& flags, const HostTensors& weights,
                          const AxleRanks* ranks) {
  std::vector<AxleNamedTensor> named;
  for (const auto& [name, tensor] : weights) named.push_back({name.c_str(), tensor.tensor()});
  AxleModelOptions options{};
  options.path = flags.weights.empty() ? nullptr : flags.weights.c_str();
  options.weights = named.data();
  options.weight_count = std::ssize(named);
  options.seed = flags.seed;
  if (ranks != nullptr) options.cuda_device = ranks->cuda_device;
  options.threads = flags.threads;
  std::vector<const char*> allowed;
  allowed.reserve(flags.allow_missing.size());
  for (const std::string& name : flags.allow_missing) allowed.push_back(name.c_str());
  if (flags.weights.empty()) allowed.push_back("");
  options.allow_missing = allowed.data();
  options.allow_missing_count = std::ssize(allowed);
  runtime::Result<runtime::Model> model = runtime::Model::load(program, options);
  if (model.status().kind() == AXLE_MISSING_WEIGHT && flags.weights.empty()) {
    fail(model.status().message(), "; give --weights=FILE_OR_FOLDER");
  }
  return value_of(std::move(model));
}

runtime::Session open_session(const runtime::Model& model, const Flags& flags, const AxleRanks* ranks) {
  AxleSessionOptions options{};
  options.ranks = ranks;
  options.threads = flags.threads;
  return value_of(runtime::Session::create(model, options));
}

}  // namespace axle::command
