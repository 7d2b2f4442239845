#include "lower/dialect/state_extents.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/StringSet.h>

namespace axle::ir {
namespace {

// One axis of one state, as a function treats it.
struct StateAxis {
  llvm::StringRef state;
  const Dim* dim;
  bool is_read;
  UpdateOp update;

  Extent after() const { return update ? type_of(UpdateOp(update).getValue()).find(dim->name)->extent : dim->extent; }
};

std::vector<StateAxis> axes_with(const Extent& extent, FuncOp function) {
  llvm::StringSet<> read;
  function.walk([&](ParamOp param) { read.insert(param.getName()); });
  llvm::StringMap<UpdateOp> updates;
  for (UpdateOp update : function.getOps<UpdateOp>()) updates[update.getName()] = update;
  std::vector<StateAxis> axes;
  for (WeightOp weight : function.getParentOp().getOps<WeightOp>()) {
    const llvm::StringRef name = weight.getName();
    for (const Dim& dim : weight.getType().getValue().dims) {
      if (dim.extent == extent) axes.push_back({name, &dim, read.contains(name), updates.lookup(name)});
    }
  }
  return axes;
}

}  // namespace

std::vector<StateExtentUse> state_extent_uses(FuncOp function) {
  std::vector<StateExtentUse> uses;
  for (const Extent& extent : state_extents(function.getParentOp())) {
    StateExtentUse use = {extent, false, std::nullopt};
    bool leaves_some = false;
    for (const StateAxis& axis : axes_with(extent, function)) {
      use.is_needed |= axis.is_read;
      leaves_some |= !axis.update;
      if (axis.update) use.after = axis.after();
    }
    use.is_needed |= use.after.has_value() && leaves_some;
    uses.push_back(use);
  }
  return uses;
}

mlir::LogicalResult verify_state_extents(FuncOp function) {
  const std::vector<Extent> given = input_extents(function);
  for (const Extent& extent : state_extents(function.getParentOp())) {
    const std::vector<StateAxis> axes = axes_with(extent, function);
    const auto changed = llvm::find_if(axes, [&](const StateAxis& axis) { return axis.after() != extent; });
    if (changed == axes.end()) continue;
    const auto refuse = [&] {
      return mlir::emitError(changed->update->getLoc())
             << "ShapeMismatch in update: '" << changed->state << "' gets " << changed->dim->name << " = "
             << changed->after().to_string() << ", but shares " << extent.to_string() << " with ";
    };
    for (const StateAxis& other : axes) {
      if (other.after() != changed->after()) {
        return refuse() << "'" << other.state << "'; update both alike, or give one's axis another name";
      }
      if (other.is_read && llvm::is_contained(given, extent)) {
        return refuse() << "an input; give the input's axis another name or bound";
      }
    }
  }
  return mlir::success();
}

}  // namespace axle::ir
