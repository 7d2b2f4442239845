// What run and bench share: choosing the function, reading its inputs and opening a session.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include <axle/runtime/session.h>
#include <axle/runtime/tensor_file.h>

#include "tools/command/commands.h"

namespace axle::command {

// A position in AxleProgram.functions.
i64 choose_function(const AxleProgram& program, const Flags& flags);

// Those of the function's inputs that --inputs gives, in the function's types and axis orders.
runtime::HostTensors read_inputs(const AxleFunctionInfo& function, const Flags& flags);

// The inputs, all of which must be there, followed by outputs of the size that they call for.
std::vector<runtime::HostTensor> make_arguments(const AxleProgram& program, i64 function, runtime::HostTensors inputs);

std::vector<AxleTensor> views_of(std::span<const runtime::HostTensor> tensors);

// The params come from `weights` and from --weights.
runtime::Model load_model(const AxleProgram& program, const Flags& flags, const runtime::HostTensors& weights = {});
runtime::Session open_session(const runtime::Model& model, const Flags& flags);

}  // namespace axle::command
