// C++ sources are compiled into a library and traced in this process, .mlir is parsed, and a library is opened.
#include "tools/command/model.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <axle/axle.h>
#include <axle/runtime/tensor_file.h>
#include <axle/tracing.h>

#include "tools/command/failure.h"
#include "tools/command/mistake.h"
#include "tools/command/signature.h"
#include "tools/command/system.h"

namespace axle::command {
namespace {

ModelKind kind_of_file(const std::filesystem::path& path) {
  require_file(path);
  const std::string extension = path.extension();
  if (extension == ".cc" || extension == ".cpp" || extension == ".cxx") return ModelKind::source;
  if (extension == ".mlir") return ModelKind::mlir;
  if (extension == ".so") return ModelKind::library;
  fail(path.string(), " is not a model: expected a .cc source, a .mlir file, or a .so from compile --shared");
}

Settings read_settings(const Flags& flags) {
  Settings settings;
  for (const std::string& setting : flags.settings) {
    if (setting.find('=') == std::string::npos) fail("--set: expected key=value, found '", setting, "'");
    settings.set.push_back(absl::StrSplit(setting, absl::MaxSplits('=', 1)));
  }
  if (!flags.config.empty()) settings.config = read_file(flags.config);
  if (!flags.weights.empty()) settings.weights = value_of(runtime::list_safetensors(flags.weights));
  return settings;
}

std::vector<RegisteredModel> load_sources(const std::vector<std::string>& files) {
  const TemporaryFolder scratch;
  std::vector<std::string> words = source_flags();
  // Tracing takes far less time than optimising the tracer would.
  words.insert(words.end(), {"-O0", "-fPIC", "-shared", "-o", scratch / "model.so"});
  if (isatty(STDERR_FILENO) != 0) words.emplace_back("-fdiagnostics-color=always");
  const auto failure = try_cxx(words, files, scratch / "messages", STDERR_FILENO);
  if (failure) {
    // Where the first error is a mistake with axes or types, one line takes the place of pages about templates.
    words.insert(words.end(), {"-fsyntax-only", "-w", "-Wfatal-errors", "-fdiagnostics-color=never"});
    try_cxx(words, files, scratch / "report", STDERR_FILENO);
    if (const auto mistake = mistake_in(read_file(scratch / "report"))) fail(*mistake);
  }
  std::cerr << read_file(scratch / "messages");
  if (failure) fail(*failure);
  open_library(scratch / "model.so");
  return take_registered_models();
}

RegisteredModel choose_model(const std::vector<RegisteredModel>& models, const Flags& flags) {
  const std::string files = absl::StrJoin(flags.files, ", ");
  if (models.empty()) fail("there is no AXLE_MODEL in ", files);
  if (models.size() == 1 && flags.model.empty()) return models[0];
  const auto chosen = std::ranges::find(models, flags.model.empty() ? flags.name : flags.model, &RegisteredModel::name);
  if (chosen != models.end()) return *chosen;
  std::vector<std::string> names;
  names.reserve(models.size());
  for (const RegisteredModel& model : models) names.push_back(model.name);
  fail(flags.model.empty() ? "there are several models" : "there is no model '" + flags.model + "'", " in ", files,
       "; choose with --model from: ", absl::StrJoin(names, ", "));
}

// A file that was traced earlier holds one model, whose name is fixed.
void require_name(const AxleProgram& program, const Flags& flags) {
  for (const std::string& name : {flags.model, flags.name}) {
    if (!name.empty() && name != program.name) fail(flags.files[0], " holds the model ", program.name, ", not ", name);
  }
}

const AxleProgram& open_program(const Flags& flags) {
  const std::string& file = flags.files[0];
  const auto* program = static_cast<const AxleProgram*>(dlsym(open_library(file), library_program_symbol));
  if (program == nullptr) fail(file, " is not a library from axle compile --shared");
  if (program->abi_version != AXLE_ABI_VERSION) fail(file, " is from another version of axle; compile it again");
  if (flags.target && *flags.target != program->target) {
    fail(file, " was compiled for ", target_names[program->target], ", not ", target_names[*flags.target]);
  }
  if (!flags.shard.empty() && (program->sharding == nullptr || flags.shard != program->sharding->axis))
    fail(file, " was not compiled with --shard=", flags.shard);
  require_name(*program, flags);
  return *program;
}

}  // namespace

ModelKind kind_of_model(const Flags& flags) {
  ModelKind kind = ModelKind::source;
  for (const std::string& file : flags.files) {
    kind = kind_of_file(file);
    if (kind == ModelKind::source) continue;
    if (flags.files.size() > 1) fail("only C++ sources can be given together, and ", file, " is not one");
    if (!flags.settings.empty() || !flags.config.empty()) {
      fail("--set and --config apply while C++ sources are traced, and ", file, " is past that");
    }
    if (kind == ModelKind::library && !flags.gpu_variant.empty())
      fail("--gpu cannot change ", file, ", which is compiled");
    if (kind == ModelKind::library && (!flags.cpu_variants.empty() || flags.precision))
      fail(flags.precision ? "--precision" : "--cpu", " cannot change ", file, ", which is compiled");
  }
  return kind;
}

std::vector<std::string> source_flags() { return {"-std=c++23", "-I", axle_prefix() / "include"}; }

bool is_cross_compiling(const Flags& flags) {
  return std::ranges::any_of(flags.cpu_variants, [](const std::string& variant) {
    return std::ranges::count(lower::all_cpu_variants(), variant) == 0;
  });
}

lower::Options compiler_options(const Flags& flags) {
  lower::Options options;
  options.target = flags.target.value_or(AXLE_CPU);
  if (options.target != AXLE_CPU && !flags.cpu_variants.empty()) fail("--cpu applies only to --target=cpu");
  const bool implies_cuda = !flags.target && flags.stage == lower::Stage::ptx;
  if (!options.is_gpu() && !implies_cuda && !flags.gpu_variant.empty())
    fail("--gpu applies only to --target=cuda and --target=cuda-emulated");
  options.gpu_variant = flags.gpu_variant;
  // The fastest first, in whatever order they were given.
  for (const std::string& variant : lower::known_cpu_variants()) {
    if (std::ranges::count(flags.cpu_variants, variant) > 0) options.cpu_variants.push_back(variant);
  }
  options.precision = flags.precision.value_or(DType::f32);
  options.shard = flags.shard;
  options.verify_each = flags.verify_each;
  options.time_passes = flags.time_passes;
  return options;
}

graph::Graph trace_model(const Flags& flags) {
  if (kind_of_model(flags) != ModelKind::source)
    fail("only C++ sources have a trace, and ", flags.files[0], " is not one");
  const Settings settings = read_settings(flags);
  const RegisteredModel model = choose_model(load_sources(flags.files), flags);
  return value_of(trace(flags.name.empty() ? model.name : flags.name, model.body, settings, model.source));
}

lower::Module read_module(const Flags& flags) {
  const ModelKind kind = kind_of_model(flags);
  if (kind == ModelKind::source) return value_of(lower::Module::from_graph(trace_model(flags)));
  const std::string& file = flags.files[0];
  if (kind == ModelKind::library) fail(file, " is compiled already; only run and bench take a library");
  lower::Module module = value_of(lower::Module::parse(read_file(file), file));
  require_name(module.signature(), flags);
  return module;
}

std::shared_ptr<const AxleProgram> load_program(const Flags& flags) {
  // A library is never closed, so nothing owns its program.
  if (kind_of_model(flags) == ModelKind::library) return {std::shared_ptr<void>(), &open_program(flags)};
  if (is_cross_compiling(flags)) fail("--cpu names another architecture, whose code this machine can only compile");
  return value_of(read_module(flags).load(compiler_options(flags)));
}

}  // namespace axle::command
