// Builds the AxleProgram that describes a model to the runtime, and owns everything that it points to.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <axle/abi.h>
#include <llvm/Support/Allocator.h>

#include "lower/dialect/axle.h"

namespace axle::lower {

class Program {
 public:
  // Describes the weights and functions of a module in the axle dialect, in its order. If state has dynamic extents,
  // AXLE_STATE_EXTENTS follows the module's weights.
  Program(mlir::ModuleOp module, AxleTarget target);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // Describes how `op` can fail: a gather, a write, an integer division or remainder, or an argmax or argmin. The
  // result is the value of AxleFault.check that reports it.
  std::int64_t add_check(mlir::Operation* op);
  // The result is a position in AxleProgram.weights.
  std::int64_t add_constant(const TensorType& type, std::string_view bytes);
  // Has the runtime cut this axis of a param into panels, as these AxleWeightFlag say.
  void pack_weight(std::int64_t position, std::int64_t axis, std::int64_t flags) {
    weights_[position].paneled = 1 + axis;
    weights_[position].flags |= flags;
  }
  // Describes the functions anew, now that they are sharded.
  void set_sharding(mlir::ModuleOp module, std::string_view axis);
  void set_fingerprint(std::uint64_t hash) { sharding_.fingerprint = static_cast<std::int64_t>(hash); }
  // What these point to must live as long as the program: see keep().
  void add_variant(const AxleVariant& variant);
  void add_image(const AxleImage& image);

  const char* keep(std::string_view text);
  template <class T>
  const T* keep(const std::vector<T>& items) {
    T* copy = storage_.Allocate<T>(items.size());
    std::ranges::uninitialized_copy(items, std::span(copy, items.size()));
    return copy;
  }

  // The same object throughout, and always up to date.
  const AxleProgram& get() const { return program_; }

 private:
  class Extents;

  void add_weights(mlir::ModuleOp module);
  void describe_functions(mlir::ModuleOp module);
  AxleFunctionInfo describe(ir::FuncOp function);
  AxleTensorInfo describe(std::string_view name, const TensorType& type, Extents& dynamic);

  llvm::BumpPtrAllocator storage_;
  AxleProgram program_ = {};
  AxleSharding sharding_ = {};
  std::vector<AxleTensorInfo> weights_;
  std::vector<AxleCheckInfo> checks_;
  std::vector<AxleVariant> variants_;
  std::vector<AxleImage> images_;
};

}  // namespace axle::lower
