// Lowers dots and chains to wgmma, on the slices of a StageRing.
#pragma once

#include "lower/cuda/stage_ring.h"
#include "lower/cuda/staged_loop.h"

namespace axle::lower {

// A warp hands its sums to the region of a tile.group_dot through this much shared memory.
inline constexpr int piece_bytes_of_warp = 16 * 64 * 4;

// `block` is a team, whose shared memory is where those pieces start. `lower_region` lowers the region for one warp.
void lower_group_dot(const ThreadBlock& block, StageRing& ring, lanes::Lanes team, tile::GroupDotOp dot,
                     llvm::function_ref<void()> lower_region);
std::unique_ptr<StagedLoop> loop_of_groups(const ThreadBlock& block, StageRing& ring, tile::StagedLoopOp loop);

// What the warp group that fetches does in place of either op.
void fetch_for(const ThreadBlock& block, StageRing& ring, mlir::Operation* op);

}  // namespace axle::lower
