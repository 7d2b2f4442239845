// Tensors in files: safetensors, whole or sharded, and .npy.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include <axle/dtype.h>
#include <axle/runtime.h>
#include <axle/runtime/status.h>

namespace axle::runtime {

// A dense row-major tensor that owns its data.
struct HostTensor {
  DType dtype = DType::f32;
  std::vector<i64> extents;
  std::vector<std::string> axes;  // one name for each extent, or none if the file records none
  std::vector<std::byte> data;

  // Points into this tensor.
  AxleTensor tensor() const {
    return {const_cast<std::byte*>(data.data()), static_cast<AxleDType>(dtype), std::ssize(extents), extents.data()};
  }
};

using HostTensors = std::map<std::string, HostTensor>;

// In these three, `path` is a safetensors file, a sharded index, or a folder that holds either. Integer types that Axle
// lacks are widened to i64.
Result<std::vector<std::string>> list_safetensors(const std::string& path);
Result<HostTensors> read_safetensors(const std::string& path);
// Reads only those of `names` that are there, so the others may be of any type.
Result<HostTensors> read_safetensors(const std::string& path, const std::vector<std::string>& names);

// Records the axis names that the tensors have. The file at `path` is replaced whole or not at all.
Status write_safetensors(const std::string& path, const HostTensors& tensors);

// Reads either byte order and either memory order. Integer types that Axle lacks are widened to i64.
Result<HostTensor> read_npy(const std::string& path);

// Floats round to nearest even. An integer or bool converts to any type that holds it exactly. A float never becomes an
// integer. `name` is for errors.
Result<HostTensor> convert(HostTensor tensor, DType dtype, const std::string& name);

// Makes a tensor fit to pass as `argument`: converts it, and if it has the argument's axis names in another order,
// transposes it. The call checks the extents.
Result<HostTensor> conform(HostTensor tensor, const AxleTensorInfo& argument);

// Checks the types and extents of a function's inputs, as a call would.
Status check_inputs(const AxleProgram& program, i64 function, const std::vector<AxleTensor>& inputs);

// Zeroed outputs of a function, with their axis names and the extents that these inputs give them. Extents that
// depend on state need the session, which must be idle.
Result<std::vector<HostTensor>> make_outputs(const AxleProgram& program, i64 function,
                                             const std::vector<AxleTensor>& inputs, AxleSession* session = nullptr);

}  // namespace axle::runtime
