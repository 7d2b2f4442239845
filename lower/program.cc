#include "lower/program.h"

#include <algorithm>

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringSet.h>

#include "lower/dialect/state_extents.h"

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

// The numbers by which the runtime knows some dynamic extents, and all that are computed from them.
class Program::Extents {
 public:
  explicit Extents(std::vector<Extent> given) : known_(std::move(given)) {}

  const std::vector<AxleFormula>& formulas() const { return formulas_; }

  // Adds formulas if the extent is new.
  std::int64_t position_of(const Extent& extent) {
    if (const auto found = llvm::find(known_, extent); found != known_.end()) return found - known_.begin();
    if (extent.is_static()) return add(extent, {AXLE_FORMULA_CONSTANT, extent.constant(), 0});
    Extent others = extent.constant();
    for (const Extent::Term& term : extent.terms().subspan(1))
      others = others + product(term.coefficient, term.factors);
    const auto& [coefficient, factors] = extent.terms().front();
    if (others != 0) return add(extent, AXLE_FORMULA_SUM, product(coefficient, factors), others);
    const Extent::Factor& factor = *factors.front();
    const Extent rest = product(coefficient, std::span(factors).subspan(1));
    if (rest != 1) return add(extent, AXLE_FORMULA_PRODUCT, Extent(factor), rest);
    return add(extent, formula_kind(factor.kind), factor.left, factor.right);
  }

 private:
  static Extent product(Extent result, std::span<const std::shared_ptr<const Extent::Factor>> factors) {
    for (const auto& factor : factors) result = result * Extent(*factor);
    return result;
  }

  static AxleFormulaKind formula_kind(Extent::Factor::Kind kind) {
    switch (kind) {
      case Extent::Factor::Kind::ceil_div:
        return AXLE_FORMULA_CEIL_DIV;
      case Extent::Factor::Kind::min:
        return AXLE_FORMULA_MIN;
      case Extent::Factor::Kind::max:
        return AXLE_FORMULA_MAX;
      case Extent::Factor::Kind::excess:
        return AXLE_FORMULA_EXCESS;
      case Extent::Factor::Kind::dynamic:
        break;
    }
    llvm_unreachable("the verifier lets no extent pass that neither an input nor state gives");
  }

  std::int64_t add(const Extent& extent, AxleFormulaKind kind, const Extent& left, const Extent& right) {
    return add(extent, {kind, position_of(left), position_of(right)});
  }

  std::int64_t add(const Extent& extent, const AxleFormula& formula) {
    formulas_.push_back(formula);
    known_.push_back(extent);
    return std::ssize(known_) - 1;
  }

  std::vector<Extent> known_;
  std::vector<AxleFormula> formulas_;
};

Program::Program(mlir::ModuleOp module, AxleTarget target) {
  program_.abi_version = AXLE_ABI_VERSION;
  program_.name = keep(module.getName().value_or(""));
  program_.target = target;
  add_weights(module);
  describe_functions(module);
}

void Program::set_sharding(mlir::ModuleOp module, std::string_view axis) {
  describe_functions(module);
  std::vector<AxleShard> shards;
  for (const ir::FuncOp function : module.getOps<ir::FuncOp>()) {
    AxleShard& shard = shards.emplace_back(AxleShard{-1, -1, -1, 0});
    const auto attribute = function->getAttrOfType<ir::ExtentAttr>(ir::sharded_attribute);
    if (!attribute) continue;
    const Extent whole = attribute.getValue();
    Extents extents(ir::dynamic_extents(function));
    shard = {extents.position_of(ir::shard_part(whole)), extents.position_of(ir::shard_start(whole)),
             whole.is_static() ? -1 : extents.position_of(whole), whole.bound()};
  }
  sharding_ = {keep(axis), 0, keep(shards)};
  program_.sharding = &sharding_;
}

void Program::describe_functions(mlir::ModuleOp module) {
  std::vector<AxleFunctionInfo> functions;
  for (const ir::FuncOp function : module.getOps<ir::FuncOp>()) functions.push_back(describe(function));
  program_.function_count = std::ssize(functions);
  program_.functions = keep(functions);
}

void Program::add_weights(mlir::ModuleOp module) {
  llvm::StringSet<> updated;
  module.walk([&](ir::UpdateOp update) { updated.insert(update.getName()); });
  const std::vector<Extent> of_state = ir::state_extents(module);
  Extents dynamic(of_state);
  const auto add = [&](std::string_view name, const TensorType& type, AxleWeightKind kind) {
    AxleTensorInfo weight = describe(name, type, dynamic);
    weight.kind = kind;
    append(weights_, weight, program_.weights, program_.weight_count);
  };
  for (ir::WeightOp weight : module.getOps<ir::WeightOp>()) {
    const AxleWeightKind as_param = updated.contains(weight.getName()) ? AXLE_UPDATED_PARAM : AXLE_READ_ONLY;
    add(weight.getName(), weight.getType().getValue(), weight.getState() ? AXLE_STATE : as_param);
    weights_.back().flags = static_cast<std::int64_t>(weight.getFlags());
    if (const auto fields = weight.getInitial())
      weights_.back().initial = {static_cast<std::int64_t>((*fields)[0]), (*fields)[1], (*fields)[2]};
  }
  if (!of_state.empty()) add("", {DType::i64, {{"extent", std::ssize(of_state)}}}, AXLE_STATE_EXTENTS);
}

AxleFunctionInfo Program::describe(ir::FuncOp function) {
  const std::vector<Extent> given = ir::dynamic_extents(function);
  Extents dynamic(given);
  std::vector<AxleTensorInfo> arguments;
  for (ir::InputOp input : function.getOps<ir::InputOp>()) {
    arguments.push_back(describe(input.getName(), ir::type_of(input), dynamic));
  }
  const std::int64_t inputs = std::ssize(arguments);
  for (ir::OutputOp output : function.getOps<ir::OutputOp>()) {
    arguments.push_back(describe(output.getName(), ir::type_of(output.getValue()), dynamic));
  }
  const std::vector<Extent> from_inputs = ir::input_extents(function);
  std::vector<AxleStateExtent> state;
  for (const ir::StateExtentUse& use : ir::state_extent_uses(function)) {
    const bool is_taken = use.is_needed || !llvm::is_contained(from_inputs, use.extent);
    state.push_back(
        {is_taken ? dynamic.position_of(use.extent) : -1, use.after ? dynamic.position_of(*use.after) : -1});
  }
  return {keep(function.getName()),
          inputs,
          std::ssize(arguments) - inputs,
          keep(arguments),
          std::ssize(given),
          std::ssize(dynamic.formulas()),
          keep(dynamic.formulas()),
          std::ssize(state),
          keep(state)};
}

AxleTensorInfo Program::describe(std::string_view name, const TensorType& type, Extents& dynamic) {
  std::vector<AxleAxisInfo> axes;
  axes.reserve(type.dims.size());
  for (const Dim& dim : type.dims) {
    axes.push_back({keep(dim.name), dim.size(), dim.extent.is_static() ? -1 : dynamic.position_of(dim.extent)});
  }
  return {
      keep(name), static_cast<std::int64_t>(type.dtype), std::ssize(axes), keep(axes), nullptr, 0, AXLE_READ_ONLY, {},
      0};
}

std::int64_t Program::add_check(mlir::Operation* op) {
  AxleCheckKind kind = AXLE_CHECK_DIVISOR;
  std::string_view axis;
  if (auto gather = mlir::dyn_cast<ir::GatherOp>(op)) {
    kind = AXLE_CHECK_INDEX;
    axis = gather.getAxis();
  } else if (auto scatter = mlir::dyn_cast<ir::ScatterOp>(op)) {
    kind = AXLE_CHECK_INDEX;
    axis = scatter.getAxis();
  } else if (auto top = mlir::dyn_cast<ir::TopKOp>(op)) {
    kind = AXLE_CHECK_TOP_K;
    axis = top.getAxis();
  } else if (auto write = mlir::dyn_cast<ir::WriteOp>(op)) {
    kind = AXLE_CHECK_RANGE;
    axis = write.getAxis();
  } else if (auto slice = mlir::dyn_cast<ir::SliceOp>(op)) {
    kind = AXLE_CHECK_RANGE;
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
  Extents none({});
  AxleTensorInfo constant = describe("", type, none);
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
