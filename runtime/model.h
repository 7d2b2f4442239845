// A program with its weights in place.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <axle/runtime.h>

#include "runtime/device.h"

namespace axle::runtime {

class LoadedModel {
 public:
  LoadedModel(const AxleProgram& program, const AxleModelOptions& options);

  void save(const std::string& path) const;

  const Device& device() const { return *device_; }
  void* const* weights() const { return weights_.data(); }
  const std::vector<std::string>& unused_weights() const { return unused_; }

 private:
  std::unique_ptr<Device> device_;
  Buffer memory_;  // all weights, so that small ones share huge pages too
  std::vector<i64> offsets_;
  std::vector<void*> weights_;
  std::vector<std::string> unused_;
};

}  // namespace axle::runtime

struct AxleModel {
  std::shared_ptr<const axle::runtime::LoadedModel> loaded;
};
