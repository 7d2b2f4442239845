// Sizes are formulas, so offsets cannot be packed as numbers. Instead the workspace is a row of slots, each as large as
// the largest temporary that ever sits in it. The largest get their slots first, and smaller ones fill the times
// between.
#include <limits>
#include <map>
#include <span>

#include <axle/abi.h>
#include <llvm/ADT/MapVector.h>

#include "lower/tiling/tiling.h"

namespace axle::lower {
namespace {

// From one step to another, both included.
struct Lifetime {
  std::int64_t first;
  std::int64_t last;
};

struct Tenant {
  tile::TemporaryOp temporary;
  Extent units;  // of AXLE_ALIGNMENT bytes
  Lifetime life;
};

struct Slot {
  // As large as all that sit in it, in every call.
  Extent units = 0;
  llvm::SmallVector<Extent> sizes;
  llvm::SmallVector<tile::TemporaryOp> temporaries;
};

// A time in which a slot is free.
struct Vacancy {
  std::size_t slot;
  Lifetime time;
};

constexpr std::int64_t forever = std::numeric_limits<std::int64_t>::max();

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

// In the order of their first uses. The branches of a choice count as running one after the other.
std::vector<Tenant> tenants_of(tile::ProgramOp program) {
  llvm::MapVector<tile::TemporaryOp, Lifetime> lives;
  std::int64_t now = 0;
  // What a loop takes from outside lives from its start to its end.
  program.walk([&](mlir::Operation* op, const mlir::WalkStage& /*stage*/) {
    if (!mlir::isa<tile::StripsOp, tile::ScanOp, tile::LaunchOp>(op)) return;
    op->walk([&](tile::LaunchOp launch) {
      for (const mlir::Value argument : launch.getArguments()) {
        auto temporary = argument.getDefiningOp<tile::TemporaryOp>();
        if (temporary && !temporary.getOffset() && !op->isAncestor(temporary))
          lives.try_emplace(temporary, now, now).first->second.last = now;
      }
    });
    ++now;
  });
  std::vector<Tenant> tenants;
  for (auto [temporary, life] : lives) {
    const Extent bytes = most_in_any_strip(temporary) * size_of(tile::dtype_of(temporary));
    tenants.push_back({temporary, Extent::ceil_div(bytes, AXLE_ALIGNMENT), life});
  }
  return tenants;
}

void move_in(Slot& slot, const Tenant& tenant) {
  slot.temporaries.push_back(tenant.temporary);
  if (llvm::any_of(slot.sizes, [&](const Extent& size) { return size.covers(tenant.units); })) return;
  slot.sizes.push_back(tenant.units);
  slot.units = Extent::max(slot.units, tenant.units);
}

// Gives each tenant, from the earliest on, the vacancy that ends soonest after it, or else a new slot.
void house(std::span<const Tenant> tenants, std::vector<Slot>& slots, std::vector<Vacancy>& vacancies) {
  std::multimap<std::int64_t, Vacancy> coming;  // by their first steps
  std::multimap<std::int64_t, Vacancy> open;    // by their last
  for (const Vacancy& vacancy : std::exchange(vacancies, {})) coming.emplace(vacancy.time.first, vacancy);
  for (const Tenant& tenant : tenants) {
    while (!coming.empty() && coming.begin()->first <= tenant.life.first) {
      // The slot that was used last is the likeliest to be in cache, so it goes before its equals.
      const Vacancy vacancy = coming.extract(coming.begin()).mapped();
      open.emplace_hint(open.lower_bound(vacancy.time.last), vacancy.time.last, vacancy);
    }
    const auto found = open.lower_bound(tenant.life.last);
    const auto [slot, time] = found == open.end() ? Vacancy{slots.size(), {0, forever}} : open.extract(found).mapped();
    if (slot == slots.size()) slots.emplace_back();
    move_in(slots[slot], tenant);
    if (time.first < tenant.life.first) vacancies.push_back({slot, {time.first, tenant.life.first - 1}});
    if (tenant.life.last < time.last)
      coming.emplace(tenant.life.last + 1, Vacancy{slot, {tenant.life.last + 1, time.last}});
  }
  llvm::append_range(vacancies, llvm::make_second_range(open));
  llvm::append_range(vacancies, llvm::make_second_range(coming));
}

void plan(tile::ProgramOp program) {
  std::map<std::int64_t, std::vector<Tenant>, std::greater<>> by_size;
  // The bound of a split reduction's parts is far above what any one call takes.
  for (const Tenant& tenant : tenants_of(program))
    by_size[tenant.units.value(&Extent::Factor::bound)].push_back(tenant);
  std::vector<Slot> slots;
  std::vector<Vacancy> vacancies;
  for (const std::vector<Tenant>& tenants : llvm::make_second_range(by_size)) house(tenants, slots, vacancies);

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
