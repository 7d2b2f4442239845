#include <axle/rules.h>
#include <llvm/ADT/TypeSwitch.h>

#include "lower/gradient/rules.h"

namespace axle::lower {
namespace {

using mlir::Value;

// The axes of the ids along which they pick several elements of one row.
std::vector<Dim> new_axes(Value table, Value ids, llvm::StringRef axis) {
  std::vector<Dim> dims = ir::type_of(ids).dims;
  std::erase_if(dims, [&](const Dim& dim) { return dim.name != axis && ir::type_of(table).find(dim.name) != nullptr; });
  return dims;
}

// x is the operand whose gradient is wanted, and `number` its place.
struct Rules {
  TensorBuilder& b;
  Value x;
  unsigned number;
  Value g;

  Dim dim(llvm::StringRef axis) const { return *ir::type_of(x).find(axis); }
  Value zeros_like(Value other) const { return b.full_like(other, 0); }

  Value operator()(ir::BroadcastOp /*op*/) const { return b.sum_to(g, x); }

  // Equal extremes share the gradient.
  Value operator()(ir::ReduceOp op) const {
    if (op.getKind() == Reduction::sum) return b.broadcast_like(g, x);
    const DType wide = rules::working_dtype(ir::type_of(x).dtype);
    const Value is_extreme = b.cast(b.map(ScalarOp::equal, {b.broadcast_like(op, x), x}), wide);
    const Value share = b.map(ScalarOp::divide, {b.cast(g, wide), b.sum_to(is_extreme, op)});
    return b.cast(b.map(ScalarOp::multiply, {b.broadcast_like(share, x), is_extreme}), ir::type_of(x).dtype);
  }

  Value operator()(ir::DotOp op) const {
    const DType wide = ir::type_of(op).dtype;
    const Value other = b.cast(op->getOperand(1 - number), wide);
    const auto axes = b.names_of(ir::dims_not_in(ir::type_of(op), ir::type_of(x)));
    const Value product = b.create<ir::DotOp>(b.type(wide, ir::type_of(x).dims), g, other, axes, nullptr);
    return b.cast(product, ir::type_of(x).dtype);
  }

  Value scattered(Value ids, llvm::StringRef axis) const {
    const std::vector<Dim> over = new_axes(x, ids, axis);
    if (!over.empty()) return b.create<ir::ScatterOp>(x.getType(), zeros_like(x), g, ids, axis, b.names_of(over), true);
    // As a slice, it may join those beside it.
    if (ir::type_of(ids).dims.empty() && ir::type_of(ids).dtype == DType::i32 && integer_everywhere(ids)) {
      std::vector<Dim> dims = ir::type_of(x).dims;
      std::ranges::find(dims, axis, &Dim::name)->extent = 1;
      return b.create<ir::WriteOp>(x.getType(), zeros_like(x), b.broadcast(g, dims), ids, axis);
    }
    // With one pick in each row, a comparison does it, and fuses.
    const Value is_picked =
        b.map(ScalarOp::equal, {b.broadcast_like(b.cast(ids, DType::i32), x), b.broadcast_like(b.iota(dim(axis)), x)});
    return b.map(ScalarOp::where, {is_picked, b.broadcast_like(g, x), zeros_like(x)});
  }

  Value operator()(ir::GatherOp op) const { return scattered(op.getIds(), op.getAxis()); }

  Value operator()(ir::SliceOp op) const {
    const Value start = op.getStart();
    if (ir::dims_not_in(ir::type_of(start), ir::type_of(x)).empty() && ir::type_of(start).dtype == DType::i32)
      return b.create<ir::WriteOp>(x.getType(), zeros_like(x), g, start, op.getAxis());
    std::vector<Dim> dims = ir::type_of(start).dims;
    dims.push_back(*ir::type_of(op).find(op.getAxis()));
    const Value ids =
        b.map(ScalarOp::add, {b.broadcast(b.cast(start, DType::i32), dims), b.broadcast(b.iota(dims.back()), dims)});
    return scattered(ids, op.getAxis());
  }

  Value operator()(ir::ScatterOp op) const {
    const auto put = [&](Value base, Value updates) {
      return b.create<ir::ScatterOp>(base.getType(), base, updates, op.getIds(), op.getAxis(), op.getOver(), false);
    };
    if (number == 0) return op.getAdds() ? g : put(g, zeros_like(op.getUpdates()));
    const Value picked = b.gather(g, op.getIds(), op.getAxis());
    if (op.getAdds()) return picked;
    // Of the updates with one id, only the last counts. Scattering their numbers shows which that is.
    const TensorType& ids = ir::type_of(op.getIds());
    Value numbers = b.full(DType::i64, ids.dims, 0);
    for (const Dim& along : ir::dims_named(ids, op.getOver())) {
      const auto spread = [&](Value term) { return b.broadcast_like(b.cast(term, DType::i64), numbers); };
      numbers = b.map(ScalarOp::multiply, {numbers, spread(b.extent(along.extent))});
      numbers = b.map(ScalarOp::add, {numbers, spread(b.iota(along))});
    }
    std::vector<Dim> table = ir::type_of(op).dims;
    std::erase_if(table, [&](const Dim& one) { return one.name != op.getAxis() && ids.find(one.name) == nullptr; });
    const Value winners = b.gather(put(b.full(DType::i64, table, 0), numbers), op.getIds(), op.getAxis());
    const Value wins = b.broadcast_like(b.map(ScalarOp::equal, {winners, numbers}), x);
    return b.map(ScalarOp::where, {wins, picked, zeros_like(x)});
  }

  // The same sum from the other end. Subtracting from the total would lose the small ones.
  Value operator()(ir::CumsumOp op) const {
    const Value along = b.iota(dim(op.getAxis()));
    const Value from_end =
        b.map(ScalarOp::subtract, {b.broadcast_like(b.extent(dim(op.getAxis()).extent), along), along});
    const Value mirror = b.map(ScalarOp::subtract, {from_end, b.full_like(along, 1)});
    const Value mirrored = b.gather(g, mirror, op.getAxis());
    return b.gather(b.create<ir::CumsumOp>(mirrored.getType(), mirrored, op.getAxis()), mirror, op.getAxis());
  }

  Value operator()(ir::WriteOp op) const {
    if (number == 1) return b.create<ir::SliceOp>(x.getType(), g, op.getStart(), op.getAxis());
    return b.create<ir::WriteOp>(x.getType(), g, zeros_like(op.getPart()), op.getStart(), op.getAxis());
  }

  Value operator()(ir::ConcatOp op) const {
    Extent start = 0;
    for (const Value part : op.getParts().take_front(number))
      start = start + ir::type_of(part).find(op.getAxis())->extent;
    const Value first =
        start.is_static() ? b.full(DType::i32, {}, static_cast<double>(start.constant())) : b.extent(start);
    return b.create<ir::SliceOp>(x.getType(), g, first, op.getAxis());
  }

  Value operator()(ir::SplitOp op) const { return b.create<ir::MergeOp>(x.getType(), g, op.getAxis(), op.getParts()); }
  Value operator()(ir::MergeOp op) const { return b.create<ir::SplitOp>(x.getType(), g, op.getAxis(), op.getParts()); }
  Value operator()(ir::WindowOp op) const { return window_rule(b, op, g); }
  Value operator()(ir::RenameOp /*op*/) const { return b.create<ir::RenameOp>(x.getType(), g); }
  Value operator()(ir::OrderOp /*op*/) const { return g; }
  Value operator()(ir::MapOp op) const { return scalar_rule(b, op, number, g); }
};

}  // namespace

Value tensor_rule(TensorBuilder& b, mlir::OpOperand& operand, Value g) {
  return llvm::TypeSwitch<mlir::Operation*, Value>(operand.getOwner())
      .Case<ir::MapOp, ir::BroadcastOp, ir::ReduceOp, ir::DotOp, ir::GatherOp, ir::SliceOp, ir::ScatterOp, ir::CumsumOp,
            ir::WriteOp, ir::ConcatOp, ir::SplitOp, ir::MergeOp, ir::WindowOp, ir::RenameOp, ir::OrderOp>(
          Rules{b, operand.get(), operand.getOperandNumber(), g})
      .Default([](mlir::Operation* op) -> Value {
        llvm::reportFatalInternalError("axle: no derivative for " + op->getName().getStringRef());
      });
}

}  // namespace axle::lower
