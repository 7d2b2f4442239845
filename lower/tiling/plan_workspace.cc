// Sizes are formulas, so offsets cannot be packed as numbers. Instead the workspace is a row of slots, each as large as
// the largest temporary that ever sits in it.
#include <map>

#include <axle/abi.h>
#include <llvm/ADT/SetVector.h>

#include "lower/tiling/tiling.h"

namespace axle::lower {
namespace {

// A small temporary in a large slot may keep a large one out.
constexpr std::int64_t most_waste = 4;

struct Slot {
  Extent units = 0;  // of AXLE_ALIGNMENT bytes
  llvm::SmallVector<Extent> sizes;
  llvm::SmallVector<tile::TemporaryOp> temporaries;
};

Extent most_in_any_strip(tile::TemporaryOp temporary) {
  Extent elements = temporary.getElements();
  auto loop = temporary->getParentOfType<tile::StripsOp>();
  const Extent length = loop ? ir::strip_length(loop.getExtent(), static_cast<std::int64_t>(loop.getWidth())) : 0;
  if (length.is_static()) return elements;
  Extent most = elements.constant();
  for (const Extent::Term& term : elements.terms()) {
    Extent product = term.coefficient;
    for (const auto& factor : term.factors)
      product = product * (factor->text.contains(length.to_string()) ? Extent(factor->bound) : Extent(*factor));
    most = most + product;
  }
  return most;
}

void plan(tile::ProgramOp program) {
  // The branches of a choice count as running one after the other.
  llvm::DenseMap<mlir::Operation*, std::int64_t> last_use;
  std::vector<llvm::SetVector<tile::TemporaryOp>> steps;
  const auto add_step = [&](mlir::Operation* op) {
    steps.emplace_back();
    op->walk([&](tile::LaunchOp launch) {
      for (const mlir::Value argument : launch.getArguments()) {
        auto temporary = argument.getDefiningOp<tile::TemporaryOp>();
        if (temporary && !temporary.getOffset() && !op->isAncestor(temporary) && steps.back().insert(temporary))
          last_use[temporary] = std::ssize(steps) - 1;
      }
    });
  };
  // What a loop takes from outside lives from its start to its end.
  program.walk([&](mlir::Operation* op, const mlir::WalkStage& /*stage*/) {
    if (mlir::isa<tile::StripsOp, tile::ScanOp, tile::LaunchOp>(op)) add_step(op);
  });

  std::vector<Slot> slots;
  std::multimap<std::int64_t, std::size_t> free_by_size;
  llvm::DenseMap<mlir::Operation*, std::size_t> slot_of;
  for (std::int64_t time = 0; time < std::ssize(steps); ++time) {
    const llvm::SetVector<tile::TemporaryOp>& used = steps[time];
    for (tile::TemporaryOp temporary : used) {
      if (slot_of.contains(temporary)) continue;
      const Extent units =
          Extent::ceil_div(most_in_any_strip(temporary) * size_of(tile::dtype_of(temporary)), AXLE_ALIGNMENT);
      // The smallest free slot that is large enough and not far too large, or else the next smaller one.
      auto found = free_by_size.lower_bound(units.bound());
      if (found == free_by_size.end() || found->first > most_waste * units.bound())
        found = found == free_by_size.begin() ? free_by_size.end() : std::prev(found);
      const std::size_t number = found == free_by_size.end() ? slots.size() : found->second;
      if (found == free_by_size.end()) {
        slots.emplace_back();
      } else {
        free_by_size.erase(found);
      }
      slot_of[temporary] = number;
      Slot& slot = slots[number];
      slot.temporaries.push_back(temporary);
      if (llvm::is_contained(slot.sizes, units)) continue;
      slot.sizes.push_back(units);
      slot.units = Extent::max(slot.units, units);
    }
    for (const tile::TemporaryOp temporary : used) {
      const std::size_t number = slot_of[temporary];
      if (last_use[temporary] == time) {
        // The slot that was used last is the likeliest to be in cache, so it goes before its equals.
        const std::int64_t size = slots[number].units.bound();
        free_by_size.emplace_hint(free_by_size.lower_bound(size), size, number);
      }
    }
  }

  // Messages have their places already.
  Extent bytes = program.getWorkspace().value_or(0);
  for (const Slot& slot : slots) {
    for (tile::TemporaryOp temporary : slot.temporaries) temporary.setOffset(bytes);
    bytes = bytes + slot.units * AXLE_ALIGNMENT;
  }
  program.setWorkspace(bytes);
}

}  // namespace

void plan_workspace(mlir::ModuleOp module) { llvm::for_each(module.getOps<tile::ProgramOp>(), plan); }

}  // namespace axle::lower
