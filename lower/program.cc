#include "lower/program.h"

#include <algorithm>

#include <llvm/ADT/SetVector.h>

namespace axle::lower {
namespace {

template <class T>
std::int64_t append(std::vector<T>& items, const T& item, const T*& data, std::int64_t& count) {
  items.push_back(item);
  data = items.data();
  return count++;
}

// The input or param nearest to `value`, which is the one to look at when a check of the value fails.
std::string_view argument_behind(mlir::Value value) {
  constexpr std::size_t search_limit = 64;
  llvm::SetVector<mlir::Operation*> reached;
  reached.insert(value.getDefiningOp());
  for (std::size_t i = 0; i < std::min(reached.size(), search_limit); ++i) {
    if (auto input = mlir::dyn_cast<ir::InputOp>(reached[i])) return input.getName();
    if (auto param = mlir::dyn_cast<ir::ParamOp>(reached[i])) return param.getName();
    auto map = mlir::dyn_cast<ir::MapOp>(reached[i]);
    const bool has_condition = map && map.getKind() == ScalarOp::where;
    for (const mlir::Value operand : reached[i]->getOperands().drop_front(has_condition ? 1 : 0)) {
      reached.insert(operand.getDefiningOp());
    }
  }
  return "";
}

}  // namespace

Program::Program(mlir::ModuleOp module, AxleTarget target) {
  program_.abi_version = AXLE_ABI_VERSION;
  program_.name = keep(module.getName().value_or(""));
  program_.target = target;
  for (ir::WeightOp weight : module.getOps<ir::WeightOp>()) {
    append(weights_, describe(weight.getName(), weight.getType().getValue(), {}), program_.weights,
           program_.weight_count);
  }
  std::vector<AxleFunctionInfo> functions;
  for (ir::FuncOp function : module.getOps<ir::FuncOp>()) {
    const std::vector<Extent> dynamic = ir::dynamic_extents(function);
    std::vector<AxleTensorInfo> arguments;
    for (ir::InputOp input : function.getOps<ir::InputOp>()) {
      arguments.push_back(describe(input.getName(), ir::type_of(input), dynamic));
    }
    const std::int64_t inputs = std::ssize(arguments);
    for (ir::OutputOp output : function.getOps<ir::OutputOp>()) {
      arguments.push_back(describe(output.getName(), ir::type_of(output.getValue()), dynamic));
    }
    functions.push_back(
        {keep(function.getName()), inputs, std::ssize(arguments) - inputs, keep(arguments), std::ssize(dynamic)});
  }
  program_.function_count = std::ssize(functions);
  program_.functions = keep(functions);
}

AxleTensorInfo Program::describe(std::string_view name, const TensorType& type, std::span<const Extent> dynamic) {
  std::vector<AxleAxisInfo> axes;
  axes.reserve(type.dims.size());
  for (const Dim& dim : type.dims) {
    const std::int64_t position =
        dim.extent.is_static() ? -1 : std::ranges::find(dynamic, dim.extent) - dynamic.begin();
    axes.push_back({keep(dim.name), dim.size(), position});
  }
  return {keep(name), static_cast<std::int64_t>(type.dtype), std::ssize(axes), keep(axes), nullptr};
}

std::int64_t Program::add_check(mlir::Operation* op) {
  AxleCheckKind kind = AXLE_CHECK_DIVISOR;
  std::string_view axis;
  if (auto gather = mlir::dyn_cast<ir::GatherOp>(op)) {
    kind = AXLE_CHECK_INDEX;
    axis = gather.getAxis();
  } else if (auto slice = mlir::dyn_cast<ir::SliceOp>(op)) {
    kind = AXLE_CHECK_SLICE;
    axis = slice.getAxis();
  } else if (auto reduce = mlir::dyn_cast<ir::ReduceOp>(op)) {
    kind = AXLE_CHECK_NOT_EMPTY;
    axis = ir::names_in(reduce.getAxes()).front();
  }
  const AxleCheckInfo check = {kind, keep(argument_behind(op->getOperands().back())), keep(axis),
                               keep(ir::source_of(op->getLoc()))};
  return 1 + append(checks_, check, program_.checks, program_.check_count);
}

std::int64_t Program::add_constant(const TensorType& type, std::string_view bytes) {
  AxleTensorInfo constant = describe("", type, {});
  constant.data = keep(bytes);
  return append(weights_, constant, program_.weights, program_.weight_count);
}

void Program::add_variant(const AxleVariant& variant) {
  append(variants_, variant, program_.variants, program_.variant_count);
}

void Program::add_image(const AxleImage& image) { append(images_, image, program_.images, program_.image_count); }

const char* Program::keep(std::string_view text) {
  char* copy = storage_.Allocate<char>(text.size() + 1);
  *std::ranges::copy(text, copy).out = '\0';
  return copy;
}

}  // namespace axle::lower
