// Checks the arguments of a call against the function's signature.
#include "runtime/arguments.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string>

#include "runtime/error.h"
#include "runtime/shape.h"

namespace axle::runtime {
namespace {

const char* role_of(const AxleFunctionInfo& function, i64 position) {
  return position < function.input_count ? "input" : "output";
}

[[noreturn]] void fail_rank(const AxleFunctionInfo& function, i64 position, const AxleTensor& tensor) {
  const AxleTensorInfo& info = function.arguments[position];
  std::string axes;
  for (const AxleAxisInfo& axis : std::span(info.axes, info.rank)) axes += join({axes.empty() ? "" : ", ", axis.name});
  fail(AXLE_SHAPE_MISMATCH, {label_of(function, position), " has rank ", tensor.rank, " ",
                             describe({{tensor.extents, tensor.extents + tensor.rank}, {}}), ", but must have rank ",
                             info.rank, " [", axes, "]"});
}

// The input that gave a dynamic extent its value, or nothing.
std::string origin_of(const AxleFunctionInfo& function, i64 dynamic) {
  for (i64 i = 0; i < function.input_count; ++i) {
    for (const AxleAxisInfo& axis : std::span(function.arguments[i].axes, function.arguments[i].rank)) {
      if (axis.dynamic == dynamic) return join({"axis '", axis.name, "' of ", label_of(function, i)});
    }
  }
  return "";
}

[[noreturn]] void fail_extent(const AxleFunctionInfo& function, i64 position, const AxleAxisInfo& axis, i64 found,
                              i64 expected) {
  const std::string origin = axis.dynamic < 0 ? "" : origin_of(function, axis.dynamic);
  const std::string rule = expected == unbound ? join({"it must be from 0 to its bound ", axis.size})
                           : origin.empty()    ? join({"it must be ", expected})
                                               : join({origin, " has extent ", expected});
  fail(AXLE_SHAPE_MISMATCH,
       {"axis '", axis.name, "' of ", label_of(function, position), " has extent ", found, ", but ", rule});
}

}  // namespace

std::string label_of(const AxleFunctionInfo& function, i64 position) {
  return join({role_of(function, position), " '", function.arguments[position].name, "'"});
}

void check_count(const AxleFunctionInfo& function, const void* tensors, i64 count, i64 expected, const char* noun) {
  if (count != expected) {
    fail(AXLE_INVALID_ARGUMENT, {"function '", function.name, "' takes ", expected, " ", noun, ", but got ", count});
  }
  if (count > 0) require(tensors, noun);
}

void check_program(const AxleProgram* program) {
  require(program, "program");
  if (program->abi_version != AXLE_ABI_VERSION) {
    fail(AXLE_UNSUPPORTED, {"the object has ABI version ", program->abi_version, ", but this runtime needs version ",
                            AXLE_ABI_VERSION, "; compile the model again"});
  }
}

const AxleFunctionInfo& function_at(const AxleProgram& program, i64 function) {
  if (function < 0 || function >= program.function_count) {
    fail(AXLE_INVALID_ARGUMENT,
         {"model '", program.name, "' has no function number ", function, "; it has ", program.function_count});
  }
  return program.functions[function];
}

void check_argument_count(const AxleFunctionInfo& function, const AxleTensor* arguments, i64 count) {
  check_count(function, arguments, count, function.input_count + function.output_count, "arguments");
}

void Arguments::bind_shapes(const AxleFunctionInfo& function, const AxleTensor* tensors, i64 begin, i64 end) {
  for (i64 i = begin; i < end; ++i) {
    const AxleTensor& tensor = tensors[i];
    const AxleTensorInfo& info = function.arguments[i];
    check_description(tensor, role_of(function, i), info.name);
    if (tensor.dtype != info.dtype) {
      fail(AXLE_DTYPE_MISMATCH, {label_of(function, i), " is ", name_of(static_cast<DType>(tensor.dtype)),
                                 ", but must be ", name_of(dtype_in(info))});
    }
    if (tensor.rank != info.rank) fail_rank(function, i, tensor);
    for (i64 j = 0; j < info.rank; ++j) {
      const AxleAxisInfo& axis = info.axes[j];
      const i64 found = tensor.extents[j];
      const i64 expected = extent_of(axis);
      if (expected == unbound ? found < 0 || found > axis.size : found != expected) {
        fail_extent(function, i, axis, found, expected);
      }
      if (expected == unbound) extents_[axis.dynamic] = found;
    }
  }
}

void Arguments::bind_state(const AxleFunctionInfo& function, std::span<const StateExtent> state) {
  for (std::size_t i = 0; i < state.size(); ++i) {
    const i64 position = function.state_extents[i].before;
    if (position < 0) continue;
    const auto& [name, axis, value] = state[i];
    i64& extent = extents_[position];
    if (extent == unbound) {
      extent = std::max<i64>(value, 0);
    } else if (value != unbound && value != extent) {
      const std::string origin = origin_of(function, position);
      fail(AXLE_SHAPE_MISMATCH,
           {origin.empty() ? "the sharded axis" : origin, " has extent ", extent, ", but axis '", axis->name,
            "' of state '", name, "' has extent ", value, "; reset the session to change it"});
    }
  }
}

i64 Arguments::evaluate(const AxleFormula& formula) const {
  if (formula.kind == AXLE_FORMULA_CONSTANT) return formula.left;
  const i64 left = extents_[formula.left];
  const i64 right = extents_[formula.right];
  if (left == unbound || right == unbound) return unbound;
  switch (formula.kind) {
    case AXLE_FORMULA_SUM:
      return left + right;
    case AXLE_FORMULA_PRODUCT:
      return left * right;
    case AXLE_FORMULA_CEIL_DIV:
      return left / right + (left % right != 0 ? 1 : 0);
    case AXLE_FORMULA_MIN:
      return std::min(left, right);
    case AXLE_FORMULA_MAX:
      return std::max(left, right);
    default:
      return std::max<i64>(left - right, 0);
  }
}

void Arguments::bind_inputs(const AxleFunctionInfo& function, const AxleTensor* inputs, i64 count,
                            std::span<const StateExtent> state, const Placement* placement) {
  check_count(function, inputs, count, function.input_count, "inputs");
  extents_.assign(function.dynamic_count, unbound);
  bind_shapes(function, inputs, 0, count);
  if (placement != nullptr) {
    extents_[placement->shard.start] = placement->start;
    if (placement->shard.whole >= 0) extents_[placement->shard.whole] = placement->whole;
  }
  bind_state(function, state);
  for (const AxleFormula& formula : std::span(function.formulas, function.formula_count)) {
    extents_.push_back(evaluate(formula));
  }
}

void Arguments::bind(const AxleFunctionInfo& function, const AxleTensor* arguments, i64 count,
                     std::span<const StateExtent> state, const Placement* placement) {
  check_argument_count(function, arguments, count);
  bind_inputs(function, arguments, function.input_count, state, placement);
  for (std::size_t i = 0; i < state.size(); ++i) {
    const i64 position = function.state_extents[i].after;
    if (position < 0 || extents_[position] <= state[i].axis->size) continue;
    fail(AXLE_INDEX_OUT_OF_RANGE,
         {"axis '", state[i].axis->name, "' of state '", state[i].state, "' would have extent ", extents_[position],
          ", but its bound is ", state[i].axis->size});
  }
  bind_shapes(function, arguments, function.input_count, count);
  data_.resize(count);
  bytes_.resize(count);
  for (i64 i = 0; i < count; ++i) {
    const AxleTensor& tensor = arguments[i];
    const i64 element_size = size_of(static_cast<DType>(tensor.dtype));
    data_[i] = tensor.data;
    bytes_[i] = checked_bytes(std::span(tensor.extents, tensor.rank), element_size, function.arguments[i].name);
    if (bytes_[i] == 0) continue;
    if (tensor.data == nullptr) fail(AXLE_INVALID_ARGUMENT, {label_of(function, i), " has null data"});
    if ((reinterpret_cast<std::uintptr_t>(tensor.data) & (element_size - 1)) != 0) {
      fail(AXLE_INVALID_ARGUMENT,
           {"the data of ", label_of(function, i), " is not aligned to ", element_size, " bytes"});
    }
  }
  check_overlap(function);
}

// In the order of addresses, an argument overlaps an earlier one only if it overlaps the one that reaches furthest.
void Arguments::check_overlap(const AxleFunctionInfo& function) {
  const auto begin = [&](i64 i) { return reinterpret_cast<std::uintptr_t>(data_[i]); };
  const auto end = [&](i64 i) { return i < 0 ? 0 : begin(i) + bytes_[i]; };
  by_address_.resize(data_.size());
  std::iota(by_address_.begin(), by_address_.end(), 0);
  std::ranges::sort(by_address_, {}, begin);
  i64 furthest = -1;
  i64 furthest_output = -1;
  for (const i64 i : by_address_) {
    if (bytes_[i] == 0) continue;
    const bool is_output = i >= function.input_count;
    if (const i64 other = is_output ? furthest : furthest_output; begin(i) < end(other)) {
      fail(AXLE_OVERLAPPING_BUFFERS, {label_of(function, std::max(i, other)), " overlaps ",
                                      label_of(function, std::min(i, other)), "; give it memory of its own"});
    }
    if (end(i) > end(furthest)) furthest = i;
    if (is_output) furthest_output = i;
  }
}

void Arguments::find_extents(const AxleTensorInfo& output, i64* extents) const {
  for (i64 i = 0; i < output.rank; ++i) {
    extents[i] = extent_of(output.axes[i]);
    if (extents[i] != unbound) continue;
    fail(AXLE_INVALID_ARGUMENT, {"axis '", output.axes[i].name, "' of output '", output.name,
                                 "' depends on state; ask axle_session_output_extents"});
  }
}

void find_output_extents(const AxleProgram* program, i64 function, const AxleTensor* inputs, i64 input_count,
                         i64 output, i64* extents, std::span<const StateExtent> state) {
  check_program(program);
  const AxleFunctionInfo& info = function_at(*program, function);
  if (output < 0 || output >= info.output_count) {
    fail(AXLE_INVALID_ARGUMENT,
         {"function '", info.name, "' has no output number ", output, "; it has ", info.output_count});
  }
  Arguments arguments;
  arguments.bind_inputs(info, inputs, input_count, state);
  const AxleTensorInfo& result = info.arguments[info.input_count + output];
  if (result.rank > 0) require(extents, "extents");
  arguments.find_extents(result, extents);
}

}  // namespace axle::runtime

int64_t axle_find_function(const AxleProgram* program, const char* name) {
  if (program == nullptr || name == nullptr || program->abi_version != AXLE_ABI_VERSION) return -1;
  for (int64_t i = 0; i < program->function_count; ++i) {
    if (std::strcmp(program->functions[i].name, name) == 0) return i;
  }
  return -1;
}

const char* axle_output_name(const AxleProgram* program, int64_t function, int64_t output) {
  if (program == nullptr || program->abi_version != AXLE_ABI_VERSION) return nullptr;
  if (function < 0 || function >= program->function_count) return nullptr;
  const AxleFunctionInfo& info = program->functions[function];
  return output < 0 || output >= info.output_count ? nullptr : info.arguments[info.input_count + output].name;
}

AxleStatus* axle_output_extents(const AxleProgram* program, int64_t function, const AxleTensor* inputs,
                                int64_t input_count, int64_t output, int64_t* extents) {
  using namespace axle::runtime;
  return guarded([&] { find_output_extents(program, function, inputs, input_count, output, extents, {}); });
}
