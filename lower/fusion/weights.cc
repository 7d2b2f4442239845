#include "lower/fusion/weights.h"

#include "lower/passes/tensor_builder.h"

namespace axle::lower {

Weights::Weights(mlir::ModuleOp module, Program& program) : program_(program) {
  for (auto [position, weight] : llvm::enumerate(module.getOps<ir::WeightOp>())) {
    TensorType layout = weight.getType().getValue();
    for (Dim& dim : layout.dims) dim.extent = dim.size();
    params_[weight.getName()] = {static_cast<std::int64_t>(position), layout};
  }
}

std::int64_t Weights::position_of(ir::ConstantOp constant) {
  const auto [entry, is_new] = constants_.try_emplace(constant.getBytesAttr());
  if (is_new) entry->second = program_.add_constant(ir::type_of(constant), constant.getBytes());
  return entry->second;
}

std::optional<std::size_t> Weights::paneled_axis_of(ir::ParamOp param) const {
  const std::int64_t paneled = program_.get().weights[position_of(param)].paneled;
  return paneled > 0 ? std::optional<std::size_t>(paneled - 1) : std::nullopt;
}

void Weights::pack_for(const std::vector<Group>& groups) {
  for (const Group& group : groups) {
    // The dot of a chain or of a strip reads its weight one element at a time, from wherever it lies.
    if (group.reductions != 1 || mlir::isa_and_nonnull<ir::StripsOp>(group.loop)) continue;
    for (mlir::Operation* op : group.computed) {
      auto dot = mlir::dyn_cast<ir::DotOp>(op);
      if (dot && !pack(dot.getRight(), dot.getLeft(), false)) pack(dot.getLeft(), dot.getRight(), false);
    }
  }
}

bool Weights::has_flag(ir::ParamOp param, AxleWeightFlag flag) const {
  return (program_.get().weights[position_of(param)].flags & flag) != 0;
}

bool Weights::pack(mlir::Value operand, mlir::Value other, bool in_words) {
  // The longest axis that the other operand lacks, if panels pad it by less than half.
  const std::vector<Dim> own = ir::dims_not_in(ir::type_of(operand), ir::type_of(other));
  if (own.empty()) return false;
  std::vector<Dim> columns = {std::ranges::max(own, {}, &Dim::size)};
  const std::int64_t size = columns.front().size();
  if (size == 0 || 2 * llvm::alignTo(size, AXLE_PANEL) > 3 * static_cast<std::uint64_t>(size)) return false;
  ir::ParamOp param = param_behind(operand, columns);
  if (!param || program_.get().weights[position_of(param)].kind != AXLE_READ_ONLY) return false;
  const TensorType& type = ir::type_of(param);
  const std::size_t axis = type.find(columns.front().name) - type.dims.data();
  if (in_words && type.dims.size() != 2) return false;
  // A filter's channels go innermost, where a dot leaves those of its result, unless they are fewer than its taps.
  const std::vector<Dim> others = ir::dims_not_in(type, {type.dtype, columns});
  const bool rotates = has_overlapping_windows(other) && others.size() > 1 &&
                       std::ranges::max_element(others, {}, &Dim::size) == others.begin();
  const std::int64_t flags = in_words ? AXLE_IN_WORDS : rotates ? AXLE_ROTATED : 0;
  if (!paneled_axis_of(param)) program_.pack_weight(position_of(param), static_cast<std::int64_t>(axis), flags);
  return !in_words || (has_flag(param, AXLE_IN_WORDS) && paneled_axis_of(param) == axis);
}

}  // namespace axle::lower
