// Turns the DLPack arguments of a call into dense tensors, and allocates the outputs that are left out.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include <axle/runtime/dlpack.h>
#include <axle/runtime/status.h>

#include "runtime/arguments.h"
#include "runtime/model.h"

namespace axle::runtime::dlpack {

// The arguments of one call. Reusing it allocates nothing for those that are given and dense.
class Exchange {
 public:
  // `run` takes the dense tensors, and whether they are in host memory.
  void call(const std::shared_ptr<const LoadedModel>& model, i64 function, std::span<const StateExtent> state,
            DLManagedTensorVersioned** arguments, i64 count, const auto& run) {
    const std::unique_ptr<Exchange, detail::Deleter<release>> scope(this);
    const bool on_host = take(model, function, state, arguments, count);
    run(tensors_.data(), on_host);
    hand_over(arguments);
  }

 private:
  using Owned = std::unique_ptr<DLManagedTensorVersioned, detail::Deleter<axle_dlpack_free>>;

  bool take(const std::shared_ptr<const LoadedModel>& model, i64 function, std::span<const StateExtent> state,
            DLManagedTensorVersioned* const* arguments, i64 count);
  void hand_over(DLManagedTensorVersioned** arguments);
  static void release(Exchange* self) {
    self->copies_.clear();
    self->outputs_.clear();
  }

  Arguments inputs_;
  std::vector<AxleTensor> tensors_;
  std::vector<Buffer> copies_;
  std::vector<Owned> outputs_;  // in the order of the null arguments
};

}  // namespace axle::runtime::dlpack
