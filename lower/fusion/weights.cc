#include "lower/fusion/weights.h"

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
    if (group.reductions != 1 || group.loop) continue;
    for (mlir::Operation* op : group.computed) {
      auto dot = mlir::dyn_cast<ir::DotOp>(op);
      if (dot && !pack(dot.getRight(), dot.getLeft())) pack(dot.getLeft(), dot.getRight());
    }
  }
}

bool Weights::pack(mlir::Value operand, mlir::Value other) {
  // The longest axis that the other operand lacks, if panels pad it by less than half.
  const std::vector<Dim> own = ir::dims_not_in(ir::type_of(operand), ir::type_of(other));
  if (own.empty()) return false;
  Dim columns = std::ranges::max(own, {}, &Dim::size);
  if (columns.size() == 0 ||
      2 * llvm::alignTo(columns.size(), AXLE_PANEL) > 3 * static_cast<std::uint64_t>(columns.size()))
    return false;
  for (mlir::Operation* op = operand.getDefiningOp(); op->getNumOperands() == 1; op = operand.getDefiningOp()) {
    auto map = mlir::dyn_cast<ir::MapOp>(op);
    if (!mlir::isa<ir::RenameOp>(op) && (!map || map.getKind() != ScalarOp::cast)) return false;
    const TensorType& input = ir::type_of(op->getOperand(0));
    if (input.find(columns.name) == nullptr) columns = ir::dims_not_in(input, ir::type_of(operand))[0];
    operand = op->getOperand(0);
  }
  auto param = operand.getDefiningOp<ir::ParamOp>();
  if (!param || program_.get().weights[position_of(param)].kind != AXLE_READ_ONLY) return false;
  const TensorType& type = ir::type_of(param);
  if (!paneled_axis_of(param)) program_.pack_weight(position_of(param), type.find(columns.name) - type.dims.data());
  return true;
}

}  // namespace axle::lower
