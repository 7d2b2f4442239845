// From the arena graph to the axle dialect.
#pragma once

#include <axle/graph.h>

#include "lower/dialect/axle.h"

namespace axle::lower {

// Each function gets all its inputs, and of the other nodes those that its outputs depend on.
mlir::OwningOpRef<mlir::ModuleOp> import_graph(const graph::Graph& graph, mlir::MLIRContext* context);

}  // namespace axle::lower
