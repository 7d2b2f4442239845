// Removes copies, by computing what they copy in the buffer that they copy it to.
#pragma once

#include "lower/dialect/tile.h"

namespace axle::lower {

// Each of `copies` is the first write to its buffer, and stores a whole tensor; weights are written only after all
// their reads and all checks. Where a copy reads a temporary of its own layout, the temporary becomes the copy's buffer
// if some order of the nests keeps both of those rules. Otherwise the copy stays.
void remove_copies(tile::ProgramOp program, llvm::ArrayRef<tile::WriteOp> copies);

}  // namespace axle::lower
