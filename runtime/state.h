// The weights that a session owns: its state, and the params that some function updates.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/model.h"

namespace axle::runtime {

// It holds nothing defined until it is reset or copied to. `executor` is always that of the owning session.
class SessionState {
 public:
  explicit SessionState(const LoadedModel& model);

  // Neither moves the memory, which a caller's CUDA graph may point to.
  void reset(Executor& executor);
  void copy_from(const SessionState& other, Executor& others, Executor& executor);
  void save(const std::string& path, Executor& executor) const;

  // Gives the extents the values that a call leaves if it succeeds.
  void advance(const AxleFunctionInfo& function, const Arguments& arguments);
  // Gives them the values that the calls so far have in fact left.
  void recall_extents(Executor& executor);

  // All the program's weights, the model's included.
  void* const* weights() const { return weights_.data(); }
  std::span<const StateExtent> extents() const { return extents_; }

 private:
  std::span<const AxleTensorInfo> infos() const;
  std::vector<i64> stored_extents(Executor& executor) const;

  const LoadedModel& model_;
  Buffer memory_;
  std::vector<void*> weights_;
  std::vector<StateExtent> extents_;
};

std::span<const StateExtent> state_extents_of(const AxleSession& session);

}  // namespace axle::runtime
