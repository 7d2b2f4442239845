// The lowering of loads and stores. Runs along the lanes are vectors as they are; runs along another dim are
// transposed in registers; without runs, each element has an address of its own.
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/TypeUtilities.h>

#include "lower/codegen/shuffles.h"
#include "lower/codegen/tile_lowering.h"

namespace axle::lower {
namespace {

namespace LLVM = mlir::LLVM;
using mlir::Value;
using tile::TileDim;

DType in_memory(DType dtype) { return dtype == DType::boolean ? DType::u8 : dtype; }

unsigned element_alignment(mlir::Type type) { return mlir::getElementTypeOrSelf(type).getIntOrFloatBitWidth() / 8; }

Value zeros(mlir::ImplicitLocOpBuilder& b, mlir::Type type) {
  return mlir::arith::ConstantOp::create(b, b.getZeroAttr(type));
}

Value all_lanes(mlir::ImplicitLocOpBuilder& b, Value mask, std::int64_t count) {
  return mask ? mask : integer_constant(b, mlir::VectorType::get(count, b.getI1Type()), 1);
}

}  // namespace

// What a load and a store have in common.
struct TileLowering::Place {
  template <class Op>
  Place(Op op, Value value, Value pointer)
      : dims(tile::dims_of(value)),
        lanes(lanes_of(dims)),
        pointer(pointer),
        offset(op.getOffset()),
        mask(op.getMask()),
        dtype(tile::dtype_of(value)),
        element(register_type(op.getContext(), in_memory(dtype))) {
    const auto* found = std::ranges::find(dims, op.getAlongAttr(), &TileDim::name);
    if (found != dims.end()) along = *found;
  }

  bool is_transposed() const { return along && lanes && along != lanes; }

  llvm::ArrayRef<TileDim> dims;
  OptionalDim lanes;
  OptionalDim along;
  Value pointer;
  Value offset;
  Value mask;
  DType dtype;
  mlir::Type element;
};

Value TileLowering::advance(Value pointer, mlir::Type element, Value offset) {
  return LLVM::GEPOp::create(b, shaped_like(offset.getType(), pointer.getType()), element, pointer, offset);
}

Value TileLowering::load_if(Value condition, mlir::Type type, Value address, unsigned alignment) {
  if (!condition) return LLVM::LoadOp::create(b, type, address, std::max(alignment, element_alignment(type)));
  auto choice = mlir::scf::IfOp::create(b, type, condition, /*withElseRegion=*/true);
  const mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(choice.thenBlock());
  mlir::scf::YieldOp::create(b, load_if({}, type, address, alignment));
  b.setInsertionPointToStart(choice.elseBlock());
  mlir::scf::YieldOp::create(b, zeros(b, type));
  return choice.getResult(0);
}

void TileLowering::store_if(Value condition, Value value, Value address, unsigned alignment) {
  mlir::ImplicitLocOpBuilder inside = b;
  if (condition)
    inside.setInsertionPointToStart(mlir::scf::IfOp::create(b, condition, /*withElseRegion=*/false).thenBlock());
  LLVM::StoreOp::create(inside, value, address, std::max(alignment, element_alignment(value.getType())));
}

Registers TileLowering::load_runs(mlir::VectorType type, llvm::ArrayRef<Run> runs) {
  return llvm::map_to_vector<4>(runs, [&](const Run& run) -> Value {
    if (!run.mask) return load_if({}, type, run.address);
    return LLVM::MaskedLoadOp::create(b, type, run.address, run.mask, zeros(b, type), element_alignment(type), false);
  });
}

void TileLowering::store_runs(llvm::ArrayRef<Value> values, llvm::ArrayRef<Run> runs) {
  for (const auto [value, run] : llvm::zip(values, runs)) {
    if (run.mask) {
      LLVM::MaskedStoreOp::create(b, value, run.address, run.mask, element_alignment(value.getType()));
    } else {
      store_if({}, value, run.address);
    }
  }
}

Value TileLowering::are_aligned(llvm::ArrayRef<Run> runs, std::int64_t bytes) {
  Value bits = index(0);
  for (const Run& run : runs)
    bits = mlir::arith::OrIOp::create(b, bits, LLVM::PtrToIntOp::create(b, b.getI64Type(), run.address));
  return mlir::arith::CmpIOp::create(b, mlir::arith::CmpIPredicate::eq,
                                     mlir::arith::AndIOp::create(b, bits, index(bytes - 1)), index(0));
}

void TileLowering::stream_runs(llvm::ArrayRef<Value> values, llvm::ArrayRef<Run> runs) {
  const std::int64_t bytes = lane_count(values[0]) * element_alignment(values[0].getType());
  auto choice = mlir::scf::IfOp::create(b, are_aligned(runs, bytes), /*withElseRegion=*/true);
  const mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(choice.thenBlock());
  for (const auto [value, run] : llvm::zip(values, runs))
    LLVM::StoreOp::create(b, value, run.address, bytes).setNontemporal(true);
  b.setInsertionPointToStart(choice.elseBlock());
  store_runs(values, runs);
}

void TileLowering::lower_scratch(tile::ScratchOp scratch) {
  constexpr unsigned cache_line_bytes = 64;
  // In the function's first block, all tasks share it.
  const mlir::OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(b.getInsertionBlock()->getParentOp()->getBlock());
  const mlir::Type element = register_type(b.getContext(), in_memory(tile::dtype_of(scratch)));
  bind(scratch, LLVM::AllocaOp::create(b, LLVM::LLVMPointerType::get(b.getContext()), element,
                                       index(static_cast<std::int64_t>(scratch.getElements())), cache_line_bytes));
}

void TileLowering::lower_address(tile::AddressOp address) {
  const Value bytes = LLVM::PtrToIntOp::create(b, b.getI64Type(), scalar(address.getBuffer()));
  bind(address, mlir::arith::DivUIOp::create(b, bytes, index(size_of(tile::dtype_of(address.getBuffer())))));
}

void TileLowering::lower_prefetch(tile::PrefetchOp prefetch) {
  const mlir::Type element = register_type(b.getContext(), in_memory(tile::dtype_of(prefetch.getBuffer())));
  const llvm::ArrayRef<TileDim> dims = tile::dims_of(prefetch.getOffset());
  const TileDim lanes = lanes_of(dims).value_or(TileDim{});
  for (const Point& point : points_of(dims)) {
    for (const std::int64_t lane : llvm::seq(lanes.size)) {
      const Value offset = slice(prefetch.getOffset(), with(point, lanes, lane), {});
      LLVM::Prefetch::create(b, advance(scalar(prefetch.getBuffer()), element, offset), /*rw=*/0,
                             prefetch.getFar() ? 2 : 3, /*cache=*/1);
    }
  }
}

Run TileLowering::run_at(const Place& place, const Point& point, const OptionalDim& along) {
  return {advance(place.pointer, place.element, slice(place.offset, point, {})), slice(place.mask, point, along)};
}

// When the place is transposed, the runs for all lanes of one point follow one another.
llvm::SmallVector<Run> TileLowering::runs_of(const Place& place) {
  llvm::SmallVector<Run> runs;
  const TileDim along = place.along.value_or(TileDim{});
  const TileDim lanes = place.is_transposed() ? place.lanes.value_or(along) : TileDim{};
  for (const Point& point : points_of(place.dims, along.name)) {
    for (const std::int64_t lane : llvm::seq(lanes.size))
      runs.push_back(run_at(place, with(point, lanes, lane), along));
  }
  return runs;
}

Value TileLowering::gather(const Place& place, const Point& point) {
  const auto one = [&](const Point& at) {
    const Run run = run_at(place, at, {});
    return load_if(run.mask, place.element, run.address);
  };
  if (!place.lanes) return one(point);
  const TileDim lanes = *place.lanes;
  const auto type = mlir::VectorType::get(lanes.size, place.element);
  if (!has_gathers()) {
    const auto elements =
        llvm::map_to_vector(llvm::seq(lanes.size), [&](std::int64_t i) { return one(with(point, lanes, i)); });
    return mlir::vector::FromElementsOp::create(b, type, elements);
  }
  return LLVM::masked_gather::create(b, type, advance(place.pointer, place.element, slice(place.offset, point, lanes)),
                                     all_lanes(b, slice(place.mask, point, lanes), lanes.size), zeros(b, type),
                                     element_alignment(type));
}

void TileLowering::scatter(const Place& place, const Point& point, Value value) {
  const auto one = [&](const Point& at, Value element) {
    const Run run = run_at(place, at, {});
    store_if(run.mask, element, run.address);
  };
  if (!place.lanes) return one(point, value);
  const TileDim lanes = *place.lanes;
  if (!has_gathers()) {
    for (const std::int64_t i : llvm::seq(lanes.size))
      one(with(point, lanes, i), mlir::vector::ExtractOp::create(b, value, i));
    return;
  }
  LLVM::masked_scatter::create(b, value, advance(place.pointer, place.element, slice(place.offset, point, lanes)),
                               all_lanes(b, slice(place.mask, point, lanes), lanes.size),
                               element_alignment(place.element));
}

void TileLowering::lower_load(tile::LoadOp load) {
  const Place place(load, load.getResult(), scalar(load.getBuffer()));
  const llvm::SmallVector<Point> points = points_of(place.dims);
  Registers values(points.size());
  if (place.along) {
    const TileDim along = *place.along;
    const Registers loaded = load_runs(mlir::VectorType::get(along.size, place.element), runs_of(place));
    llvm::ArrayRef<Value> rest = loaded;
    for (const Point& point : points_of(place.dims, along.name)) {
      const llvm::ArrayRef<Value> rows = rest.take_front(place.is_transposed() ? place.lanes.value_or(along).size : 1);
      rest = rest.drop_front(rows.size());
      if (place.along == place.lanes) {
        values[register_number(place.dims, point)] = rows[0];
        continue;
      }
      const Registers columns = place.lanes ? rows_to_columns(b, rows) : Registers();
      for (const std::int64_t i : llvm::seq(along.size)) {
        values[register_number(place.dims, with(point, along, i))] =
            place.lanes ? columns[i] : mlir::vector::ExtractOp::create(b, rows[0], i);
      }
    }
  } else {
    llvm::transform(points, values.begin(), [&](const Point& point) { return gather(place, point); });
  }
  for (Value& value : values) value = apply({ScalarOp::cast, in_memory(place.dtype), place.dtype}, value);
  registers_[load] = std::move(values);
}

void TileLowering::lower_store(tile::StoreOp store) {
  const Place place(store, store.getValue(), scalar(store.getBuffer()));
  const mlir::OpBuilder::InsertPoint after = [&] {
    const Value is_first = is_first_holder(place.dims);
    mlir::Block* inside =
        is_first ? mlir::scf::IfOp::create(b, is_first, /*withElseRegion=*/false).thenBlock() : nullptr;
    const mlir::OpBuilder::InsertPoint here = b.saveInsertionPoint();
    if (inside != nullptr) b.setInsertionPointToStart(inside);
    return here;
  }();
  const auto stored = [&](const Point& point, const OptionalDim& along) {
    return apply({ScalarOp::cast, place.dtype, in_memory(place.dtype)}, slice(store.getValue(), point, along));
  };
  if (place.along) {
    const TileDim along = *place.along;
    Registers rows;
    for (const Point& point : points_of(place.dims, along.name)) {
      if (!place.is_transposed()) {
        rows.push_back(stored(point, along));
        continue;
      }
      const auto columns = llvm::map_to_vector(
          llvm::seq(along.size), [&](std::int64_t i) { return stored(with(point, along, i), place.lanes); });
      llvm::append_range(rows, columns_to_rows(b, columns));
    }
    store.getStreaming() ? stream_runs(rows, runs_of(place)) : store_runs(rows, runs_of(place));
  } else {
    for (const Point& point : points_of(place.dims)) scatter(place, point, stored(point, place.lanes));
  }
  b.restoreInsertionPoint(after);
}

}  // namespace axle::lower
