// Random tensors that pass the program's checks, as far as its table of checks tells how.
#include "tools/command/random_data.h"

#include <algorithm>
#include <cstring>

#include "tools/command/failure.h"
#include "tools/command/signature.h"

namespace axle::command {
namespace {

using runtime::HostTensor;
using runtime::HostTensors;

// Past this many, values repeat, which changes no timing. It is prime, so rows still differ.
constexpr i64 most_drawn = 1'000'003;

template <class T, class Distribution>
HostTensor draw(i64 count, Distribution distribution, std::mt19937_64& generator) {
  HostTensor tensor{dtype_of<T>, {count}, {}, std::vector<std::byte>(count * sizeof(T))};
  for (i64 i = 0; i < count; ++i) {
    const T value = distribution(generator);
    std::memcpy(&tensor.data[i * sizeof(T)], &value, sizeof value);
  }
  return tensor;
}

}  // namespace

HostTensors RandomData::complete_inputs(const AxleFunctionInfo& function, HostTensors inputs) {
  inputs_.assign(inputs_of(function).begin(), inputs_of(function).end());
  for (const AxleTensorInfo& input : inputs_) {
    if (!inputs.contains(input.name)) continue;
    const std::vector<i64>& extents = inputs[input.name].extents;
    for (i64 a = 0; a < std::min(input.rank, std::ssize(extents)); ++a) {
      if (input.axes[a].dynamic >= 0) given_extents_[input.axes[a].dynamic] = extents[a];
    }
  }
  for (const AxleTensorInfo& input : inputs_) {
    if (!inputs.contains(input.name)) inputs[input.name] = make(input);
  }
  return inputs;
}

HostTensors RandomData::make_params() {
  HostTensors params;
  for (const AxleTensorInfo& weight : named_weights_of(program_)) {
    if (weight.kind != AXLE_STATE && weight.initial.kind == AXLE_INITIAL_NONE) params[weight.name] = make(weight);
  }
  return params;
}

i64 RandomData::extent_of(const AxleAxisInfo& axis) const {
  const auto given = given_extents_.find(axis.dynamic);
  return given == given_extents_.end() ? axis.size : given->second;
}

// 0 if no input or weight has such an axis.
i64 RandomData::least_extent_named(std::string_view name) const {
  std::optional<i64> least;
  for (const auto tensors :
       {std::span<const AxleTensorInfo>(inputs_), span_of(program_.weights, program_.weight_count)}) {
    for (const AxleTensorInfo& tensor : tensors) {
      for (const AxleAxisInfo& axis : axes_of(tensor)) {
        if (axis.name == name) least = std::min(extent_of(axis), least.value_or(extent_of(axis)));
      }
    }
  }
  return least.value_or(0);
}

std::uniform_int_distribution<i64> RandomData::integers_for(const AxleTensorInfo& info) const {
  if (info.dtype == AXLE_BOOL) return std::uniform_int_distribution<i64>(0, 1);
  i64 lowest = 0;
  std::optional<i64> bound;
  for (const AxleCheckInfo& check : span_of(program_.checks, program_.check_count)) {
    if (std::strcmp(check.argument, info.name) != 0) continue;
    if (check.kind == AXLE_CHECK_DIVISOR) lowest = 1;
    if (check.kind == AXLE_CHECK_INDEX && spread_indices_) {
      const i64 extent = least_extent_named(check.axis);
      bound = std::min(extent, bound.value_or(extent));
    }
  }
  const i64 highest = std::max(lowest, bound.value_or(0) - 1);
  return std::uniform_int_distribution<i64>(lowest,
                                            size_of(element_type(info)) == 1 ? std::min<i64>(highest, 127) : highest);
}

HostTensor RandomData::make(const AxleTensorInfo& info) {
  const DType dtype = element_type(info);
  std::vector<i64> extents;
  i64 count = 1;
  for (const AxleAxisInfo& axis : axes_of(info)) count *= extents.emplace_back(extent_of(axis));
  const i64 drawn = std::min(count, most_drawn);
  HostTensor tensor = is_float(dtype) ? draw<f32>(drawn, std::uniform_real_distribution<f32>(-1, 1), generator_)
                                      : draw<i64>(drawn, integers_for(info), generator_);
  tensor = value_of(runtime::convert(std::move(tensor), dtype, info.name));

  const std::size_t period = tensor.data.size();
  tensor.extents = extents;
  tensor.data.resize(count * size_of(dtype));
  for (std::size_t start = period; start < tensor.data.size(); start += period) {
    std::memcpy(&tensor.data[start], tensor.data.data(), std::min(period, tensor.data.size() - start));
  }
  return tensor;
}

}  // namespace axle::command
