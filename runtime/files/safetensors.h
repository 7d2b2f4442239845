// The safetensors format, with axis names in its metadata.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "runtime/files/stored_tensor.h"
#include "runtime/shape.h"

namespace axle::runtime {

using StoredTensors = std::map<std::string, StoredTensor>;

// Reads and checks the headers of a file, of the shards of an index, or of whichever of the two a folder holds.
StoredTensors open_safetensors(const std::string& path);

struct TensorToSave {
  std::string name;
  DType dtype;
  Shape shape;
  std::span<const std::byte> data;
};

void save_safetensors(const std::string& path, const std::vector<TensorToSave>& tensors);

}  // namespace axle::runtime
