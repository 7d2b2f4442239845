// A program with its weights in place.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <axle/runtime.h>

#include "runtime/device.h"
#include "runtime/files/safetensors.h"

namespace axle::runtime {

class LoadedModel {
 public:
  LoadedModel(const AxleProgram& program, const AxleModelOptions& options);

  // Writes the read-only params along with these tensors.
  void save(const std::string& path, std::vector<TensorToSave> tensors) const;

  const Device& device() const { return *device_; }
  i64 cuda_device() const { return cuda_device_; }
  // Only the read-only ones are of use.
  void* const* weights() const { return weights_.data(); }
  // What a weight that sessions own starts as, in host memory. Null stands for zeros.
  const std::byte* initial_value(std::size_t weight) const { return initial_[weight].data(); }
  const std::vector<std::string>& unused_weights() const { return unused_; }

 private:
  std::unique_ptr<Device> device_;
  i64 cuda_device_;
  Buffer memory_;  // all weights, so that small ones share huge pages too
  std::vector<i64> offsets_;
  std::vector<void*> weights_;
  std::vector<Buffer> initial_;
  std::vector<std::string> unused_;
};

}  // namespace axle::runtime

struct AxleModel {
  std::shared_ptr<const axle::runtime::LoadedModel> loaded;
};
