// A step reads a carry from one slot of its buffer and writes it to the next. Two slots take turns, unless the carry is
// stacked too: it then has a slot for each step and one more, and those are the stack.
#include "lower/fusion/storage.h"

#include "lower/fusion/group.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

// Whether it lies in a carry's buffer, and no op computes it that could store it elsewhere too.
bool is_in_slots(Value x) {
  auto scan = x.getDefiningOp<ir::ScanOp>();
  if (!scan) return x.getDefiningOp<ir::CarryOp>() != nullptr;
  const mlir::OperandRange carries = scan.next().getCarries();
  const std::size_t number = mlir::cast<mlir::OpResult>(x).getResultNumber();
  return number < carries.size() || llvm::is_contained(carries, scan.next().getStacked()[number - carries.size()]);
}

// A view that is stored is a copy.
void copy_before(Operation* place, mlir::OpOperand& use) {
  mlir::OpBuilder b(place);
  use.set(ir::RenameOp::create(b, place->getLoc(), use.get().getType(), use.get()));
}

void copy_around(ir::ScanOp scan) {
  for (const ir::CarryOp carry : scan.getOps<ir::CarryOp>()) copy_before(scan, carry->getOpOperand(0));
  ir::NextOp next = scan.next();
  const auto needs_copy = [&](Value x) {
    return x.getParentBlock() != scan.getBody() || is_in_slots(x) || is_serial(x.getDefiningOp());
  };
  for (mlir::OpOperand& use : next.getNextsMutable()) {
    if (needs_copy(use.get())) copy_before(next, use);
  }
  for (mlir::OpOperand& use : next.getStackedMutable()) {
    if (needs_copy(use.get()) && !llvm::is_contained(next.getCarries(), use.get())) copy_before(next, use);
  }
}

const TensorType* interned(mlir::MLIRContext* context, const TensorType& type) {
  return &ir::NamedType::get(context, type).getValue();
}

// The part at one position along the axis. No tensor's axis has the name that this one is left with.
Storage part_of(Storage whole, std::string_view axis, const Extent& position) {
  TensorType layout = *whole.layout;
  whole.offset = whole.offset + position * stride_along(layout, axis);
  std::ranges::find(layout.dims, axis, &Dim::name)->name = "";
  whole.layout = interned(whole.buffer.getContext(), layout);
  return whole;
}

void declare_carry(tile::Builder& b, ir::ScanOp scan, std::size_t number, StorageMap& storage) {
  auto carry = scan.next().getCarries()[number].getDefiningOp<ir::CarryOp>();
  const Value next = scan.next().getNexts()[number];
  // Those that can be the slots, each with whether it holds the carry before its step.
  llvm::SmallVector<std::pair<Value, bool>> stacks;
  for (const auto [y, stack] : llvm::zip(scan.next().getStacked(), scan.stacks())) {
    if ((y == carry || y == next) && !stack.use_empty() && !storage.contains(stack))
      stacks.emplace_back(stack, y == carry);
  }
  const TensorType& type = ir::type_of(carry);
  const Value buffer = b.temporary(type.dtype, type.element_count() * (stacks.empty() ? 2 : scan.getExtent() + 1));
  const auto slot = [&](const Extent& boundary, bool is_written) {
    const Extent parity = Extent::excess(Extent::ceil_div(boundary, 2) * 2, boundary);
    return Storage{.buffer = buffer,
                   .layout = &type,
                   .is_written = is_written,
                   .offset = (stacks.empty() ? parity : boundary) * type.element_count()};
  };
  // The step at a position lies between the boundary of that number and the next.
  const std::int64_t start = scan.getReverse() ? 1 : 0;
  storage[carry.getFirst()].push_back(slot(scan.getExtent() * start, true));
  storage[carry].push_back(slot(ir::step_position(scan) + start, false));
  storage[next].push_back(slot(ir::step_position(scan) + (1 - start), true));
  storage[scan.getResult(number)].push_back(slot(scan.getExtent() * (1 - start), false));
  for (const auto& [stack, is_before] : stacks) {
    TensorType layout = type;
    layout.dims.insert(layout.dims.begin(), ir::type_of(stack).dims.front());
    storage[stack].push_back(slot(is_before ? start : 1 - start, false));
    storage[stack].back().layout = interned(b.getContext(), layout);
  }
}

void declare_scan(tile::Builder& b, ir::ScanOp scan, StorageMap& storage) {
  b.setLoc(scan.getLoc());
  for (std::size_t i = 0; i < scan.finals().size(); ++i) declare_carry(b, scan, i, storage);
  for (const auto [y, stack] : llvm::zip(scan.next().getStacked(), scan.stacks())) {
    if (stack.use_empty()) continue;
    const TensorType& type = ir::type_of(stack);
    if (!storage.contains(stack)) storage[stack].push_back({b.temporary(type.dtype, type.element_count()), &type});
    for (const Storage& whole : storage.lookup(stack)) {
      if (whole.is_written) storage[y].push_back(part_of(whole, type.dims.front().name, ir::step_position(scan)));
    }
  }
}

}  // namespace

Extent stride_along(const TensorType& layout, std::string_view axis) {
  const std::vector<Dim>& dims = layout.dims;
  return TensorType{DType::u8, {dims.begin() + (layout.find(axis) - dims.data()) + 1, dims.end()}}.element_count();
}

void copy_around_scans(ir::FuncOp function) {
  function.walk([](Operation* op) {
    if (auto scan = mlir::dyn_cast<ir::ScanOp>(op)) copy_around(scan);
    if (!mlir::isa<ir::OutputOp, ir::UpdateOp, ir::PackOp>(op)) return;
    if (auto order = op->getOperand(0).getDefiningOp<ir::OrderOp>()) op = order;
    // The reader of packed words waits for one group, and not for a loop.
    const Value x = op->getOperand(0);
    if (is_in_slots(x) || (mlir::isa<ir::PackOp>(op) && x.getDefiningOp<ir::ScanOp>()))
      copy_before(op, op->getOpOperand(0));
  });
}

void declare_scan_storage(tile::Builder& b, ir::FuncOp function, StorageMap& storage) {
  function.walk<mlir::WalkOrder::PreOrder>([&](ir::ScanOp scan) { declare_scan(b, scan, storage); });
}

}  // namespace axle::lower
