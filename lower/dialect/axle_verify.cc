// The verifiers of the axle dialect. They apply the same rules as tracing does.
#include <axle/infer.h>
#include <axle/limits.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringSet.h>

#include "lower/dialect/axle.h"
#include "lower/dialect/state_extents.h"

namespace axle::ir {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::success;

bool has_same_axes(const TensorType& a, const TensorType& b) { return std::ranges::is_permutation(a.dims, b.dims); }

LogicalResult gives(Operation* op, const Inferred& inferred, unsigned result = 0) {
  if (const auto* error = std::get_if<TypeError>(&inferred)) {
    return op->emitOpError() << name_of(error->kind) << ": " << error->message;
  }
  const auto& expected = std::get<TensorType>(inferred);
  const TensorType& found = type_of(op->getResult(result));
  if (expected.dtype == found.dtype && has_same_axes(expected, found)) return success();
  return op->emitOpError() << "gives " << expected.to_string() << ", not " << found.to_string();
}

LogicalResult require(Operation* op, bool holds, const llvm::Twine& message) {
  return holds ? success() : op->emitOpError(message);
}

LogicalResult require_identifier(Operation* op, llvm::StringRef name) {
  return require(op, is_identifier(name), "has the name '" + name + "', which is no C identifier");
}

bool is_representable(mlir::Attribute number, DType dtype) {
  if (const auto integer = mlir::dyn_cast<mlir::IntegerAttr>(number)) {
    const std::int64_t value = integer.getInt();
    if (dtype == DType::boolean || dtype == DType::u8) return llvm::isUIntN(dtype == DType::u8 ? 8 : 1, value);
    return !is_float(dtype) && llvm::isIntN(8 * size_of(dtype), value);
  }
  return is_float(dtype);
}

}  // namespace

LogicalResult WeightOp::verify() {
  const TensorType type = getType().getValue();
  if (getName().empty() || getName().contains('\0') || std::cmp_greater(getName().size(), limits::name_bytes)) {
    return emitOpError() << "needs a name of 1 to " << limits::name_bytes << " bytes, none of them zero";
  }
  const auto is_allowed = [&](const Dim& dim) {
    return dim.extent.is_static() || (getState() && !dim.extent.origin().empty());
  };
  return require(*this, llvm::all_of(type.dims, is_allowed),
                 getState() ? "cannot have computed extents" : "must have static extents");
}

LogicalResult FuncOp::verify() { return require_identifier(*this, getName()); }
LogicalResult InputOp::verify() { return require_identifier(*this, getName()); }
LogicalResult OutputOp::verify() { return require_identifier(*this, getName()); }
LogicalResult ParamOp::verify() { return require(*this, !getName().empty(), "needs a name"); }

LogicalResult FullOp::verify() {
  const DType dtype = type_of(*this).dtype;
  return require(*this, is_representable(getValue(), dtype),
                 "DTypeMismatch: the number is no " + llvm::Twine(name_of(dtype)));
}

LogicalResult ConstantOp::verify() {
  const TensorType& type = type_of(*this);
  const Extent bytes = type.element_count() * size_of(type.dtype);
  return require(*this, bytes == static_cast<std::int64_t>(getBytes().size()),
                 "has " + llvm::Twine(getBytes().size()) + " bytes, but its type has " + bytes.to_string());
}

LogicalResult IotaOp::verify() {
  const TensorType& type = type_of(*this);
  return require(*this, type.dtype == DType::i32 && type.dims.size() == 1, "gives i32 with one axis");
}

LogicalResult ExtentOp::verify() {
  if (getExtent().bound() > limits::extent) return emitOpError() << "is above the limit of " << limits::extent;
  return gives(*this, TensorType{DType::i32, {}});
}

LogicalResult MapOp::verify() {
  if (getInputs().size() != info_of(getKind()).operands) {
    return emitOpError() << name_of(getKind()) << " takes " << info_of(getKind()).operands << " operands";
  }
  std::vector<TensorType> operands;
  for (const mlir::Value input : getInputs()) operands.push_back(type_of(input));
  const bool is_cast = getKind() == ScalarOp::cast;
  if (failed(gives(*this, is_cast ? infer_cast(operands[0], type_of(*this).dtype) : infer_map(getKind(), operands)))) {
    return mlir::failure();
  }
  return require(*this,
                 llvm::all_of(operands, [&](const TensorType& type) { return has_same_axes(type, type_of(*this)); }),
                 "ShapeMismatch: an operand lacks some of the result's axes; broadcast it first");
}

LogicalResult ReduceOp::verify() {
  return gives(*this, infer_reduce(getKind(), type_of(getInput()), names_in(getAxes())));
}

LogicalResult DotOp::verify() {
  return gives(*this, infer_dot(type_of(getLeft()), type_of(getRight()), names_in(getAxes()), type_of(*this).dtype));
}

LogicalResult GatherOp::verify() {
  return gives(*this, infer_gather(type_of(getTable()), type_of(getIds()), getAxis()));
}

LogicalResult ScatterOp::verify() {
  const TensorType& base = type_of(getBase());
  if (failed(gives(*this, infer_scatter(getAdds(), base, type_of(getIds()), type_of(getUpdates()), getAxis())))) {
    return mlir::failure();
  }
  const rules::Names added = signature_of(type_of(getIds())).axes.without(signature_of(base).axes.without({getAxis()}));
  return require(*this, std::ranges::is_permutation(names_in(getOver()), added), "must go over the ids' new axes");
}

LogicalResult CumsumOp::verify() { return gives(*this, infer_cumsum(type_of(getInput()), getAxis())); }

LogicalResult TopKOp::verify() {
  const Dim* best = type_of(*this).find(getBest());
  if (best == nullptr) return emitOpError("AxisNotFound: its result has no axis '") << getBest() << "'";
  return gives(*this, infer_top_k(type_of(getInput()), getAxis(), *best));
}

LogicalResult WriteOp::verify() {
  if (type_of(getPart()).find(getAxis()) == nullptr) return emitOpError("AxisNotFound: the part lacks the axis");
  return gives(*this, infer_write(type_of(getInput()), type_of(getPart()), getAxis(), type_of(getStart())));
}

LogicalResult ConcatOp::verify() {
  const auto parts = llvm::map_to_vector<2>(getParts(), [](mlir::Value part) { return type_of(part); });
  return gives(*this, infer_concat(getAxis(), parts));
}

LogicalResult SliceOp::verify() {
  return gives(*this, infer_slice(type_of(getInput()), dim_named(type_of(*this), getAxis()), type_of(getStart())));
}

LogicalResult SplitOp::verify() {
  return gives(*this, infer_split(type_of(getInput()), getAxis(), dims_named(type_of(*this), getParts())));
}

LogicalResult MergeOp::verify() {
  return gives(*this, infer_merge(type_of(getInput()), getAxis(), names_in(getParts())));
}

LogicalResult WindowOp::verify() {
  if (!is_representable(getFill(), type_of(*this).dtype))
    return emitOpError("DTypeMismatch: the fill is no ") << name_of(type_of(*this).dtype);
  return gives(*this, infer_window(type_of(getInput()), getAxis(), dim_named(type_of(*this), getTap()), slide()));
}

LogicalResult RenameOp::verify() {
  const TensorType& input = type_of(getInput());
  const std::vector<Dim> from = dims_not_in(input, type_of(*this));
  const std::vector<Dim> to = dims_not_in(type_of(*this), input);
  if (from.empty() || to.empty()) return gives(*this, input);
  return gives(*this, infer_rename(input, from[0].name, to[0].name));
}

LogicalResult OrderOp::verify() {
  std::vector<std::string_view> axes;
  for (const Dim& dim : type_of(*this).dims) axes.emplace_back(dim.name);
  return gives(*this, infer_order(type_of(getInput()), axes));
}

LogicalResult BroadcastOp::verify() {
  return gives(*this, infer_broadcast(type_of(getInput()), dims_not_in(type_of(*this), type_of(getInput()))));
}

LogicalResult GradOp::verify() { return gives(*this, infer_grad(type_of(getLoss()), type_of(getInput()))); }

LogicalResult CompositeOp::verify() {
  auto yield = mlir::dyn_cast<YieldOp>(getBody()->back());
  if (!yield || yield.getValues().size() != 1) return emitOpError("must end by yielding its result");
  return require(*this, yield.getValues()[0].getType() == getType(), "yields another type than it gives");
}

LogicalResult ScanOp::verify() {
  if (failed(require_identifier(*this, getAxis()))) return mlir::failure();
  if (getExtent().bound() > limits::extent) return emitOpError() << "is longer than the limit of " << limits::extent;
  if (getBody()->empty() || !mlir::isa<NextOp>(getBody()->back())) return emitOpError("must end with an axle.next");
  const mlir::OperandRange carries = next().getCarries();
  const auto own = llvm::map_to_vector(getOps<CarryOp>(), [](CarryOp carry) -> mlir::Value { return carry; });
  if (!std::ranges::is_permutation(own, llvm::to_vector(carries)) || carries.size() != next().getNexts().size())
    return emitOpError("must give each of its carries one next value");
  if (getNumResults() != carries.size() + next().getStacked().size())
    return emitOpError("must have a result for each carry and each stacked value");
  unsigned result = 0;
  for (const auto [carry, after] : llvm::zip(carries, next().getNexts())) {
    if (failed(gives(*this, infer_scan_carry(type_of(carry), type_of(after)), result++))) return mlir::failure();
  }
  for (const mlir::Value y : next().getStacked()) {
    const std::vector<Dim>& dims = type_of(getResult(result)).dims;
    const Dim along = {dims.empty() ? getAxis().str() : dims.front().name, getExtent()};
    if (failed(gives(*this, infer_scan_stack(type_of(y), along), result++))) return mlir::failure();
  }
  return success();
}

LogicalResult PositionOp::verify() { return gives(*this, TensorType{DType::i32, {}}); }

LogicalResult CarryOp::verify() {
  if (getFirst().getParentBlock() == (*this)->getBlock()) return emitOpError("must start from a value before its scan");
  return gives(*this, type_of(getFirst()));
}

LogicalResult ExpSumOp::verify() {
  if (!is_float(type_of(getInput()).dtype)) return emitOpError("DTypeMismatch: takes a float tensor");
  return gives(*this, infer_reduce(Reduction::sum, type_of(getInput()), names_in(getAxes())));
}

LogicalResult ExpDotOp::verify() {
  return gives(*this,
               infer_dot(type_of(getInput()), type_of(getValues()), names_in(getAxes()), type_of(getInput()).dtype));
}

LogicalResult CheckOp::verify() {
  const TensorType number = {DType::i64, {}};
  return require(*this,
                 type_of(getFailed()) == TensorType{DType::boolean, {}} && type_of(getValue()) == number &&
                     type_of(getBound()) == number,
                 "takes a bool and two i64 scalars");
}

namespace {

LogicalResult verify_update(UpdateOp update, mlir::Type weight) {
  if (!weight) return update.emitOpError("has no axle.weight of its name");
  const Inferred after = infer_update(mlir::cast<NamedType>(weight).getValue(), type_of(update.getValue()));
  return std::holds_alternative<TypeError>(after) ? gives(update, after) : success();
}

LogicalResult verify_function(FuncOp function, const llvm::StringMap<mlir::Type>& weights) {
  const std::vector<Extent> dynamic = dynamic_extents(function);
  llvm::StringSet<> origins;
  for (const Extent& extent : input_extents(function)) {
    if (extent.origin().empty())
      return function.emitOpError("has an input with the computed extent ") << extent.to_string();
    if (!origins.insert(extent.origin()).second) {
      return function.emitOpError("has two bounds for the dynamic axis '") << extent.origin() << "'";
    }
  }
  llvm::StringSet<> arguments;
  llvm::StringSet<> updated;
  const auto verify_op = [&](Operation* op) -> LogicalResult {
    if (!mlir::isa<AxleDialect>(op->getDialect()) ||
        mlir::isa<AllReduceOp, CheckOp, ExpSumOp, ExpDotOp, StripsOp, PadOp, PackOp, WordDotOp>(op)) {
      return op->emitOpError("cannot be written in a model");
    }
    if (mlir::isa<InputOp, OutputOp>(op)) {
      const llvm::StringRef name = op->getAttrOfType<mlir::StringAttr>("name");
      if (!arguments.insert(name).second) return op->emitOpError("repeats the argument name '") << name << "'";
    }
    if (auto param = mlir::dyn_cast<ParamOp>(op); param && weights.lookup(param.getName()) != param.getType()) {
      return op->emitOpError("has no axle.weight of its name and type");
    }
    if (auto update = mlir::dyn_cast<UpdateOp>(op)) {
      if (!updated.insert(update.getName()).second) return op->emitOpError("repeats a name");
      return verify_update(update, weights.lookup(update.getName()));
    }
    std::vector<Dim> dims = op->getNumResults() == 0 ? std::vector<Dim>() : type_of(op->getResult(0)).dims;
    if (const auto extent = op->getAttrOfType<ExtentAttr>("extent")) dims.push_back({"", extent.getValue()});
    const auto is_known = [&](const Extent& extent) { return llvm::is_contained(dynamic, extent); };
    for (const Dim& dim : dims) {
      if (!llvm::all_of(dim.extent.variables(), is_known)) {
        return op->emitOpError("has the extent ") << dim.extent.to_string() << ", which no input of the function has";
      }
    }
    return success();
  };
  if (function.getBody()->walk([&](Operation* op) { return mlir::WalkResult(verify_op(op)); }).wasInterrupted())
    return mlir::failure();
  return require(function, !function.getOps<OutputOp>().empty() || !updated.empty(), "has no output");
}

}  // namespace

LogicalResult verify_model(mlir::ModuleOp module) {
  if (failed(require_identifier(module, module.getName().value_or("")))) return mlir::failure();
  llvm::StringMap<mlir::Type> weights;
  for (WeightOp weight : module.getOps<WeightOp>()) {
    if (!weights.try_emplace(weight.getName(), weight.getType()).second) return weight.emitOpError("repeats a name");
    if (weight.getFlags() != 0) return weight.emitOpError("cannot have flags in a model");
  }
  llvm::StringSet<> functions;
  for (Operation& op : module.getOps()) {
    if (mlir::isa<WeightOp>(op)) continue;
    auto function = mlir::dyn_cast<FuncOp>(op);
    if (!function) return op.emitOpError("cannot stand outside a function");
    if (!functions.insert(function.getName()).second) return op.emitOpError("repeats a name");
    if (failed(verify_function(function, weights)) || failed(verify_state_extents(function))) return mlir::failure();
  }
  return require(module, !functions.empty(), "has no function");
}

}  // namespace axle::ir
