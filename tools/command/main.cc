// The axle command's flags and exit status.
#include <algorithm>
#include <exception>
#include <iostream>
#include <limits>
#include <new>

#include <CLI/CLI.hpp>

#include "tools/command/commands.h"
#include "tools/command/failure.h"
#include "tools/command/signature.h"

namespace axle::command {
namespace {

template <class T>
using Choices = std::vector<std::pair<std::string, T>>;

template <class T>
void add_choice(CLI::App& app, const std::string& flag, T& value, const Choices<T>& choices, const std::string& help) {
  const auto choose = [&value, choices](const std::string& name) {
    value = std::ranges::find(choices, name, &std::pair<std::string, T>::first)->second;
  };
  app.add_option_function<std::string>(flag, choose, help)->check(CLI::IsMember(choices));
}

CLI::Option* add_list(CLI::App& app, const std::string& flag, std::vector<std::string>& list, const std::string& help) {
  return app.add_option(flag, list, help)->delimiter(',')->allow_extra_args(false);
}

CLI::App& add_subcommand(CLI::App& parent, Flags& flags, const std::string& name, void (*action)(const Flags&),
                         const std::string& help) {
  CLI::App& app = *parent.add_subcommand(name, help)->callback([action, &flags] { action(flags); });
  app.add_option("MODEL", flags.files, "C++ sources, a .mlir file or, to run and bench, a .so")->required();
  app.add_option("--model", flags.model, "Which AXLE_MODEL, if the sources have several");
  add_list(app, "--set", flags.settings, "key=value,key=value for b.option");
  app.add_option("--config", flags.config, "A JSON file of values for b.option");
  app.add_option("--weights", flags.weights, "A safetensors file, a sharded index, or a folder that holds either");
  Choices<std::optional<AxleTarget>> targets;
  for (const char* target : target_names) targets.emplace_back(target, static_cast<AxleTarget>(targets.size()));
  add_choice(app, "--target", flags.target, targets, "Where the model runs; cpu by default");
  add_list(app, "--cpu", flags.cpu_variants, "CPU variants; by default all to compile, else native: this machine's")
      ->check(CLI::IsMember(lower::known_cpu_variants()))
      ->transform([](const std::string& name) { return name == "native" ? lower::host_cpu_variant() : name; });
  app.add_option("--gpu", flags.gpu_variant, "sm_90a adds kernels with wgmma and TMA for that GPU; sm_80 by default")
      ->check(CLI::IsMember({"sm_80", AXLE_HOPPER_VARIANT}));
  add_choice(app, "--precision", flags.precision,
             {{"f32", DType::f32}, {"bf16", DType::bf16}, {"f16", DType::f16}, {"int8", DType::i8}},
             "Of read-only matrices and the operands of dots; f32 by default");
  app.add_option("--shard", flags.shard, "The axis of the inputs that is split across the ranks of an MPI job");
  app.add_option("--threads", flags.threads, "CPU threads; by default all that this process may use")
      ->check(CLI::Range(0, 1024));
  app.add_flag("--verify-each", flags.verify_each, "Verify the IR after every pass");
  app.add_flag("--time-passes", flags.time_passes, "Report the time of each pass on stderr");
  return app;
}

void add_call_flags(CLI::App& app, Flags& flags, const std::string& repeat_help) {
  app.add_option("--function", flags.function, "The function to call; by default forward, or the only one");
  app.add_option("--inputs", flags.inputs, "A safetensors file, or name=file.npy,name=file.npy");
  app.add_option("--repeat", flags.repeat, repeat_help)->check(CLI::Range(1, std::numeric_limits<int>::max()));
  app.add_option("--seed", flags.seed, "Seeds initialisers, random ops and the data that bench makes up");
  add_list(app, "--allow-missing", flags.allow_missing,
           "Params or scopes that take their initialisers if --weights lacks them");
}

void add_subcommands(CLI::App& app, Flags& flags) {
  add_subcommand(app, flags, "check", check, "Check a model's types and print each function's signature");

  CLI::App& dumper = add_subcommand(app, flags, "dump", dump, "Print the program after one stage of the compiler");
  using lower::Stage;
  add_choice(dumper, "--stage", flags.stage,
             {{"trace", std::nullopt},
              {"axle", Stage::axle},
              {"fused", Stage::fused},
              {"tiles", Stage::tiles},
              {"kernels", Stage::kernels},
              {"llvm", Stage::llvm},
              {"asm", Stage::assembly},
              {"ptx", Stage::ptx}},
             "The stage; axle by default");
  add_choice(dumper, "--format", flags.format, {{"text", Format::text}, {"dot", Format::dot}, {"html", Format::html}},
             "text by default; dot is a graph for Graphviz, and html one page that links all stages");
  dumper.add_option("--function", flags.function, "The only function that dot or html shows");

  CLI::App& compiler = add_subcommand(app, flags, "compile", compile, "Write NAME.o, NAME.h and the runtime");
  compiler.add_option("--out", flags.out, "The folder to write to")->required();
  compiler.add_flag("--shared", flags.shared, "Also link libNAME.so, which holds the runtime too");
  compiler.add_option("--name", flags.name, "NAME; by default the model's own");
  compiler.add_flag("--no-runtime", flags.no_runtime, "Leave out the runtime's headers and library");
  compiler.add_option("--depfile", flags.depfile, "List the files that were read here, in Make's syntax");

  CLI::App& runner = add_subcommand(app, flags, "run", run, "Call a function on tensors from files");
  add_call_flags(runner, flags, "Call this many times in one session, and keep the last results");
  runner.add_option("--outputs", flags.outputs, "A safetensors file for the results; without it they are printed");
  runner.add_option("--save", flags.save, "A safetensors file for the params and the state");

  CLI::App& timer = add_subcommand(app, flags, "bench", bench, "Time a function and each of its kernels");
  add_call_flags(timer, flags, "Time this many calls; by default as many as fit in half a second");
  timer.add_flag("--json", flags.json, "Print one JSON object");
}

void execute(int argc, char** argv) {
  CLI::App app("Axle, a tensor compiler with named axes", "axle");
  app.set_version_flag("--version", "axle " AXLE_VERSION);
  app.require_subcommand(0, 1);
  Flags flags;
  add_subcommands(app, flags);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) fail("give one of check, dump, compile, run and bench; see axle --help");
  } catch (const CLI::Success& request) {
    app.exit(request);
  } catch (const CLI::ParseError& error) {
    fail(error.what(), "; see axle ", app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ",
         "--help");
  }
  if (!std::cout.flush()) fail("cannot write to the standard output");
}

}  // namespace
}  // namespace axle::command

int main(int argc, char** argv) {
  try {
    axle::command::execute(argc, argv);
    return 0;
  } catch (const std::bad_alloc&) {
    std::cerr << "axle: out of memory\n";
  } catch (const std::exception& error) {
    // In one piece, since the ranks of a job share the stream.
    std::cerr << absl::StrCat("axle: ", error.what(), "\n");
  }
  return 1;
}
