// What run and bench share: choosing the function, reading its inputs and opening a session.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include <axle/ranks.h>
#include <axle/runtime/session.h>
#include <axle/runtime/tensor_file.h>

#include "tools/command/commands.h"

namespace axle::command {

// A position in AxleProgram.functions.
i64 choose_function(const AxleProgram& program, const Flags& flags);

// Those of the function's inputs that --inputs gives, in the function's types and axis orders.
runtime::HostTensors read_inputs(const AxleFunctionInfo& function, const Flags& flags);

// The inputs in the order of the arguments.
std::vector<runtime::HostTensor> order_inputs(const AxleFunctionInfo& info, runtime::HostTensors inputs);
// Puts zeroed outputs for the session's next call behind the inputs, in the place of any that are there.
void renew_outputs(const AxleProgram& program, i64 function, const runtime::Session& session,
                   std::vector<runtime::HostTensor>& arguments);

std::vector<AxleTensor> views_of(std::span<const runtime::HostTensor> tensors);

// The params come from `weights` and from --weights.
runtime::Model load_model(const AxleProgram& program, const Flags& flags, const runtime::HostTensors& weights = {},
                          const AxleRanks* ranks = nullptr);
runtime::Session open_session(const runtime::Model& model, const Flags& flags, const AxleRanks* ranks = nullptr);

}  // namespace axle::command
