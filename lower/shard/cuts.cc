#include "lower/shard/cuts.h"

#include "lower/shard/combine.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

// Past this many ops, a part is sliced from the whole, which keeps the recursion within the stack.
constexpr int most_depth = 1000;

ir::NamedType with_extent(Value x, llvm::StringRef axis, const Extent& extent) {
  TensorType type = ir::type_of(x);
  std::ranges::find(type.dims, axis, &Dim::name)->extent = extent;
  return ir::NamedType::get(x.getContext(), type);
}

// Applies `change` along an axis on which a rank's positions are one run: the cut's own, or else what follows `outer`.
Value along_run(TensorBuilder& b, Value x, const Cut& cut, const Extent& before, const Extent& after,
                llvm::function_ref<Value(Value, const std::string&)> change) {
  if (cut.outer == 1) return change(x, cut.axis);
  std::vector<Dim> parts = {{"outer", cut.outer}, {"run", before}};
  for (Dim& part : parts) {
    while (ir::type_of(x).find(part.name) != nullptr) part.name += "_";
  }
  std::vector<Dim> dims = ir::type_of(x).dims;
  dims.insert(dims.erase(std::ranges::find(dims, cut.axis, &Dim::name)), parts.begin(), parts.end());
  const Value split = b.create<ir::SplitOp>(b.type(ir::type_of(x).dtype, dims), x, cut.axis, b.names_of(parts));
  const Value changed = change(split, parts[1].name);
  return b.create<ir::MergeOp>(with_extent(x, cut.axis, cut.outer * after), changed, cut.axis, b.names_of(parts));
}

}  // namespace

bool has_cut_rule(Operation* op) {
  return mlir::isa_and_present<ir::FullOp, ir::MapOp, ir::ReduceOp, ir::DotOp, ir::GatherOp, ir::ScatterOp,
                               ir::CumsumOp, ir::TopKOp, ir::WriteOp, ir::ConcatOp, ir::SliceOp, ir::SplitOp,
                               ir::MergeOp, ir::RenameOp, ir::OrderOp, ir::BroadcastOp, ir::WindowOp>(op);
}

bool works_along(Operation* op, llvm::StringRef axis) {
  const auto name = mlir::StringAttr::get(op->getContext(), axis);
  const auto parts = op->getAttrOfType<mlir::ArrayAttr>("parts");
  return op->getAttr("axis") == name || op->getAttr("best") == name || op->getAttr("tap") == name ||
         (parts && llvm::is_contained(parts, name));
}

std::string renamed(const std::string& axis, Value from, Value to) {
  return ir::type_of(to).find(axis) != nullptr ? axis : ir::dims_not_in(ir::type_of(to), ir::type_of(from))[0].name;
}

std::optional<Cut> Cuts::cut_of(Value x) const {
  const auto found = cuts_.find(x);
  return found == cuts_.end() ? std::nullopt : std::optional(found->second);
}

void Cuts::set(Value x, const Cut& cut) {
  x.setType(with_extent(x, cut.axis, cut.outer * ir::shard_part(whole_) * cut.inner));
  cuts_[x] = cut;
}

TensorBuilder Cuts::after(Value x) {
  Operation* op = x.getDefiningOp();
  return {builder_, op != nullptr ? op->getNextNode() : &x.getParentBlock()->front(), x.getLoc()};
}

Value Cuts::part_of(Value x, const Cut& cut, int depth) {
  if (cut_of(x) == cut) return x;
  x = whole_of(x);
  for (const Value part : parts_.lookup(x)) {
    if (cut_of(part) == cut) return part;
  }
  const Value part = make_part(x, cut, depth);
  set(part, cut);
  parts_[x].push_back(part);
  wholes_[part] = x;
  return part;
}

// A part is computed from the parts of its operands where it can be, so that no rank draws all of a dropout mask.
Value Cuts::make_part(Value x, const Cut& cut, int depth) {
  Operation* op = x.getDefiningOp();
  if (mlir::isa_and_present<ir::IotaOp>(op) && cut.outer == 1) {
    TensorBuilder b = after(x);
    const Value within = b.iota({cut.axis, ir::shard_part(whole_) * cut.inner});
    return b.map(ScalarOp::add, {b.broadcast_like(b.extent(ir::shard_start(whole_) * cut.inner), within), within});
  }
  if (depth > most_depth || !has_cut_rule(op) || works_along(op, cut.axis)) return slice(x, cut);
  const auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    Cut own = cut;
    if (mlir::isa<ir::RenameOp>(op)) own.axis = renamed(cut.axis, x, operand);
    return ir::type_of(operand).find(own.axis) != nullptr ? part_of(operand, own, depth + 1) : operand;
  });
  Operation* copy = after(x).clone(op);
  copy->setOperands(operands);
  return copy->getResult(0);
}

Value Cuts::slice(Value x, const Cut& cut) {
  TensorBuilder b = after(x);
  const Extent length = ir::shard_part(whole_) * cut.inner;
  return along_run(b, x, cut, whole_ * cut.inner, length, [&](Value whole, const std::string& axis) {
    const Value start = b.extent(ir::shard_start(whole_) * cut.inner);
    return b.create<ir::SliceOp>(with_extent(whole, axis, length), whole, start, axis);
  });
}

Value Cuts::whole_of(Value x) {
  const std::optional<Cut> cut = cut_of(x);
  if (!cut) return x;
  if (const Value known = wholes_.lookup(x)) return known;
  const Value whole = gather(x, *cut);
  parts_[whole].push_back(x);
  return wholes_[x] = whole;
}

// Each rank puts its part among zeros, and those are added up. Adding -0 changes no float, not even a zero.
Value Cuts::gather(Value x, const Cut& cut) {
  if (Operation* view = x.getDefiningOp(); mlir::isa_and_present<ir::BroadcastOp, ir::RenameOp>(view)) {
    const Value input = whole_of(view->getOperand(0));
    Operation* copy = after(x).clone(view);
    copy->setOperand(0, input);
    copy->getResult(0).setType(with_extent(x, cut.axis, whole_extent(cut)));
    return copy->getResult(0);
  }
  TensorBuilder b = after(x);
  const Extent length = whole_ * cut.inner;
  const auto among_zeros = [&](Value part, const std::string& axis) {
    const ir::NamedType type = with_extent(part, axis, length);
    const Value zeros = b.full(type.getValue().dtype, type.getValue().dims, -0.0);
    const Value start = b.extent(ir::shard_start(whole_) * cut.inner);
    return combine_ranks(b, Reduction::sum, b.create<ir::WriteOp>(type, zeros, part, start, axis));
  };
  return along_run(b, x, cut, ir::shard_part(whole_) * cut.inner, length, among_zeros);
}

}  // namespace axle::lower
