// A program's tables as ranges and as text.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include <axle/abi.h>
#include <axle/dtype.h>

namespace axle::command {

// In the order of AxleTarget.
inline constexpr std::array target_names = {"cpu", "cuda", "cuda-emulated", "reference"};

template <class T>
std::span<const T> span_of(const T* first, i64 count) {
  return {first, static_cast<std::size_t>(count)};
}

inline auto functions_of(const AxleProgram& program) { return span_of(program.functions, program.function_count); }
inline auto axes_of(const AxleTensorInfo& tensor) { return span_of(tensor.axes, tensor.rank); }
inline auto inputs_of(const AxleFunctionInfo& function) { return span_of(function.arguments, function.input_count); }
inline auto outputs_of(const AxleFunctionInfo& function) {
  return span_of(function.arguments + function.input_count, function.output_count);
}
inline auto arguments_of(const AxleFunctionInfo& function) {
  return span_of(function.arguments, function.input_count + function.output_count);
}
inline DType element_type(const AxleTensorInfo& tensor) { return static_cast<DType>(tensor.dtype); }

// The params and the state.
std::vector<AxleTensorInfo> named_weights_of(const AxleProgram& program);
inline const char* role_of(const AxleTensorInfo& weight) { return weight.kind == AXLE_STATE ? "state" : "param"; }

// "ids: i32[batch = up_to(64), token = 5]"
std::string describe(const AxleTensorInfo& tensor);
// "ids: i32[token = 5], targets: i32[token = 5]"
std::string describe(std::span<const AxleTensorInfo> tensors);
// "forward(ids: i32[token = 5]) -> (loss: f32[])"
std::string describe(const AxleFunctionInfo& function);

}  // namespace axle::command
