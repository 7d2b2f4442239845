// Makes up the params and inputs that bench was not given.
#pragma once

#include <cstdint>
#include <random>

#include <axle/runtime/tensor_file.h>

namespace axle::command {

class RandomData {
 public:
  // With `spread_indices`, integers that the program indexes with cover the indexed axis. Otherwise they are zero.
  RandomData(const AxleProgram& program, std::uint64_t seed, bool spread_indices)
      : program_(program), generator_(seed), spread_indices_(spread_indices) {}

  // A dynamic extent is that of an input that is there, or else its bound.
  runtime::HostTensors complete_inputs(const AxleFunctionInfo& function, runtime::HostTensors inputs);
  // Those that have no initialiser.
  runtime::HostTensors make_params();

 private:
  i64 extent_of(const AxleAxisInfo& axis) const;
  i64 least_extent_named(std::string_view name) const;
  std::uniform_int_distribution<i64> integers_for(const AxleTensorInfo& info) const;
  runtime::HostTensor make(const AxleTensorInfo& info);

  const AxleProgram& program_;
  std::mt19937_64 generator_;
  bool spread_indices_;
  // Of the function whose inputs were completed.
  std::vector<AxleTensorInfo> inputs_;
  std::map<i64, i64> given_extents_;
};

}  // namespace axle::command
