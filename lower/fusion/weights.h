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

  // Has the runtime pack each param that one of these groups' dots takes whole. The first dot to take a param decides
  // its one layout, through which everything else reads it.
  void pack_for(const std::vector<Group>& groups);

  std::int64_t position_of(ir::ParamOp param) const { return params_.lookup(param.getName()); }
  std::int64_t position_of(ir::ConstantOp constant);
  std::optional<std::size_t> paneled_axis_of(ir::ParamOp param) const;

 private:
  bool pack(mlir::Value operand, mlir::Value other);

  Program& program_;
  llvm::StringMap<std::int64_t> params_;
  llvm::DenseMap<mlir::Attribute, std::int64_t> constants_;
};

}  // namespace axle::lower
