// Writes the formulas of a planned group, at the builder's place.
#pragma once

#include "lower/fusion/group.h"
#include "lower/fusion/serial_nests.h"
#include "lower/fusion/storage.h"

namespace axle::lower {

// One nest with all the group's effects. Gives those of its writes that may only copy one buffer to another.
llvm::SmallVector<tile::WriteOp> write_nest(tile::Builder& b, Group& group, const StorageMap& storage,
                                            mlir::Value fault);

// One nest that copies the value.
tile::WriteOp write_copy(tile::Builder& b, mlir::Value value, const Storage& from, const Storage& to);

// One element, within a nest whose loop variables are `at`.
mlir::Value write_element(tile::Builder& b, Group& group, const StorageMap& storage, mlir::Value value,
                          const NamedIndices& at);

}  // namespace axle::lower
