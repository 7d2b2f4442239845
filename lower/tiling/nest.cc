#include "lower/tiling/nest.h"

#include <map>

#include <axle/abi.h>

#include "lower/dialect/tile_builder.h"

namespace axle::lower {

llvm::SmallVector<int> axes_in(AxisSet set) {
  llvm::SmallVector<int> axes;
  for (; set != 0; set &= set - 1) axes.push_back(std::countr_zero(set));
  return axes;
}

mlir::Value Access::buffer() const { return op_->getOperand(mlir::isa<tile::ReadOp>(op_) ? 0 : 1); }

mlir::MutableOperandRange Access::mutable_indices() const {
  auto read = mlir::dyn_cast<tile::ReadOp>(op_);
  return read ? read.getIndicesMutable() : mlir::cast<tile::WriteOp>(op_).getIndicesMutable();
}

Extent Access::stride(std::size_t term) const {
  return tile::extent_in(op_->getAttrOfType<mlir::ArrayAttr>("strides")[term]);
}

std::optional<Extent> Access::stride_along(mlir::Value index) const {
  if (llvm::count(indices(), index) != 1) return std::nullopt;
  return stride(llvm::find(indices(), index) - indices().begin());
}

bool Access::is_in_panels() const {
  return !indices().empty() && paneled_axis(indices().back()) &&
         indices().back().getDefiningOp<tile::MapOp>().getKind() == ScalarOp::remainder;
}

bool Access::is_indirect() const {
  return llvm::any_of(indices(), [](mlir::Value index) {
    return !mlir::isa<tile::AxisOp, tile::ConstantOp, tile::ExtentOp>(index.getDefiningOp()) && !paneled_axis(index);
  });
}

void Access::erase_index(mlir::Value index) {
  const auto term = llvm::find(indices(), index) - indices().begin();
  auto strides = llvm::to_vector(op_->getAttrOfType<mlir::ArrayAttr>("strides"));
  strides.erase(strides.begin() + term);
  op_->setAttr("strides", mlir::ArrayAttr::get(op_->getContext(), strides));
  mutable_indices().erase(term);
}

void Access::split_index(mlir::Value sum, mlir::Value first, mlir::Value second) {
  llvm::SmallVector<mlir::Value> terms;
  llvm::SmallVector<mlir::Attribute> strides;
  for (const auto [index, stride] : llvm::zip(indices(), op_->getAttrOfType<mlir::ArrayAttr>("strides"))) {
    if (index == sum) terms.push_back(first);
    terms.push_back(index == sum ? second : index);
    strides.resize(terms.size(), stride);
  }
  op_->setAttr("strides", mlir::ArrayAttr::get(op_->getContext(), strides));
  mutable_indices().assign(terms);
}

Nest::Nest(tile::NestOp op) : op(op) {
  find_dependences();
  for (tile::FoldOp fold : op.getOps<tile::FoldOp>()) reduced_ |= reduced_by(fold);
  for (mlir::Operation* fold : op.getOps<tile::FoldOp>()) grid |= (axes_of(fold) & reduced_) == 0 ? axes_of(fold) : 0;
  if (op.getOps<tile::FoldOp>().empty()) {
    grid = ~AxisSet{0};
    for (mlir::Operation* write : op.getOps<tile::WriteOp>()) grid &= axes_of(write);
  }
  grid |= serial;
  for (tile::RunningSumOp sum : op.getOps<tile::RunningSumOp>()) {
    running_sum = sum;
    grid &= ~axes_of(sum.getAxis()) | parts;
  }
  find_sweeps();
}

void Nest::find_dependences() {
  for (mlir::Operation& inner : *op.getBody()) {
    if (mlir::isa<tile::ReadOp, tile::WriteOp>(inner)) accesses.emplace_back(&inner);
    AxisSet set = 0;
    for (const mlir::Value operand : inner.getOperands()) set |= axes_of(operand);
    if (auto axis = mlir::dyn_cast<tile::AxisOp>(inner)) {
      parts |= set;
      set |= axis_bit(static_cast<int>(axes.size()));
      axes.push_back(axis);
    } else if (auto fold = mlir::dyn_cast<tile::FoldOp>(inner)) {
      for (const mlir::Value axis : fold.getAxes()) set &= ~axes_of(axis) | parts;
    } else if (mlir::isa<tile::SerialOp>(inner)) {
      serial = set & ~parts;
    } else if (auto read = mlir::dyn_cast<tile::ReadOp>(inner); read && serial != 0) {
      const auto writes_it = [&](tile::WriteOp write) { return write.getBuffer() == read.getBuffer(); };
      if (llvm::any_of(op.getOps<tile::WriteOp>(), writes_it)) set |= serial;
    }
    varies_[&inner] = set;
  }
}

AxisSet Nest::reduced_by(tile::FoldOp fold) const {
  AxisSet set = 0;
  for (const mlir::Value axis : fold.getAxes()) set |= axes_of(axis) & ~parts;
  return set;
}

void Nest::find_sweeps() {
  std::map<std::pair<int, AxisSet>, Sweep> fold_sweeps;
  std::map<AxisSet, Sweep> write_sweeps;
  for (mlir::Operation& inner : *op.getBody()) {
    int depth = 0;
    for (const mlir::Value operand : inner.getOperands()) depth = std::max(depth, depth_of(operand));
    if (auto fold = mlir::dyn_cast<tile::FoldOp>(inner)) {
      const AxisSet reduced = reduced_by(fold);
      if ((axes_of(&inner) & reduced_) != 0) {
        nested.push_back({reduced, {fold}});
      } else {
        fold_sweeps.try_emplace({depth, reduced}, Sweep{reduced, {}}).first->second.ops.push_back(fold);
      }
      ++depth;
    } else if (mlir::isa<tile::WriteOp>(inner)) {
      const AxisSet rest = axes_of(&inner) & ~grid;
      write_sweeps.try_emplace(rest, Sweep{rest, {}}).first->second.ops.push_back(&inner);
    }
    depths_[&inner] = depth;
  }
  llvm::append_range(folds, llvm::make_second_range(fold_sweeps));
  llvm::append_range(writes, llvm::make_second_range(write_sweeps));
}

std::int64_t Nest::length(int axis) const {
  const Extent whole = extent(axis);
  return std::max<std::int64_t>(1, Extent::min(whole, tile::AxisOp(axes[axis]).getChunk().value_or(whole)).bound());
}

int Nest::longest(AxisSet set) const {
  return std::ranges::max(axes_in(set), {}, [&](int axis) { return length(axis); });
}

Extent Nest::points(AxisSet set) const {
  // The parts of an axis make up its extent together, so they count only where the axis itself does not.
  for (const int axis : axes_in(set)) {
    if (tile::AxisOp(axes[axis]).getPart()) set &= ~parts;
  }
  Extent count = 1;
  for (const int axis : axes_in(set)) count = count * extent(axis);
  return count;
}

bool Nest::is_contiguous(const Access& access, int axis) const {
  // A run never crosses the end of a panel, since both start at multiples of the run.
  const bool is_paneled = access.is_in_panels() && paneled_axis(access.indices().back()) == variable(axis);
  const mlir::Value last = is_paneled ? access.indices().back() : variable(axis);
  return access.stride_along(last) == Extent(1) && llvm::none_of(access.indices(), [&](mlir::Value index) {
           return index != last && has_axis(axes_of(index), axis) && !(is_paneled && paneled_axis(index));
         });
}

bool Nest::overlaps(const Access& access) const {
  llvm::SmallVector<std::pair<std::int64_t, std::int64_t>> steps;
  for (const int axis : axes_in(axes_of(access.op()))) {
    const std::optional<Extent> stride = access.stride_along(variable(axis));
    if (stride && stride->bound() > 0 && length(axis) > 1) steps.emplace_back(stride->bound(), length(axis));
  }
  llvm::sort(steps);
  return std::ranges::adjacent_find(steps, [](const auto& fine, const auto& coarse) {
           return fine.first * (fine.second - 1) >= coarse.first;
         }) != steps.end();
}

llvm::SetVector<mlir::Operation*> Nest::cone_of(llvm::ArrayRef<mlir::Operation*> roots, AxisSet axes,
                                                llvm::function_ref<bool(mlir::Operation*)> is_last) const {
  llvm::SetVector<mlir::Operation*> cone(roots.begin(), roots.end());
  for (std::size_t i = 0; i < cone.size(); ++i) {
    if (is_last && is_last(cone[i])) continue;
    for (const mlir::Value operand : cone[i]->getOperands()) {
      if ((axes_of(operand) & axes) != 0) cone.insert(operand.getDefiningOp());
    }
  }
  return cone;
}

bool Nest::reads(mlir::Value buffer) const {
  return llvm::any_of(accesses, [&](const Access& access) {
    return mlir::isa<tile::ReadOp>(access.op()) && access.buffer() == buffer;
  });
}

llvm::SmallVector<AxisSet> Nest::inner_loops() const {
  llvm::SmallVector<AxisSet> sets;
  for (const Sweep& sweep : llvm::concat<const Sweep>(folds, writes)) {
    if (sweep.axes != 0 && !llvm::is_contained(sets, sweep.axes)) sets.push_back(sweep.axes);
  }
  return sets;
}

mlir::Value paneled_axis(mlir::Value index) {
  auto map = index.getDefiningOp<tile::MapOp>();
  const bool cuts = map && (map.getKind() == ScalarOp::divide || map.getKind() == ScalarOp::remainder) &&
                    map.getInputs()[0].getDefiningOp<tile::AxisOp>() &&
                    tile::known_integer(map.getInputs()[1]) == AXLE_PANEL;
  return cuts ? map.getInputs()[0] : mlir::Value();
}

llvm::SmallVector<tile::NestOp> nests_in(mlir::ModuleOp module) {
  llvm::SmallVector<tile::NestOp> nests;
  module.walk([&](tile::NestOp nest) { nests.push_back(nest); });
  return nests;
}

}  // namespace axle::lower
