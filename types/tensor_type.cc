#include <axle/tensor_type.h>

#include <algorithm>

namespace axle {

const Dim* TensorType::find(std::string_view axis) const {
  const auto found = std::ranges::find(dims, axis, &Dim::name);
  return found == dims.end() ? nullptr : &*found;
}

Extent TensorType::element_count() const {
  Extent count = 1;
  for (const Dim& dim : dims) count = count * dim.extent;
  return count;
}

std::string TensorType::to_string() const {
  std::string text = std::string(name_of(dtype)) + "[";
  for (const Dim& dim : dims) {
    if (&dim != dims.data()) text += ", ";
    text += axle::to_string(dim);
  }
  return text + "]";
}

std::string to_string(const Dim& dim) {
  if (!dim.name.empty() && dim.extent.origin() == dim.name) {
    return dim.name + " = up_to(" + std::to_string(dim.size()) + ")";
  }
  return dim.name + " = " + dim.extent.to_string();
}

}  // namespace axle
