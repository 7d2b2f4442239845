// The reference target: a naive evaluator that shares no code with the back ends, and that they are tested against.
#pragma once

#include <memory>

#include <axle/abi.h>
#include <mlir/IR/BuiltinOps.h>

namespace axle::lower {

// `module` is a verified model whose composites are inlined. The program does not refer to it.
std::shared_ptr<const AxleProgram> load_reference(mlir::ModuleOp module);

}  // namespace axle::lower
