// Reads MODEL, whichever kind of file it is, as far as a subcommand needs it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <axle/graph.h>

#include "lower/compiler.h"
#include "tools/command/commands.h"

namespace axle::command {

// The name under which every library from `compile --shared` also exports its NAME_program.
inline constexpr const char* library_program_symbol = "axle_library_program";

enum class ModelKind { source, mlir, library };

// Also refuses the flags that do not apply to that kind.
ModelKind kind_of_model(const Flags& flags);

// How the C++ compiler is to read a model's sources.
std::vector<std::string> source_flags();

// Whether --cpu names another architecture than this machine's.
bool is_cross_compiling(const Flags& flags);

lower::Options compiler_options(const Flags& flags);

graph::Graph trace_model(const Flags& flags);
lower::Module read_module(const Flags& flags);
std::shared_ptr<const AxleProgram> load_program(const Flags& flags);

}  // namespace axle::command
