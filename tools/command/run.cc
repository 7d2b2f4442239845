// axle run.
#include <iostream>

#include "tools/command/call.h"
#include "tools/command/commands.h"
#include "tools/command/failure.h"
#include "tools/command/model.h"
#include "tools/command/print.h"
#include "tools/command/ranks.h"
#include "tools/command/signature.h"

namespace axle::command {

void run(const Flags& flags) {
  const std::shared_ptr<const AxleProgram> program = load_program(flags);
  const i64 function = choose_function(*program, flags);
  const AxleFunctionInfo& info = program->functions[function];
  std::vector<runtime::HostTensor> arguments = order_inputs(info, read_inputs(info, flags));
  const Ranks ranks(*program);
  ranks.share_out(function, arguments);
  runtime::Session session = open_session(load_model(*program, flags, {}, ranks.get()), flags, ranks.get());

  for (i64 i = 0; i < flags.repeat.value_or(1); ++i) {
    if (i == 0 || info.state_extent_count > 0) renew_outputs(*program, function, session, arguments);
    require(session.call_host(function, views_of(arguments)));
  }

  ranks.collect(function, arguments);
  if (!ranks.is_first()) return;
  runtime::HostTensors results;
  for (const AxleTensorInfo& output : outputs_of(info)) {
    runtime::HostTensor& result = arguments[&output - info.arguments];
    if (flags.outputs.empty()) print_tensor(std::cout, output.name, result);
    results[output.name] = std::move(result);
  }
  if (!flags.outputs.empty()) require(runtime::write_safetensors(flags.outputs, results));
  if (!flags.save.empty()) require(session.save(flags.save));
}

}  // namespace axle::command
