// An oversized dot, the maps after it, and the reductions and dots that end them, run in a loop over strips of rows.
// The loop takes its own copy of all that lies between the dot and those ends, so two uses that cannot share a loop,
// such as the forward and the backward pass of attention, each compute the dot.
#include <llvm/ADT/SetVector.h>
#include <mlir/IR/IRMapping.h>

#include "lower/passes/passes.h"
#include "lower/passes/tensor_builder.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;
using Ops = llvm::SetVector<Operation*>;

// A strip fills whole tiles, and is small beside the whole.
constexpr std::int64_t width_step = 64;
constexpr std::int64_t least_strips = 8;
constexpr std::int64_t least_oversized_bytes = 1 << 20;
// The hidden layer of an MLP, which is this many times as wide as its input, is better kept than computed twice.
constexpr std::int64_t usual_growth = 4;
constexpr int most_depth = 32;

std::int64_t count_of(const std::vector<Dim>& dims) { return TensorType{DType::u8, dims}.element_count().bound(); }
std::int64_t bytes_of(Value x) { return count_of(ir::type_of(x).dims) * size_of(ir::type_of(x).dtype); }
std::int64_t depth_of(ir::DotOp dot) { return count_of(ir::dims_not_in(ir::type_of(dot.getLeft()), ir::type_of(dot))); }

// The axes of one operand alone, if there are enough of those, and of the other's, for strips to pay.
std::vector<Dim> rows_of(ir::DotOp dot, unsigned side) {
  const TensorType& own = ir::type_of(dot->getOperand(side));
  const TensorType& other = ir::type_of(dot->getOperand(1 - side));
  std::vector<Dim> rows = ir::dims_not_in(own, other);
  const bool pays = bytes_of(dot) >= least_oversized_bytes && count_of(rows) >= 2 * width_step &&
                    count_of(ir::dims_not_in(other, own)) > usual_growth * depth_of(dot);
  return pays ? rows : std::vector<Dim>();
}

bool is_end(Operation* op) { return mlir::isa<ir::DotOp, ir::ReduceOp, ir::ExpSumOp, ir::GatherOp>(op); }

// What would be stored whole without a loop, and what follows from it row by row.
struct Marks {
  explicit Marks(mlir::Block& block) {
    llvm::DenseSet<Operation*> stored;
    for (Operation& op : llvm::reverse(block)) {
      const auto needs_whole = [&](Operation* user) {
        if (user->getBlock() != &block) return true;
        return mlir::isa<ir::MapOp>(user) ? stored.contains(user) : !is_end(user) && !mlir::isa<ir::ExpDotOp>(user);
      };
      if (llvm::any_of(op.getUsers(), needs_whole)) stored.insert(&op);
    }
    for (Operation& op : block) {
      const auto follows = [&](const llvm::DenseSet<Operation*>& set) {
        return llvm::any_of(op.getOperands(), [&](Value x) { return set.contains(x.getDefiningOp()); });
      };
      auto dot = mlir::dyn_cast<ir::DotOp>(op);
      if (follows(wide) && is_end(&op)) {
        ends.insert(&op);
        if (!dot) derived.insert(&op);
      } else if (dot ? is_oversized(dot) && !stored.contains(dot) : mlir::isa<ir::MapOp>(op) && follows(wide)) {
        wide.insert(&op);
        derived.insert(&op);
      } else if (mlir::isa<ir::MapOp, ir::BroadcastOp>(op) && follows(derived)) {
        derived.insert(&op);
      }
    }
  }

  // All that a loop must compute for an end. It starts at oversized dots.
  Ops cone_of(Operation* end) const {
    Ops cone;
    for (std::size_t i = 0; i <= cone.size(); ++i) {
      Operation* op = i == 0 ? end : cone[i - 1];
      if (i > 0 && mlir::isa<ir::DotOp>(op)) continue;
      for (const Value operand : op->getOperands()) {
        if (derived.contains(operand.getDefiningOp())) cone.insert(operand.getDefiningOp());
      }
    }
    return cone;
  }

  void erase(Operation* op) {
    wide.erase(op);
    derived.erase(op);
    ends.remove(op);
    op->erase();
  }

  llvm::DenseSet<Operation*> wide;
  llvm::DenseSet<Operation*> derived;
  Ops ends;
};

// Which ops make up one loop. It stands where the last of its ends does.
struct Loop {
  Loop(const Marks& marks, Operation* last) : marks(marks), last(last) {
    const Ops cone = marks.cone_of(last);
    dot = (*llvm::find_if(cone, llvm::IsaPred<ir::DotOp>))->getResult(0);
    const auto op = dot.getDefiningOp<ir::DotOp>();
    // Where nothing is reduced along the columns, either side might be the hidden layer of an MLP.
    const bool reduces = llvm::any_of(cone, llvm::IsaPred<ir::ReduceOp, ir::ExpSumOp>);
    const std::int64_t least = std::max(2 * width_step, reduces ? 0 : usual_growth * depth_of(op) + 1);
    for (const unsigned side : {0, 1}) {
      std::vector<Dim> kept = rows_of(op, side);
      std::erase_if(
          kept, [&](const Dim& dim) { return !llvm::all_of(cone, [&](Operation* one) { return keeps(one, dim); }); });
      // A softmax's statistics cannot be added up from strips along its own axis.
      if (mlir::isa<ir::ExpSumOp>(last)) std::erase_if(kept, [&](const Dim& dim) { return !keeps(last, dim); });
      if (count_of(kept) >= std::max(least, count_of(rows))) rows = kept;
    }
    if (rows.empty() || !try_to_add(last)) return;
    auto earlier = llvm::filter_to_vector(marks.ends, [&](Operation* end) { return end->isBeforeInBlock(last); });
    llvm::sort(earlier, [](Operation* a, Operation* b) { return b->isBeforeInBlock(a); });
    for (Operation* end : earlier) try_to_add(end);
  }

  static bool keeps(Operation* op, const Dim& dim) {
    auto gather = mlir::dyn_cast<ir::GatherOp>(op);
    return llvm::is_contained(ir::type_of(op->getResult(0)).dims, dim) && !(gather && gather.getAxis() == dim.name);
  }

  bool keeps_rows(Operation* op) const {
    return llvm::all_of(rows, [&](const Dim& dim) { return keeps(op, dim); });
  }

  bool sums_rows(Operation* op) const {
    auto reduce = mlir::dyn_cast<ir::ReduceOp>(op);
    return (reduce ? reduce.getKind() == Reduction::sum : mlir::isa<ir::DotOp>(op)) &&
           llvm::none_of(rows, [&](const Dim& dim) { return keeps(op, dim); });
  }

  bool try_to_add(Operation* end) {
    Ops grown = marks.cone_of(end);
    const bool shares_work = end == last || llvm::any_of(grown, [&](Operation* op) { return body.contains(op); });
    if (!shares_work || !llvm::all_of(grown, [&](Operation* op) { return keeps_rows(op); }) ||
        (!keeps_rows(end) && !sums_rows(end))) {
      return false;
    }
    grown.insert(end);
    grown.set_union(body);
    // What uses the end must be able to wait for the loop.
    Ops waiting;
    for (std::size_t i = 0; i <= waiting.size(); ++i) {
      for (Operation* user : (i == 0 ? end : waiting[i - 1])->getUsers()) {
        user = last->getBlock()->findAncestorOpInBlock(*user);
        if (!last->isBeforeInBlock(user)) waiting.insert(user);
      }
    }
    const auto waits = [&](Operation* op) { return op == end || waiting.contains(op); };
    const auto needs_waiting = [&](Operation* op) {
      return llvm::any_of(op->getOperands(), [&](Value x) {
        const bool is_copied = grown.contains(x.getDefiningOp()) && marks.derived.contains(x.getDefiningOp()) &&
                               !(mlir::isa<ir::DotOp>(op) && marks.wide.contains(op));
        return waits(x.getDefiningOp()) && !is_copied;
      });
    };
    if (llvm::any_of(grown, needs_waiting) || !llvm::all_of(waiting, mlir::isPure)) return false;
    body = std::move(grown);
    delayed.set_union(waiting);
    ends.push_back(end);
    return true;
  }

  const Marks& marks;
  Operation* last;
  Value dot;
  std::vector<Dim> rows;
  Ops body;
  Ops delayed;
  llvm::SmallVector<Operation*> ends;
};

llvm::SmallVector<Operation*> in_order(const Ops& set) {
  auto ops = llvm::to_vector(set);
  llvm::sort(ops, [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); });
  return ops;
}

// Several axes of rows are merged into one.
class LoopWriter {
 public:
  LoopWriter(const Loop& loop, std::int64_t strip_bytes) : loop_(loop), builder_(loop.last) {
    for (const Dim& dim : loop.rows)
      whole_ = {whole_.name + (whole_.name.empty() ? "" : "_") + dim.name, whole_.extent * dim.extent};
    const auto has_name = [&](Operation* op) {
      return llvm::any_of(op->getOperands(), [&](Value x) { return ir::type_of(x).find(whole_.name) != nullptr; });
    };
    while (loop.rows.size() > 1 && llvm::any_of(loop.body, has_name)) whole_.name += "_";
    // A sum over the rows passes through memory once for each strip, which a deep dot makes dear.
    const std::int64_t wanted =
        std::max(strip_bytes / (bytes_of(loop.dot) / whole_.size()), depth_of(loop.dot.getDefiningOp<ir::DotOp>()) / 2);
    width_ = std::max<std::int64_t>(std::min(wanted, whole_.size() / least_strips) / width_step, 1) * width_step;
    strip_ = {whole_.name, ir::strip_length(whole_.extent, width_)};
  }

  void write() {
    const llvm::SmallVector<Operation*> body = in_order(loop_.body);
    const llvm::SmallVector<Operation*> delayed = in_order(loop_.delayed);
    llvm::SmallVector<Value> results;
    for (Operation* end : loop_.ends) llvm::append_range(results, end->getResults());
    const auto types = llvm::map_to_vector(results, [&](Value x) -> mlir::Type { return with_rows_as(x, whole_); });
    Operation* next = loop_.last->getNextNode();
    builder_.setInsertionPoint(next);
    auto strips = ir::StripsOp::create(builder_, loop_.last->getLoc(), types, whole_.name, whole_.extent, width_);
    builder_.createBlock(&strips.getRegion());
    yield_ = ir::YieldOp::create(builder_, strips.getLoc());
    for (Operation* op : body) copy(op, 0);
    yield_->setOperands(llvm::map_to_vector(results, [&](Value x) { return copies_.lookup(x); }));

    TensorBuilder b(builder_, next, strips.getLoc());
    for (auto [old, result] : llvm::zip(results, strips.getResults())) {
      const bool is_merged = old.getType() != result.getType();
      old.replaceAllUsesWith(
          is_merged ? b.create<ir::SplitOp>(old.getType(), result, whole_.name, b.names_of(loop_.rows)) : result);
    }
    for (Operation* op : delayed) op->moveBefore(next);
  }

 private:
  bool is_row(const Dim& dim) const { return llvm::is_contained(loop_.rows, dim); }
  bool is_wide(Value x) const { return count_of(ir::type_of(x).dims) >= count_of(ir::type_of(loop_.dot).dims); }

  // What is wide has the strip innermost. The dots around it then take the strip in lanes, and read their other
  // operands, which every strip needs whole, where they lie.
  ir::NamedType with_rows_as(Value x, const Dim& replacement) const {
    TensorType type = ir::type_of(x);
    const auto first = llvm::find_if(type.dims, [&](const Dim& dim) { return is_row(dim); }) - type.dims.begin();
    if (std::erase_if(type.dims, [&](const Dim& dim) { return is_row(dim); }) > 0)
      type.dims.insert(is_wide(x) && replacement == strip_ ? type.dims.end() : type.dims.begin() + first, replacement);
    return ir::NamedType::get(x.getContext(), type);
  }

  void copy(Operation* op, int depth) {
    const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value x) { return strip_of(x, depth + 1); });
    builder_.setInsertionPoint(yield_);
    Operation* clone = builder_.clone(*op);
    clone->setOperands(operands);
    for (auto [old, result] : llvm::zip(op->getResults(), clone->getResults())) {
      result.setType(with_rows_as(old, strip_));
      copies_.map(old, result);
    }
    if (op->hasAttr("axes")) {
      const auto summed = ir::dims_not_in(ir::type_of(operands.front()), ir::type_of(clone->getResult(0)));
      clone->setAttr("axes", TensorBuilder(builder_, yield_).names_of(summed));
    }
  }

  Value strip_of(Value x, int depth) {
    std::vector<Dim> dims = ir::type_of(x).dims;
    if (llvm::none_of(dims, [&](const Dim& dim) { return is_row(dim); })) return x;
    // Masks and the like are made anew too.
    if (!copies_.contains(x) && is_wide(x) && depth < most_depth && loop_.keeps_rows(x.getDefiningOp()) &&
        mlir::isa<ir::MapOp, ir::BroadcastOp, ir::FullOp>(x.getDefiningOp())) {
      copy(x.getDefiningOp(), depth);
    }
    if (const Value known = copies_.lookupOrNull(x)) return known;
    TensorBuilder b(builder_, yield_, x.getLoc());
    Value merged = x;
    if (loop_.rows.size() > 1) {
      llvm::append_range(dims, ir::dims_not_in({DType::u8, loop_.rows}, ir::type_of(x)));
      merged =
          b.create<ir::MergeOp>(with_rows_as(x, whole_), b.broadcast(x, dims), whole_.name, b.names_of(loop_.rows));
    }
    const Value strip =
        b.create<ir::SliceOp>(with_rows_as(x, strip_), merged, b.extent(ir::strip_start(whole_.extent)), whole_.name);
    copies_.map(x, strip);
    return strip;
  }

  const Loop& loop_;
  mlir::OpBuilder builder_;
  Dim whole_ = {"", 1};
  Dim strip_;
  std::int64_t width_ = 0;
  Operation* yield_ = nullptr;
  mlir::IRMapping copies_;
};

void mine(mlir::Block& block, bool is_gpu) {
  // A CPU's strip stays in cache, and a GPU's must fill it.
  const std::int64_t strip_bytes = is_gpu ? 512 << 20 : 4 << 20;
  Marks marks(block);
  for (Operation* last : llvm::to_vector(llvm::reverse(marks.ends))) {
    if (!marks.ends.contains(last)) continue;
    const Loop loop(marks, last);
    // Fusion runs a dot inside a reduction by itself.
    const bool is_stored = is_gpu && depth_of(loop.dot.getDefiningOp<ir::DotOp>()) > deepest_gpu_chain;
    if (loop.ends.empty() || (!is_stored && llvm::none_of(loop.ends, llvm::IsaPred<ir::DotOp>))) continue;
    LoopWriter(loop, strip_bytes).write();
    for (Operation* op : llvm::to_vector(llvm::reverse(in_order(loop.body)))) {
      if (op->use_empty()) marks.erase(op);
    }
    // What now follows from the loop's results is no part of another loop.
    for (Operation* op : loop.delayed) {
      if (!marks.wide.contains(op)) marks.derived.erase(op);
    }
  }
}

}  // namespace

bool is_oversized(ir::DotOp dot) {
  return !dot->hasAttr(ir::inner_attribute) && (!rows_of(dot, 0).empty() || !rows_of(dot, 1).empty());
}

void mine_strips(mlir::ModuleOp module, const Program& program) {
  module.walk([&](Operation* op) {
    if (mlir::isa<ir::FuncOp, ir::ScanOp>(op)) mine(op->getRegion(0).front(), program.get().target != AXLE_CPU);
  });
}

}  // namespace axle::lower
