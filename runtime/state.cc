// Fills, copies and saves the weights that a session owns.
#include "runtime/state.h"

#include <algorithm>

#include "runtime/files/convert.h"
#include "runtime/shape.h"

namespace axle::runtime {

SessionState::SessionState(const LoadedModel& model)
    : model_(model), weights_(model.weights(), model.weights() + infos().size()) {
  std::vector<i64> offsets;
  i64 size = 0;
  for (const AxleTensorInfo& weight : infos()) {
    offsets.push_back(size);
    if (weight.kind != AXLE_READ_ONLY) size += round_up(bytes_of(weight), AXLE_ALIGNMENT);
    // Extents are numbered in the order in which they first appear.
    for (const AxleAxisInfo& axis : std::span(weight.axes, weight.rank)) {
      if (axis.dynamic == std::ssize(extents_)) extents_.push_back({weight.name, &axis, unbound});
    }
  }
  if (size > 0) memory_ = model.device().allocate(size);
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    if (infos()[i].kind != AXLE_READ_ONLY) weights_[i] = memory_.data() + offsets[i];
  }
}

std::span<const AxleTensorInfo> SessionState::infos() const {
  const AxleProgram& program = model_.device().program;
  return {program.weights, static_cast<std::size_t>(program.weight_count)};
}

void SessionState::reset(Executor& executor) {
  constexpr i64 most_zeros = i64{4} << 20;
  const std::vector<std::byte> zeros(std::min(most_zeros, memory_.size));
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    if (infos()[i].kind == AXLE_READ_ONLY) continue;
    const std::byte* initial = model_.initial_value(i);
    const i64 bytes = bytes_of(infos()[i]);
    for (i64 done = 0; done < bytes; done += most_zeros) {
      executor.copy_to_device(static_cast<std::byte*>(weights_[i]) + done,
                              initial == nullptr ? zeros.data() : initial + done, std::min(most_zeros, bytes - done));
    }
  }
  recall_extents(executor);
}

void SessionState::copy_from(const SessionState& other, Executor& others, Executor& executor) {
  if (memory_.size == 0) return;
  others.wait();
  executor.copy_to_device(memory_.data(), model_.device().download(other.memory_).data(), memory_.size);
  recall_extents(executor);
}

void SessionState::save(const std::string& path, Executor& executor) const {
  if (memory_.size == 0) return model_.save(path, {});
  executor.wait();
  const Buffer host = model_.device().download(memory_);
  const std::vector<i64> extents = stored_extents(executor);
  std::vector<Buffer> compacted;
  std::vector<TensorToSave> tensors;
  for (std::size_t i = 0; i < weights_.size(); ++i) {
    const AxleTensorInfo& weight = infos()[i];
    if (weight.kind != AXLE_UPDATED_PARAM && weight.kind != AXLE_STATE) continue;
    const std::vector<i64> bounds = shape_of(weight).extents;
    Shape shape = shape_of(weight);
    for (i64 j = 0; j < weight.rank; ++j) {
      if (weight.axes[j].dynamic >= 0) shape.extents[j] = std::max<i64>(extents[weight.axes[j].dynamic], 0);
    }
    const i64 element_size = size_of(dtype_in(weight));
    const i64 bytes = checked_bytes(shape.extents, element_size, weight.name);
    const std::byte* data = host.data() + (static_cast<std::byte*>(weights_[i]) - memory_.data());
    if (shape.extents != bounds) {
      copy_corner(data, bounds, compacted.emplace_back(allocate_host(bytes)).data(), shape.extents, element_size);
      data = compacted.back().data();
    }
    tensors.push_back({weight.name, dtype_in(weight), shape, std::span(data, bytes)});
  }
  model_.save(path, std::move(tensors));
}

void SessionState::advance(const AxleFunctionInfo& function, const Arguments& arguments) {
  for (std::size_t i = 0; i < extents_.size(); ++i) {
    if (const i64 after = function.state_extents[i].after; after >= 0) extents_[i].value = arguments.extents()[after];
  }
}

std::vector<i64> SessionState::stored_extents(Executor& executor) const {
  std::vector<i64> values(extents_.size());
  if (values.empty()) return values;
  const auto position = std::ranges::find(infos(), AXLE_STATE_EXTENTS, &AxleTensorInfo::kind) - infos().begin();
  executor.copy_to_host(values.data(), weights_[position], bytes_of(infos()[position]));
  for (i64& value : values) --value;
  return values;
}

void SessionState::recall_extents(Executor& executor) {
  const std::vector<i64> values = stored_extents(executor);
  for (std::size_t i = 0; i < values.size(); ++i) extents_[i].value = values[i];
}

}  // namespace axle::runtime
