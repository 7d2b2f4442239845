// The nests form a graph of what must run before what. Removing a copy adds edges, and is refused if they make a cycle.
#include "lower/fusion/in_place.h"

#include <functional>
#include <queue>
#include <vector>

#include <llvm/ADT/SetVector.h>

#include "lower/fusion/fusion.h"
#include "lower/tiling/nest.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;
// A position in the program's first order.
using Step = std::size_t;

bool has_same_place(Operation* a, Operation* b) {
  return llvm::equal(Access(a).indices(), Access(b).indices()) && a->getAttr("strides") == b->getAttr("strides");
}

// The read that a write stores unchanged, at the same place in its own buffer.
tile::ReadOp source_of(tile::WriteOp write) {
  auto read = write.getValue().getDefiningOp<tile::ReadOp>();
  return read && has_same_place(read, write) ? read : nullptr;
}

// Whether a nest that reads `old` and writes `fresh` may have them in one buffer: each element is read only for the
// one step of the loops that overwrites it.
bool can_overwrite(Operation* step, Value old, Value fresh) {
  auto op = mlir::dyn_cast<tile::NestOp>(step);
  if (!op) return false;
  const Nest nest(op);
  const auto write = llvm::find_if(nest.accesses, [&](const Access& access) { return access.buffer() == fresh; });
  // Another sweep along the same axes could read `old` after this one.
  const auto covers_it = [&](const Sweep& sweep) {
    return (nest.axes_of(write->op()) & ~nest.grid & ~sweep.axes) == 0;
  };
  return write != nest.accesses.end() && llvm::count_if(nest.writes, covers_it) == 1 && !write->is_indirect() &&
         llvm::all_of(nest.accesses, [&](const Access& access) {
           return (access.buffer() != old && access.buffer() != fresh) || has_same_place(access.op(), write->op());
         });
}

void erase_idle_writes(Operation* root) {
  root->walk([](tile::NestOp nest) {
    for (tile::WriteOp write : llvm::make_early_inc_range(nest.getOps<tile::WriteOp>())) {
      if (tile::ReadOp read = source_of(write); read && read.getBuffer() == write.getBuffer()) write.erase();
    }
    if (nest.getOps<tile::WriteOp>().empty()) nest.erase();
  });
}

// Such a temporary gets a place beside the others of its message, so no other buffer can stand in for it.
bool is_sent(Value buffer) { return llvm::any_of(buffer.getUsers(), llvm::IsaPred<tile::AllReduceOp>); }

// Whether the step is the first, or the last, to use a temporary of its own block.
bool is_outermost_use(Operation* step, Value buffer, bool is_first) {
  auto temporary = buffer.getDefiningOp<tile::TemporaryOp>();
  return temporary && temporary->getBlock() == step->getBlock() &&
         llvm::none_of(buffer.getUsers(), [&](Operation* user) {
           user = step->getBlock()->findAncestorOpInBlock(*user);
           return is_first ? user->isBeforeInBlock(step) : step->isBeforeInBlock(user);
         });
}

class CopyRemover {
 public:
  explicit CopyRemover(tile::ProgramOp program) : program_(program) {
    for (Operation& op : *program.getBody()) {
      if (op.getNumResults() == 0) add_step(&op);
    }
  }

  void try_to_remove(tile::WriteOp copy) {
    tile::ReadOp read = source_of(copy);
    if (!read) return;
    Value from = read.getBuffer();
    const Value to = copy.getBuffer();
    if (from == to || !from.getDefiningOp<tile::TemporaryOp>() || is_sent(from)) return;
    const Uses source = uses_.lookup(from);
    Uses& target = uses_[to];
    const Step step = numbers_.lookup(copy->getParentOp());
    // The temporary may since have become the buffer of a later value.
    if (source.writers.back() >= step || target.writers.front() != step) return;

    const Step first = source.writers.front();
    std::vector<std::pair<Step, Step>> edges;
    for (const Step reader : target.old_readers) {
      if (reader != first || !can_overwrite(steps_[first], to, from)) edges.emplace_back(reader, first);
    }
    if (last_check_ && to.getDefiningOp<tile::WeightOp>()) edges.emplace_back(*last_check_, first);
    if (target.writers.size() > 1) {
      for (const Step reader : source.readers) edges.emplace_back(reader, target.writers[1]);
    }
    if (!try_to_add(edges)) return;
    target.writers.erase(target.writers.begin());
    target.writers.insert(target.writers.begin(), source.writers.begin(), source.writers.end());
    llvm::append_range(target.readers, source.readers);
    from.replaceAllUsesWith(to);
  }

  // Puts the nests in their new order.
  void finish() {
    for (const Step step : order()) steps_[step]->moveBefore(program_.getBody(), program_.getBody()->end());
    erase_idle_writes(program_);
  }

 private:
  struct Uses {
    std::vector<Step> old_readers;  // of what the buffer holds before its first write
    std::vector<Step> readers;
    std::vector<Step> writers;
  };

  void add_step(Operation* op) {
    const Step step = steps_.size();
    numbers_[op] = step;
    steps_.push_back(op);
    successors_.emplace_back();
    ranks_.push_back(step);
    llvm::SetVector<Value> read;
    llvm::SetVector<Value> written;
    op->walk([&](Operation* inner) {
      for (const Value operand : inner->getOperands()) {
        if (!mlir::isa<tile::BufferType>(operand.getType())) continue;
        if (!mlir::isa<tile::WriteOp>(inner)) read.insert(operand);
        if (!mlir::isa<tile::ReadOp>(inner)) written.insert(operand);
      }
    });
    const auto follow = [&](Step earlier) {
      if (earlier != step) successors_[earlier].push_back(step);
    };
    // Any step may rely on the checks before it.
    if (last_check_) follow(*last_check_);
    for (const Value buffer : read) {
      Uses& uses = uses_[buffer];
      if (uses.writers.empty()) {
        uses.old_readers.push_back(step);
      } else {
        follow(uses.writers.back());
        uses.readers.push_back(step);
      }
    }
    for (const Value buffer : written) {
      Uses& uses = uses_[buffer];
      llvm::for_each(llvm::concat<const Step>(uses.old_readers, uses.readers), follow);
      if (!uses.writers.empty()) follow(uses.writers.back());
      uses.writers.push_back(step);
      if (buffer.getDefiningOp<tile::FaultOp>()) last_check_ = step;
    }
  }

  bool try_to_add(llvm::ArrayRef<std::pair<Step, Step>> edges) {
    for (const auto& [earlier, later] : edges) successors_[earlier].push_back(later);
    if (llvm::all_of(edges, [&](const auto& edge) { return ranks_[edge.first] < ranks_[edge.second]; })) return true;
    if (const std::vector<Step> sorted = order(); sorted.size() == steps_.size()) {
      for (const auto [rank, step] : llvm::enumerate(sorted)) ranks_[step] = rank;
      return true;
    }
    for (const Step earlier : llvm::make_first_range(edges)) successors_[earlier].pop_back();
    return false;
  }

  // As near to the first order as the edges allow. It lacks the steps on and after a cycle.
  std::vector<Step> order() const {
    std::vector<int> waiting(steps_.size());
    for (const std::vector<Step>& later : successors_) {
      for (const Step step : later) ++waiting[step];
    }
    std::priority_queue<Step, std::vector<Step>, std::greater<>> ready;
    for (Step step = 0; step < steps_.size(); ++step) {
      if (waiting[step] == 0) ready.push(step);
    }
    std::vector<Step> order;
    while (!ready.empty()) {
      order.push_back(ready.top());
      ready.pop();
      for (const Step step : successors_[order.back()]) {
        if (--waiting[step] == 0) ready.push(step);
      }
    }
    return order;
  }

  tile::ProgramOp program_;
  std::vector<Operation*> steps_;
  llvm::DenseMap<Operation*, Step> numbers_;
  std::vector<std::vector<Step>> successors_;
  // Each step's place in some order that the edges allow. An edge that agrees with it closes no cycle.
  std::vector<std::size_t> ranks_;
  llvm::DenseMap<Value, Uses> uses_;
  std::optional<Step> last_check_;
};

}  // namespace

void overwrite_temporaries(mlir::ModuleOp module) {
  for (tile::NestOp nest : nests_in(module)) {
    for (tile::WriteOp write : nest.getOps<tile::WriteOp>()) {
      Value fresh = write.getBuffer();
      if (!is_outermost_use(nest, fresh, /*is_first=*/true) || is_sent(fresh)) continue;
      for (tile::ReadOp read : nest.getOps<tile::ReadOp>()) {
        const Value old = read.getBuffer();
        const auto is_written = [&](tile::WriteOp other) { return other.getBuffer() == old; };
        if (old.getType() == fresh.getType() && is_outermost_use(nest, old, /*is_first=*/false) &&
            old.getDefiningOp<tile::TemporaryOp>().getElements() ==
                fresh.getDefiningOp<tile::TemporaryOp>().getElements() &&
            llvm::none_of(nest.getOps<tile::WriteOp>(), is_written) && can_overwrite(nest, old, fresh)) {
          fresh.replaceAllUsesWith(old);
          break;
        }
      }
    }
  }
  erase_idle_writes(module);
}

void remove_copies(tile::ProgramOp program, llvm::ArrayRef<tile::WriteOp> copies) {
  if (copies.empty()) return;
  CopyRemover remover(program);
  // From the last, so that a weight's buffer passes back along a chain of writes.
  for (const tile::WriteOp copy : llvm::reverse(copies)) remover.try_to_remove(copy);
  remover.finish();
}

}  // namespace axle::lower
