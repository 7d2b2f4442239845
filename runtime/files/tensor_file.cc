// The public interface to tensor files.
#include <axle/runtime/tensor_file.h>

#include <algorithm>
#include <utility>

#include "runtime/arguments.h"
#include "runtime/error.h"
#include "runtime/files/convert.h"
#include "runtime/files/safetensors.h"
#include "runtime/shape.h"
#include "runtime/state.h"

namespace axle::runtime {
namespace {

HostTensor converted(HostTensor tensor, DType dtype, const std::string& label) {
  check_data_size(tensor.extents, tensor.dtype, std::ssize(tensor.data), label);
  if (tensor.dtype == dtype) return tensor;
  const i64 count = std::ssize(tensor.data) / size_of(tensor.dtype);
  std::vector<std::byte> data(count * size_of(dtype));
  convert_elements(tensor.dtype, tensor.data.data(), dtype, data.data(), count, label);
  return {dtype, std::move(tensor.extents), std::move(tensor.axes), std::move(data)};
}

// Other names may be another model's for the same axes, but a shared name in another place is a mistake.
void check_shared_names(const Shape& found, const Shape& expected, const std::string& label) {
  for (std::size_t i = 0; i < found.axes.size(); ++i) {
    const auto place = std::ranges::find(expected.axes, found.axes[i]);
    if (place != expected.axes.end() && std::cmp_not_equal(place - expected.axes.begin(), i)) {
      fail(AXLE_SHAPE_MISMATCH, {label, " is ", describe(found), ", but the argument is ", describe(expected)});
    }
  }
}

}  // namespace

Result<std::vector<std::string>> list_safetensors(const std::string& path) {
  return guarded_result([&] {
    std::vector<std::string> names;
    for (const auto& [name, tensor] : open_safetensors(path)) names.push_back(name);
    return names;
  });
}

Result<HostTensors> read_safetensors(const std::string& path) {
  return guarded_result([&] {
    HostTensors tensors;
    for (const auto& [name, tensor] : open_safetensors(path)) tensors[name] = tensor.read_all();
    return tensors;
  });
}

Result<HostTensors> read_safetensors(const std::string& path, const std::vector<std::string>& names) {
  return guarded_result([&] {
    const StoredTensors stored = open_safetensors(path);
    HostTensors tensors;
    for (const std::string& name : names) {
      if (const auto found = stored.find(name); found != stored.end()) tensors[name] = found->second.read_all();
    }
    return tensors;
  });
}

Status write_safetensors(const std::string& path, const HostTensors& tensors) {
  return Status(guarded([&] {
    std::vector<TensorToSave> list;
    for (const auto& [name, tensor] : tensors) {
      list.push_back({name, tensor.dtype, {tensor.extents, tensor.axes}, tensor.data});
    }
    save_safetensors(path, list);
  }));
}

Result<HostTensor> convert(HostTensor tensor, DType dtype, const std::string& name) {
  return guarded_result([&] { return converted(std::move(tensor), dtype, join({"'", name, "'"})); });
}

Result<HostTensor> conform(HostTensor tensor, const AxleTensorInfo& argument) {
  return guarded_result([&] {
    const std::string label = join({"'", argument.name, "'"});
    HostTensor result = converted(std::move(tensor), dtype_in(argument), label);
    if (result.axes.size() != result.extents.size()) return result;
    const Shape found{result.extents, result.axes};
    const Shape expected = shape_of(argument);
    const auto order = axis_order(found, expected.axes);
    if (!order) {
      check_shared_names(found, expected, label);
    } else if (!std::ranges::is_sorted(*order)) {
      const std::vector<std::byte> original = result.data;
      transpose(original.data(), found.extents, *order, size_of(result.dtype), result.data.data());
      result.extents = permuted(found.extents, *order);
      result.axes = expected.axes;
    }
    return result;
  });
}

Status check_inputs(const AxleProgram& program, i64 function, const std::vector<AxleTensor>& inputs) {
  return Status(guarded([&] {
    check_program(&program);
    Arguments().bind_inputs(function_at(program, function), inputs.data(), std::ssize(inputs), {});
  }));
}

Result<std::vector<HostTensor>> make_outputs(const AxleProgram& program, i64 function,
                                             const std::vector<AxleTensor>& inputs, AxleSession* session) {
  return guarded_result([&] {
    check_program(&program);
    const AxleFunctionInfo& info = function_at(program, function);
    Arguments arguments;
    arguments.bind_inputs(info, inputs.data(), std::ssize(inputs),
                          session == nullptr ? std::span<const StateExtent>() : state_extents_of(*session));
    std::vector<HostTensor> outputs;
    for (const AxleTensorInfo& output : std::span(info.arguments + info.input_count, info.output_count)) {
      Shape shape = shape_of(output);
      arguments.find_extents(output, shape.extents.data());
      const i64 bytes = checked_bytes(shape.extents, size_of(dtype_in(output)), join({"output '", output.name, "'"}));
      outputs.push_back({dtype_in(output), shape.extents, shape.axes, std::vector<std::byte>(bytes)});
    }
    return outputs;
  });
}

}  // namespace axle::runtime
