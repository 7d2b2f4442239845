// Spells signatures as a model declares them.
#include "tools/command/signature.h"

#include <absl/strings/str_cat.h>

namespace axle::command {

std::vector<AxleTensorInfo> named_weights_of(const AxleProgram& program) {
  std::vector<AxleTensorInfo> named;
  for (const AxleTensorInfo& weight : span_of(program.weights, program.weight_count)) {
    if (weight.data == nullptr && weight.kind != AXLE_STATE_EXTENTS) named.push_back(weight);
  }
  return named;
}

std::string describe(const AxleTensorInfo& tensor) {
  std::string text = absl::StrCat(tensor.name, ": ", std::string(name_of(element_type(tensor))), "[");
  for (const AxleAxisInfo& axis : axes_of(tensor)) {
    absl::StrAppend(&text, &axis == tensor.axes ? "" : ", ", axis.name, " = ",
                    axis.dynamic < 0 ? absl::StrCat(axis.size) : absl::StrCat("up_to(", axis.size, ")"));
  }
  return text + "]";
}

std::string describe(std::span<const AxleTensorInfo> tensors) {
  std::string text;
  for (const AxleTensorInfo& tensor : tensors) absl::StrAppend(&text, text.empty() ? "" : ", ", describe(tensor));
  return text;
}

std::string describe(const AxleFunctionInfo& function) {
  return absl::StrCat(function.name, "(", describe(inputs_of(function)), ") -> (", describe(outputs_of(function)), ")");
}

}  // namespace axle::command
