// Finds the message of an AxleError among the C++ compiler's notes on templates.
#pragma once

#include <optional>
#include <string>

namespace axle::command {

// Spells it as a trace error is spelled: "FILE:LINE: KIND in OP: TEXT", with a further line for each caller of a
// template. `report` is what g++ or clang prints for one error and no warning.
std::optional<std::string> mistake_in(const std::string& report);

}  // namespace axle::command
