// Links an object file into this process.
#pragma once

#include <memory>
#include <string>

#include <absl/status/statusor.h>
#include <axle/abi.h>

namespace axle::lower {

// The program that the object exports as `symbol`. Its code is unloaded with the last copy of the pointer.
absl::StatusOr<std::shared_ptr<const AxleProgram>> load_object(const std::string& object, const std::string& symbol);

}  // namespace axle::lower
