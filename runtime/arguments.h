// Checks the arguments of a call against the function's signature.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <axle/dtype.h>
#include <axle/runtime.h>

namespace axle::runtime {

// Fails unless this runtime can read the program.
void check_program(const AxleProgram* program);

const AxleFunctionInfo& function_at(const AxleProgram& program, i64 function);

// "input 'ids'"
std::string label_of(const AxleFunctionInfo& function, i64 position);

// Fails unless the host passed the expected number of tensors, which are the function's `noun`.
void check_count(const AxleFunctionInfo& function, const void* tensors, i64 count, i64 expected, const char* noun);

// The value of a dynamic extent that nothing has given yet.
inline constexpr i64 unbound = -1;

// One of a session's state extents, with the first state that has it.
struct StateExtent {
  const char* state;
  const AxleAxisInfo* axis;
  i64 value;
};

// Where this rank's part of the sharded axis lies.
struct Placement {
  const AxleShard& shard;
  i64 start;
  i64 whole;
};

// The checked arguments of one call. Reusing it for the next allocates nothing.
class Arguments {
 public:
  // Checks the types and extents of the inputs, and learns the dynamic extents. Without `state`, those that depend on
  // it stay unbound.
  void bind_inputs(const AxleFunctionInfo& function, const AxleTensor* inputs, i64 count,
                   std::span<const StateExtent> state, const Placement* placement = nullptr);
  // Also checks the outputs, where all the data lies, and that state stays within its bounds.
  void bind(const AxleFunctionInfo& function, const AxleTensor* arguments, i64 count,
            std::span<const StateExtent> state, const Placement* placement = nullptr);

  i64 extent_of(const AxleAxisInfo& axis) const { return axis.dynamic < 0 ? axis.size : extents_[axis.dynamic]; }
  // Fails if the inputs do not settle them.
  void find_extents(const AxleTensorInfo& output, i64* extents) const;
  const i64* extents() const { return extents_.data(); }
  std::span<void* const> data() const { return data_; }
  std::span<const i64> bytes() const { return bytes_; }

 private:
  void bind_shapes(const AxleFunctionInfo& function, const AxleTensor* tensors, i64 begin, i64 end);
  void bind_state(const AxleFunctionInfo& function, std::span<const StateExtent> state);
  i64 evaluate(const AxleFormula& formula) const;
  void check_overlap(const AxleFunctionInfo& function);

  std::vector<i64> extents_;
  std::vector<void*> data_;
  std::vector<i64> bytes_;
  std::vector<i64> by_address_;
};

// Fails unless there is one tensor for each input and output.
void check_argument_count(const AxleFunctionInfo& function, const AxleTensor* arguments, i64 count);

// What axle_output_extents and axle_session_output_extents do.
void find_output_extents(const AxleProgram* program, i64 function, const AxleTensor* inputs, i64 input_count,
                         i64 output, i64* extents, std::span<const StateExtent> state);

}  // namespace axle::runtime
