#include "lower/tiling/gpu_tiles.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include <llvm/Support/MathExtras.h>

namespace axle::lower {
namespace {

// A model of an H100, in cycles. Its rates are from data sheets or guessed, and none was measured.
constexpr std::int64_t multiprocessors = 132;
// What one multiprocessor does in a cycle.
constexpr double wgmma_products = 2048;
constexpr double cache_bytes = 48;
constexpr double epilogue_operations = 64;
constexpr double epilogue_bytes = 16;
// What the whole GPU moves in a cycle, and the cycles that it takes to start a task and a kernel.
constexpr double memory_bytes = 1500;
constexpr double task_cycles = 500;
constexpr double launch_cycles = 5000;

constexpr std::int64_t most_parts = 64;
// What a chain's tiles may take of a thread's registers. Without TMA and wgmma, addresses take many of the rest.
constexpr std::int64_t group_registers = 176;
constexpr std::int64_t warp_registers = 112;

// The first is preferred.
constexpr std::array<GroupTile, 7> group_tiles = {{{256, 1, true},
                                                   {128, 2, true},
                                                   {256, 1, false},
                                                   {192, 1, false},
                                                   {128, 2, false},
                                                   {128, 1, false},
                                                   {64, 1, false}}};

double real(std::int64_t count) { return static_cast<double>(count); }

double cycles(const DotShape& dot, const GroupTile& tile) {
  if (dot.depth > longest_narrow_sum && tile.columns * tile.teams > 128) return HUGE_VAL;
  const std::int64_t together = tile.is_paired ? 2 : 1;
  const std::int64_t tasks = dot.matrices * llvm::divideCeilSigned(dot.rows, together * GroupTile::rows) * together *
                             llvm::divideCeilSigned(dot.columns, tile.columns);
  const double turns = real(llvm::divideCeilSigned(tasks, multiprocessors));
  const double results = real(GroupTile::rows * tile.columns);
  const double fetched = 2 * real(GroupTile::rows + tile.columns / together);
  const double products = real(dot.depth) * (dot.is_mapped ? std::max(results / wgmma_products, fetched / cache_bytes)
                                                           : results / dot.products);
  const double epilogue =
      results * std::max(dot.operations / epilogue_operations, dot.bytes / epilogue_bytes) + task_cycles;
  if (tile.teams == 1) return turns * (products + epilogue);
  // One team's epilogue runs beside the other's products, but with half the warps.
  return (turns - 1) * std::max({products, epilogue, products / 2 + epilogue * 0.75}) + products + 1.5 * epilogue;
}

}  // namespace

GroupTile group_tile(const DotShape& dot) {
  if (!dot.is_mapped) return {GroupTile::rows, 1, false};
  return std::ranges::min(group_tiles, {}, [&](const GroupTile& tile) { return cycles(dot, tile); });
}

std::int64_t depth_parts(const DotShape& dot, std::int64_t least_depth) {
  const std::int64_t most = std::clamp<std::int64_t>(dot.depth / least_depth, 1, most_parts);
  return std::ranges::min(std::views::iota(std::int64_t{1}, most + 1), {}, [&](std::int64_t parts) {
    if (parts == 1) return cycles(dot, group_tile(dot));
    DotShape part = dot;
    part.matrices *= parts;
    part.depth = llvm::divideCeilSigned(dot.depth, parts);
    part.operations = 1;
    part.bytes = sizeof(float);
    // Another kernel reads the parts' sums again, and runs the epilogue.
    const double bytes = real(dot.matrices * dot.rows * dot.columns) * (real(parts) * part.bytes + dot.bytes);
    return cycles(part, group_tile(part)) + launch_cycles + bytes / memory_bytes;
  });
}

ChainTile chain_tile(const ChainShape& chain, bool is_mapped) {
  // The registers of a thread that hold tiles.
  const auto registers = [&](std::int64_t warp_queries, std::int64_t keys) {
    return warp_queries * (chain.depth / 2 + chain.values + chain.scores * keys) / 32;
  };
  if (is_mapped) {
    return {8, 16, registers(16, 128) <= group_registers && chain.staged <= 256 ? 128 : 64, 1};
  }
  // Two stages must fit in the 99 KiB that every GPU has.
  std::int64_t keys = 64;
  while (keys > 16 && (registers(16, keys) > warp_registers || keys * chain.staged > 24 << 10)) keys /= 2;
  if (chain.queries <= 64) return {4, 16, keys, 1};
  // A warp with twice the queries reads half as much shared memory for each.
  return registers(32, keys) <= warp_registers ? ChainTile{4, 32, keys, 1} : ChainTile{8, 16, keys, 1};
}

}  // namespace axle::lower
