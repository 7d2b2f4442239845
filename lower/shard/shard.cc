// The walk goes from inputs to results. A tensor is cut if it comes from a cut one and still has the cut axis, under
// whatever name. All else is whole on every rank, and keeps the extents that it has in a single process.
#include "lower/shard/shard.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/StringExtras.h>

#include "lower/passes/scans.h"
#include "lower/shard/combine.h"
#include "lower/shard/cuts.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

// As the user spells it.
std::string spelling_of(Operation* op) {
  if (auto scatter = mlir::dyn_cast<ir::ScatterOp>(op); scatter && scatter.getAdds()) return "scatter_add";
  if (auto gather = mlir::dyn_cast<ir::GatherOp>(op); gather && ir::type_of(gather.getIds()).dims.empty())
    return "gather (or at)";
  return op->getName().stripDialect().str();
}

absl::Status refuse(Operation* op, const std::string& problem, const std::string& fix) {
  return absl::InvalidArgumentError(ir::source_of(op->getLoc()) + ": CannotShard in " + spelling_of(op) + ": " +
                                    problem + "; " + fix);
}

Extent product_of(llvm::ArrayRef<Dim> dims) { return TensorType{DType::u8, dims.vec()}.element_count(); }

// a / b, if the formulas show that it is whole.
std::optional<Extent> quotient(const Extent& a, const Extent& b) {
  if (a == b) return 1;
  const std::vector<Extent> divisors = b.factors();
  const std::int64_t number = divisors[0].constant();
  if (number == 0 || !a.is_multiple_of(number)) return std::nullopt;
  std::vector<Extent> factors = Extent::ceil_div(a, number).factors();
  for (const Extent& divisor : llvm::drop_begin(divisors)) {
    const auto found = llvm::find(factors, divisor);
    if (found == factors.end()) return std::nullopt;
    factors.erase(found);
  }
  return llvm::accumulate(factors, Extent(1), std::multiplies());
}

bool has_axis(Value x, llvm::StringRef axis) { return ir::type_of(x).find(axis) != nullptr; }

class Sharder {
 public:
  Sharder(mlir::MLIRContext* context, const Dim& axis) : builder_(context), axis_(axis), cuts_(context, axis.extent) {}

  absl::Status visit(mlir::Block& block) {
    for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
      if (absl::Status status = visit(op); !status.ok()) return status;
    }
    return absl::OkStatus();
  }

 private:
  absl::Status visit(Operation* op) {
    if (auto output = mlir::dyn_cast<ir::OutputOp>(op)) return visit(output);
    if (mlir::isa<ir::InputOp>(op)) {
      if (has_axis(op->getResult(0), axis_.name)) cuts_.set(op->getResult(0), {axis_.name});
    } else if (mlir::isa<ir::UpdateOp>(op)) {
      op->setOperand(0, cuts_.whole_of(op->getOperand(0)));
    } else if (mlir::isa<ir::CarryOp, ir::NextOp>(op)) {
      // Their scan sees to them.
    } else if (const std::optional<Cut> cut = choose_cut(op)) {
      auto scan = mlir::dyn_cast<ir::ScanOp>(op);
      return scan ? cut_scan(scan) : cut_op(op, *cut);
    } else {
      keep_whole(op);
    }
    return absl::OkStatus();
  }

  // The caller gets its own part of an output that has the axis, and must be able to tell the extents by itself.
  absl::Status visit(ir::OutputOp output) {
    const std::string name = "'" + output.getName().str() + "'";
    for (const Dim& dim : ir::type_of(output.getValue()).dims) {
      const bool is_axis = dim.extent == axis_.extent && (dim.name == axis_.name || !dim.extent.is_static());
      if (is_axis && !cuts_.cut_of(output.getValue()))
        output->setOperand(0, cuts_.part_of(output.getValue(), {dim.name}));
    }
    if (const std::optional<Cut> cut = cuts_.cut_of(output.getValue()); cut && cut->outer != 1) {
      return refuse(output, "the ranks' parts of " + name + " would be interleaved along " + describe(*cut),
                    "make '" + axis_.name + "' the first of the merged axes");
    }
    for (const Dim& dim : ir::type_of(output.getValue()).dims) {
      if (!llvm::is_contained(dim.extent.variables(), axis_.extent)) continue;
      return refuse(output, "the extent of axis '" + dim.name + "' of " + name + " depends on the other ranks' parts",
                    "reduce that axis, or give '" + axis_.name + "' a static extent");
    }
    return absl::OkStatus();
  }

  std::string describe(const Cut& cut) const {
    if (cut == Cut{axis_.name}) return "the sharded axis '" + cut.axis + "'";
    return "axis '" + cut.axis + "', which holds the sharded axis '" + axis_.name + "'";
  }

  // Operands that are cut otherwise, as when each row meets every other, are made whole first.
  std::optional<Cut> choose_cut(Operation* op) const {
    std::optional<Cut> chosen;
    op->walk([&](Operation* user) {
      for (const Value operand : user->getOperands()) {
        const std::optional<Cut> cut = cuts_.cut_of(operand);
        if (cut && (!chosen || (cut->axis == axis_.name && chosen->axis != axis_.name))) chosen = cut;
      }
    });
    if (chosen || !mlir::isa<ir::ReduceOp, ir::DotOp>(op) || has_axis(op->getResult(0), axis_.name)) return chosen;
    // Rows that come from noise alone are as worth sharing out as those from inputs.
    const auto has_drawn_rows = [&](Value x) {
      return drawn_.contains(x) && llvm::is_contained(ir::type_of(x).dims, axis_);
    };
    return llvm::any_of(op->getOperands(), has_drawn_rows) ? std::optional(Cut{axis_.name}) : std::nullopt;
  }

  void keep_whole(Operation* op) {
    if (op->getNumResults() != 1) return;
    const Value result = op->getResult(0);
    if (match_map(result, ScalarOp::philox) ||
        llvm::any_of(op->getOperands(), [&](Value x) { return drawn_.contains(x); }))
      drawn_.insert(result);
    if (!match_map(result, ScalarOp::add)) return;
    TensorBuilder b(builder_, op);
    const std::array terms = {term_of(b, op->getOperand(0)), term_of(b, op->getOperand(1))};
    if (!terms[0] || !terms[1]) return;
    op->setOperands(terms);
    combine(result, Reduction::sum);
  }

  absl::Status cut_op(Operation* op, Cut cut) {
    if (!has_cut_rule(op)) return refuse(op, "it cannot take a tensor with " + describe(cut), "shard another axis");
    const Value result = op->getResult(0);
    if (auto split = mlir::dyn_cast<ir::SplitOp>(op); split && split.getAxis() == cut.axis)
      return cut_split(split, cut);
    if (auto merge = mlir::dyn_cast<ir::MergeOp>(op)) {
      cuts_.set(result, merged(merge, cut));
      return absl::OkStatus();
    }
    if (mlir::isa<ir::RenameOp>(op)) {
      cut.axis = renamed(cut.axis, op->getOperand(0), result);
      cuts_.set(result, cut);
      return absl::OkStatus();
    }
    if (absl::Status status = fit_operands(op, cut); !status.ok()) return status;
    if (auto scatter = mlir::dyn_cast<ir::ScatterOp>(op);
        scatter && llvm::is_contained(ir::names_in(scatter.getOver()), cut.axis)) {
      return add_up_scatters(scatter, cut);
    }
    if (has_axis(result, cut.axis)) {
      cuts_.set(result, cut);
    } else if (auto reduce = mlir::dyn_cast<ir::ReduceOp>(op); reduce && gives_position(reduce.getKind())) {
      const Value numbers = TensorBuilder(builder_, op).iota({cut.axis, cuts_.whole_extent(cut)});
      const Value positions = cuts_.part_of(numbers, cut);
      TensorBuilder b(builder_, op);
      replace(op, b, position_among_ranks(b, reduce.getKind(), reduce.getInput(), positions));
    } else {
      combine(result, reduce ? reduce.getKind() : Reduction::sum);
    }
    return absl::OkStatus();
  }

  absl::Status cut_scan(ir::ScanOp scan) {
    const auto cuts = llvm::map_to_vector(inputs_of(scan), [&](Value x) { return cuts_.cut_of(x); });
    for (ir::CarryOp carry : scan.getOps<ir::CarryOp>()) {
      // One that starts whole, as zeros do, is cut like the tensors that it is about to meet.
      std::optional<Cut> cut = cuts_.cut_of(carry.getFirst());
      for (const std::optional<Cut>& other : cuts) {
        if (!cut && other && llvm::is_contained(ir::type_of(carry).dims, Dim{other->axis, cuts_.whole_extent(*other)}))
          cut = other;
      }
      if (!cut) continue;
      carry->setOperand(0, cuts_.part_of(carry.getFirst(), *cut));
      cuts_.set(carry, *cut);
    }
    if (absl::Status status = visit(*scan.getBody()); !status.ok()) return status;

    // What no later step needs is sent once, after the last.
    ir::NextOp next = scan.next();
    for (auto [carry, after, last] : llvm::zip(next.getCarries(), next.getNextsMutable(), scan.finals())) {
      const std::optional<Cut> cut = cuts_.cut_of(carry);
      after.set(cut ? cuts_.part_of(after.get(), *cut) : cuts_.whole_of(after.get()));
      if (cut) {
        cuts_.set(last, *cut);
      } else if (add_own_terms(carry, after)) {
        add_base_once(carry.getDefiningOp()->getOpOperand(0), last);
      }
    }
    for (auto [y, stack] : llvm::zip(next.getStackedMutable(), scan.stacks())) {
      TensorBuilder b(builder_, next);
      if (const std::optional<Cut> cut = cuts_.cut_of(y.get())) {
        cuts_.set(stack, *cut);
      } else if (const Value term = term_of(b, y.get())) {
        y.set(term);
        combine(stack, Reduction::sum);
      }
    }
    return absl::OkStatus();
  }

  // If all that a step does with the carry is to add sums over the ranks, it adds this rank's terms instead.
  bool add_own_terms(Value carry, mlir::OpOperand& after) {
    if (!carry.hasNUses(2)) return false;
    const auto is_in_step = [](mlir::OpOperand& use) { return !mlir::isa<ir::NextOp>(use.getOwner()); };
    const auto first = llvm::find_if(carry.getUses(), is_in_step);
    if (first == carry.use_end()) return false;
    llvm::SmallVector<std::pair<mlir::OpOperand*, Value>> terms;
    for (mlir::OpOperand* use = &*first; use != &after; use = &*use->getOwner()->use_begin()) {
      Operation* add = use->getOwner();
      if (add->getBlock() != carry.getParentBlock() || !add->hasOneUse() ||
          !match_map(add->getResult(0), ScalarOp::add))
        return false;
      TensorBuilder b(builder_, add);
      mlir::OpOperand& other = add->getOpOperand(1 - use->getOperandNumber());
      if (!terms.emplace_back(&other, term_of(b, other.get())).second) return false;
    }
    for (const auto& [use, term] : terms) use->set(term);
    return true;
  }

  absl::Status fit_operands(Operation* op, const Cut& cut) {
    // Ids may have an axis of their own with the name that they index.
    const bool has_table = mlir::isa<ir::GatherOp, ir::ScatterOp>(op);
    for (mlir::OpOperand& operand : op->getOpOperands()) {
      const bool is_indexed = !has_table || operand.getOperandNumber() == 0;
      if (const std::optional<Cut> own = cuts_.cut_of(operand.get()); own && is_indexed && works_along(op, own->axis)) {
        Operation* scan = has_table ? ir::scan_of_position(op->getOperands().back()) : nullptr;
        return refuse(scan != nullptr ? scan : op,
                      "it works along " + describe(*own) + ", of which each rank has only a part",
                      "apply it along another axis, or shard another");
      }
      operand.set(is_indexed && works_along(op, cut.axis) ? cuts_.whole_of(operand.get())
                                                          : cuts_.fit(operand.get(), cut));
    }
    return absl::OkStatus();
  }

  static Cut merged(ir::MergeOp merge, const Cut& cut) {
    const std::vector<Dim> all = ir::dims_named(ir::type_of(merge.getInput()), merge.getParts());
    const llvm::ArrayRef<Dim> parts = all;
    const std::size_t place = std::ranges::find(all, cut.axis, &Dim::name) - all.begin();
    if (place == parts.size()) return cut;
    return {merge.getAxis().str(), product_of(parts.take_front(place)) * cut.outer,
            cut.inner * product_of(parts.drop_front(place + 1))};
  }

  absl::Status cut_split(ir::SplitOp split, const Cut& cut) {
    const std::vector<Dim> all = ir::dims_named(ir::type_of(split), split.getParts());
    const llvm::ArrayRef<Dim> parts = all;
    for (const auto [place, part] : llvm::enumerate(parts)) {
      const std::optional<Extent> outer = quotient(cut.outer, product_of(parts.take_front(place)));
      const std::optional<Extent> inner = quotient(cut.inner, product_of(parts.drop_front(place + 1)));
      if (!outer || !inner || cuts_.whole_extent({part.name, *outer, *inner}) != part.extent) continue;
      cuts_.set(split, {part.name, *outer, *inner});
      return absl::OkStatus();
    }
    return refuse(split, "it would divide the rows of " + describe(cut) + " among several axes",
                  "keep them within one, or give the inputs those axes and shard one of them");
  }

  absl::Status add_up_scatters(ir::ScatterOp scatter, const Cut& cut) {
    if (!scatter.getAdds()) {
      return refuse(scatter, "its updates run along " + describe(cut) + ", so ranks would overwrite one another's",
                    "use scatter_add, or give the base that axis too");
    }
    add_base_once(scatter.getBaseMutable(), scatter);
    return absl::OkStatus();
  }

  // `result` is `base` plus this rank's terms. What used it gets the base plus those of all ranks.
  void add_base_once(mlir::OpOperand& base, Value result) {
    TensorBuilder b(builder_, result.getDefiningOp());
    const Value whole = base.get();
    const Value term = is_full_of(whole, 0) || integer_everywhere(whole) == 0 ? whole : term_of(b, whole);
    base.set(term ? term : b.full_like(whole, -0.0));
    Value sum = combine(result, Reduction::sum);
    if (term) return;
    const Value total = b.map(ScalarOp::add, {whole, sum});
    sum.replaceAllUsesExcept(total, total.getDefiningOp());
  }

  // What used x gets that of all ranks. The builder is left after it.
  Value combine(Value x, Reduction kind) {
    const auto uses = llvm::to_vector(llvm::make_pointer_range(x.getUses()));
    TensorBuilder b(builder_, x.getDefiningOp()->getNextNode(), x.getLoc());
    const Value all = combine_ranks(b, kind, x);
    for (mlir::OpOperand* use : uses) use->set(all);
    return all;
  }

  static void replace(Operation* op, TensorBuilder& b, Value value) {
    op->getResult(0).replaceAllUsesWith(b.create<ir::OrderOp>(op->getResult(0).getType(), value));
    op->erase();
  }

  mlir::OpBuilder builder_;
  // With the extent of the whole.
  Dim axis_;
  Cuts cuts_;
  // Whole tensors that come from random bits.
  llvm::DenseSet<Value> drawn_;
};

absl::Status shard(ir::FuncOp function, std::string_view name) {
  std::optional<Dim> axis;
  for (ir::InputOp input : function.getOps<ir::InputOp>()) {
    const Dim* dim = ir::type_of(input).find(name);
    if (dim == nullptr) continue;
    if (axis && *axis != *dim) {
      return refuse(
          input,
          "'" + input.getName().str() + "' has " + to_string(*dim) + ", but an earlier input has " + to_string(*axis),
          "give one of the two axes another name");
    }
    axis = *dim;
  }
  if (!axis) return absl::OkStatus();
  function->setAttr(ir::sharded_attribute, ir::ExtentAttr::get(function.getContext(), axis->extent));
  return Sharder(function.getContext(), *axis).visit(*function.getBody());
}

}  // namespace

absl::Status shard(mlir::ModuleOp module, std::string_view axis, Program& program) {
  llvm::SetVector<llvm::StringRef> axes;
  module.walk([&](ir::InputOp input) {
    for (const Dim& dim : ir::type_of(input).dims) axes.insert(dim.name);
  });
  if (!axes.contains(axis)) {
    return absl::InvalidArgumentError("AxisNotFound in --shard: no input has the axis '" + std::string(axis) +
                                      "'; the inputs have [" + llvm::join(axes, ", ") + "]");
  }
  for (const ir::FuncOp function : module.getOps<ir::FuncOp>()) {
    if (absl::Status status = shard(function, axis); !status.ok()) return status;
  }
  program.set_sharding(module, axis);
  return absl::OkStatus();
}

}  // namespace axle::lower
