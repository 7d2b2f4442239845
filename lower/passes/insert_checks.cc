// A check is an ordinary reduction of the values in question, so it is vectorised, split and fused like any other, and
// reports the same value however the work is shared out.
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/TypeSwitch.h>
#include <llvm/Support/Endian.h>

#include "lower/passes/passes.h"
#include "lower/passes/tensor_builder.h"

namespace axle::lower {
namespace {

using mlir::Value;

Extent extent_along(Value x, llvm::StringRef axis) { return ir::type_of(x).find(axis)->extent; }

bool is_proved_below(Value ids, const Extent& bound) {
  const auto within = [&](const Extent& extent) { return extent == bound || extent.bound() <= bound.least(); };
  mlir::Operation* source = behind_views(ids);
  if (auto iota = mlir::dyn_cast<ir::IotaOp>(source)) return within(ir::type_of(iota).dims[0].extent);
  if (auto position = mlir::dyn_cast<ir::PositionOp>(source)) return within(position.getParentOp().getExtent());
  if (auto step = mlir::dyn_cast<ir::GatherOp>(source); step && ir::scan_of_position(step.getIds()))
    return is_proved_below(step.getTable(), bound);
  if (auto reduce = mlir::dyn_cast<ir::ReduceOp>(source); reduce && gives_position(reduce.getKind())) {
    return within(ir::dims_not_in(ir::type_of(reduce.getInput()), ir::type_of(reduce))[0].extent);
  }
  if (auto constant = mlir::dyn_cast<ir::ConstantOp>(source); constant && ir::type_of(constant).dtype == DType::i32) {
    const llvm::StringRef bytes = constant.getBytes();
    return llvm::all_of(llvm::seq(bytes.size() / sizeof(i32)), [&](std::size_t i) {
      return llvm::support::endian::read32le(bytes.data() + i * sizeof(i32)) < bound.least();
    });
  }
  if (auto top = mlir::dyn_cast<ir::TopKOp>(source)) return within(extent_along(top.getInput(), top.getAxis()));
  auto cast = match_map(source->getResult(0), ScalarOp::cast);
  return cast && ir::type_of(cast.getInputs()[0]).dtype == DType::u8 && within(256);
}

class Checker {
 public:
  Checker(mlir::MLIRContext* context, Program& program) : builder_(context), program_(program) {}

  void check(ir::GatherOp op) { check_ids(op, op.getIds(), extent_along(op.getTable(), op.getAxis())); }
  void check(ir::ScatterOp op) { check_ids(op, op.getIds(), extent_along(op.getBase(), op.getAxis())); }

  void check(ir::TopKOp top) {
    const Extent extent = extent_along(top.getInput(), top.getAxis());
    const Extent count = extent_along(top, top.getBest());
    if (count == extent || count.bound() <= extent.least()) return;
    TensorBuilder b(builder_, top);
    const Value taken = b.cast(b.extent(count), DType::i64);
    const Value bound = b.cast(b.extent(extent), DType::i64);
    insert(top, b.map(ScalarOp::greater, {taken, bound}), taken, bound);
  }

  void check(ir::WriteOp op) {
    check_range(op, op.getStart(), extent_along(op.getPart(), op.getAxis()), extent_along(op, op.getAxis()));
  }

  void check(ir::SliceOp op) {
    check_range(op, op.getStart(), extent_along(op, op.getAxis()), extent_along(op.getInput(), op.getAxis()));
  }

  void check(ir::MapOp map) {
    if (map.getKind() != ScalarOp::divide && map.getKind() != ScalarOp::remainder) return;
    const Value divisor = map.getInputs()[1];
    if (is_float(ir::type_of(divisor).dtype) || integer_everywhere(divisor).value_or(0) != 0) return;
    TensorBuilder b(builder_, map);
    insert(map, b.reduce_all(Reduction::max, b.compare(ScalarOp::equal, divisor, 0)));
  }

  void check(ir::ReduceOp reduce) {
    if (!gives_position(reduce.getKind())) return;
    const Extent extent = ir::dims_not_in(ir::type_of(reduce.getInput()), ir::type_of(reduce))[0].extent;
    if (extent.least() > 0) return;
    TensorBuilder b(builder_, reduce);
    insert(reduce, b.compare(ScalarOp::equal, b.extent(extent), 0));
  }

 private:
  void check_ids(mlir::Operation* op, Value ids, const Extent& extent) {
    if (!is_proved_below(ids, extent)) check_range(op, ids, 1, extent);
  }

  // From each of `starts`, `length` elements must lie within the extent.
  void check_range(mlir::Operation* op, Value starts, const Extent& length, const Extent& extent) {
    if (constant_in_range(starts, length, extent)) return;
    const auto key = [&](const Extent& part) { return ir::ExtentAttr::get(op->getContext(), part); };
    if (!checked_ranges_.insert({op->getBlock(), starts, key(length), key(extent)}).second) return;
    TensorBuilder b(builder_, op);
    const Value least = b.cast(b.reduce_all(Reduction::min, starts), DType::i64);
    const Value greatest = b.cast(b.reduce_all(Reduction::max, starts), DType::i64);
    const Value bound = b.cast(b.extent(extent), DType::i64);
    const Value last = b.map(ScalarOp::subtract, {bound, b.cast(b.extent(length), DType::i64)});
    const Value negative = b.compare(ScalarOp::less, least, 0);
    const Value failed = b.map(ScalarOp::logical_or, {negative, b.map(ScalarOp::greater, {greatest, last})});
    insert(op, failed, b.map(ScalarOp::where, {negative, least, greatest}), bound);
  }

  void insert(mlir::Operation* op, Value failed, Value value, Value bound) {
    ir::CheckOp::create(builder_, op->getLoc(), program_.add_check(op), failed, value, bound);
  }

  void insert(mlir::Operation* op, Value failed) {
    TensorBuilder b(builder_, op);
    const Value zero = b.cast(b.extent(0), DType::i64);
    insert(op, failed, zero, zero);
  }

  mlir::OpBuilder builder_;
  Program& program_;
  llvm::DenseSet<std::tuple<mlir::Block*, Value, mlir::Attribute, mlir::Attribute>> checked_ranges_;
};

}  // namespace

std::optional<std::int64_t> constant_in_range(Value start, const Extent& length, const Extent& extent) {
  const std::optional<std::int64_t> first = integer_everywhere(start);
  const bool fits = first && *first >= 0 && (*first <= extent.least() - length.bound() || length + *first == extent);
  return fits ? first : std::nullopt;
}

void insert_checks(mlir::ModuleOp module, Program& program) {
  Checker checker(module.getContext(), program);
  module.walk([&](mlir::Operation* op) {
    llvm::TypeSwitch<mlir::Operation*>(op)
        .Case<ir::GatherOp, ir::ScatterOp, ir::TopKOp, ir::WriteOp, ir::SliceOp, ir::MapOp, ir::ReduceOp>(
            [&](auto fallible) { checker.check(fallible); });
  });
}

}  // namespace axle::lower
