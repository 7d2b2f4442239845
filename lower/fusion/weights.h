// Where params and constants are among a program's weights, and how they lie.
#pragma once

#include <optional>

#include <llvm/ADT/StringMap.h>

#include "lower/fusion/group.h"
#include "lower/program.h"

namespace axle::lower {

class Weights {
 public:
  Weights(mlir::ModuleOp module, Program& program);

  // Has the runtime pack each read-only param that one of these groups' dots takes whole. The first dot to take a
  // param decides its one layout, through which everything else reads it.
  void pack_for(const std::vector<Group>& groups);

  // The same for one operand of a dot. Gives whether it is a packed param, and if `in_words`, packed in words.
  bool pack(mlir::Value operand, mlir::Value other, bool in_words);

  std::int64_t position_of(llvm::StringRef name) const { return params_.at(name).first; }
  std::int64_t position_of(ir::ParamOp param) const { return position_of(param.getName()); }
  std::int64_t position_of_state_extents() const { return params_.size(); }
  std::int64_t position_of(ir::ConstantOp constant);
  // State lies at its bounds, so its elements keep their places as its extents change.
  const TensorType& layout_of(llvm::StringRef name) const { return params_.at(name).second; }
  std::optional<std::size_t> paneled_axis_of(ir::ParamOp param) const;
  bool has_flag(ir::ParamOp param, AxleWeightFlag flag) const;

 private:
  Program& program_;
  llvm::StringMap<std::pair<std::int64_t, TensorType>> params_;
  llvm::DenseMap<mlir::Attribute, std::int64_t> constants_;
};

}  // namespace axle::lower
