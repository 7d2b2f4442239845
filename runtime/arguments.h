// Checks the arguments of a call against the function's signature.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <axle/dtype.h>
#include <axle/runtime.h>

namespace axle::runtime {

// Fails unless this runtime can read the program.
void check_program(const AxleProgram* program);

const AxleFunctionInfo& function_at(const AxleProgram& program, i64 function);

// The checked arguments of one call. Reusing it for the next allocates nothing.
class Arguments {
 public:
  // Checks the types and extents of the inputs, and learns the dynamic extents.
  void bind_inputs(const AxleFunctionInfo& function, const AxleTensor* inputs, i64 count);
  // Also checks the outputs, and where all the data lies.
  void bind(const AxleFunctionInfo& function, const AxleTensor* arguments, i64 count);

  i64 extent_of(const AxleAxisInfo& axis) const { return axis.dynamic < 0 ? axis.size : extents_[axis.dynamic]; }
  const i64* extents() const { return extents_.data(); }
  std::span<void* const> data() const { return data_; }
  std::span<const i64> bytes() const { return bytes_; }

 private:
  void bind_shapes(const AxleFunctionInfo& function, std::span<const AxleTensor> tensors);
  void check_overlap(const AxleFunctionInfo& function) const;

  std::vector<i64> extents_;
  std::vector<void*> data_;
  std::vector<i64> bytes_;
};

}  // namespace axle::runtime
