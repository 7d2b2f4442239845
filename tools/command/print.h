// Prints a result for people.
#pragma once

#include <ostream>
#include <string>

#include <axle/runtime/tensor_file.h>

namespace axle::command {

// One line for each run of the last axis, labelled with the other axes. Of a large tensor it shows the corners.
void print_tensor(std::ostream& out, const std::string& name, const runtime::HostTensor& tensor);

}  // namespace axle::command
