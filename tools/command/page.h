// An outline as one HTML page that needs nothing else. Its markup, style and scripts are the files in page/.
#pragma once

#include <string>

#include "lower/outline/outline.h"
#include "tools/command/commands.h"

namespace axle::command {

std::string as_page(const lower::outline::Outline& outline, const Flags& flags, const lower::Options& options);

}  // namespace axle::command
