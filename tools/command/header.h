// Writes NAME.h, through which an application calls a compiled model.
#pragma once

#include <string>

#include <axle/abi.h>

namespace axle::command {

std::string generate_header(const AxleProgram& program, AxleTarget target);

}  // namespace axle::command
