// The lowering of arithmetic and control flow on tiles.
#include "lower/codegen/tile_lowering.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include "lower/codegen/shuffles.h"
#include "lower/codegen/word_products.h"

namespace axle::lower {
namespace {

using mlir::Value;
using tile::TileDim;

// Index arithmetic is cheaper to repeat along another dim than to move between lanes; it is never deeper than this.
constexpr int repeat_depth = 6;

bool is_index_arithmetic(tile::MapOp map) {
  return !is_float(tile::dtype_of(map.getInputs().back())) && map.getKind() != ScalarOp::cast &&
         map.getKind() != ScalarOp::divide && map.getKind() != ScalarOp::remainder;
}

std::int64_t coordinate(llvm::ArrayRef<std::pair<mlir::StringAttr, std::int64_t>> point, const TileDim& dim) {
  return llvm::find_if(point, [&](const auto& entry) { return entry.first == dim.name; })->second;
}

}  // namespace

TileLowering::OptionalDim TileLowering::lanes_of(llvm::ArrayRef<TileDim> dims) {
  const auto* found = std::ranges::find(dims, TileDim::Kind::lanes, &TileDim::kind);
  return found == dims.end() ? OptionalDim() : *found;
}

TileLowering::Point TileLowering::with(Point point, const TileDim& dim, std::int64_t coordinate) {
  point.emplace_back(dim.name, coordinate);
  return point;
}

llvm::SmallVector<TileLowering::Point> TileLowering::points_of(llvm::ArrayRef<TileDim> dims, mlir::StringAttr skipped) {
  llvm::SmallVector<Point> points(1);
  for (const TileDim& dim : dims) {
    if (dim.kind != TileDim::Kind::unrolled || dim.name == skipped) continue;
    llvm::SmallVector<Point> longer;
    for (const Point& point : points) {
      for (const std::int64_t i : llvm::seq(dim.size)) longer.push_back(with(point, dim, i));
    }
    points = std::move(longer);
  }
  return points;
}

std::size_t TileLowering::register_number(llvm::ArrayRef<TileDim> dims, const Point& point) {
  std::int64_t number = 0;
  for (const TileDim& dim : dims) {
    if (dim.kind == TileDim::Kind::unrolled) number = number * dim.size + coordinate(point, dim);
  }
  return number;
}

Value TileLowering::slice(Value tile, const Point& point, const OptionalDim& along, int depth) {
  if (!tile) return {};
  const llvm::ArrayRef<TileDim> dims = tile::dims_of(tile);
  const mlir::Type element = register_type(b.getContext(), tile::dtype_of(tile));
  if (along && !llvm::is_contained(dims, *along)) {
    return mlir::vector::BroadcastOp::create(b, mlir::VectorType::get(along->size, element),
                                             slice(tile, point, {}, depth));
  }
  const OptionalDim lanes = lanes_of(dims);
  if (lanes == along) return registers_.at(tile)[register_number(dims, point)];
  if (auto iota = tile.getDefiningOp<tile::IotaOp>()) return iota_at(iota, point, along);
  if (auto map = tile.getDefiningOp<tile::MapOp>(); map && depth < repeat_depth && is_index_arithmetic(map)) {
    return map_at(map, point, along, depth + 1);
  }
  if (along) {
    const auto elements = llvm::map_to_vector(
        llvm::seq(along->size), [&](std::int64_t i) { return slice(tile, with(point, *along, i), {}, depth); });
    return mlir::vector::FromElementsOp::create(b, mlir::VectorType::get(along->size, element), elements);
  }
  return mlir::vector::ExtractOp::create(b, registers_.at(tile)[register_number(dims, point)],
                                         coordinate(point, lanes.value_or(TileDim{})));
}

Value TileLowering::map_at(tile::MapOp map, const Point& point, const OptionalDim& along, int depth) {
  const auto operands =
      llvm::map_to_vector(map.getInputs(), [&](Value input) { return slice(input, point, along, depth); });
  return apply({map.getKind(), tile::dtype_of(map.getInputs().back()), tile::dtype_of(map), map.getLoose()}, operands);
}

Value TileLowering::iota_at(tile::IotaOp iota, const Point& point, const OptionalDim& along) {
  const TileDim dim = tile::dims_of(iota).front();
  const DType dtype = tile::dtype_of(iota);
  const mlir::Type element = register_type(b.getContext(), dtype);
  if (dim.kind == TileDim::Kind::threads) return apply({ScalarOp::cast, DType::i32, dtype}, thread_position(dim));
  if (!along) return integer_constant(b, element, coordinate(point, dim));
  const auto positions = llvm::map_to_vector(
      llvm::seq(dim.size), [&](std::int64_t i) -> mlir::Attribute { return b.getIntegerAttr(element, i); });
  return mlir::arith::ConstantOp::create(
      b, mlir::DenseElementsAttr::get(mlir::VectorType::get(dim.size, element), positions));
}

void TileLowering::define(Value result, llvm::function_ref<Value(const Point&, const OptionalDim&)> compute) {
  const llvm::ArrayRef<TileDim> dims = tile::dims_of(result);
  Registers values =
      llvm::map_to_vector<4>(points_of(dims), [&](const Point& point) { return compute(point, lanes_of(dims)); });
  registers_[result] = std::move(values);
}

void TileLowering::lower_constant(tile::ConstantOp constant) {
  const DType dtype = tile::dtype_of(constant);
  if (is_float(dtype) && !is_narrow_float(dtype))
    return bind(constant, mlir::arith::ConstantOp::create(b, constant.getValue()));
  const llvm::APInt bits = is_float(dtype)
                               ? mlir::cast<mlir::FloatAttr>(constant.getValue()).getValue().bitcastToAPInt()
                               : mlir::cast<mlir::IntegerAttr>(constant.getValue()).getValue();
  bind(constant, integer_constant(b, register_type(b.getContext(), dtype), bits.getSExtValue()));
}

// Registers first, then lanes, then threads, each as a balanced tree.
void TileLowering::lower_reduce(tile::ReduceOp reduce) {
  const DType dtype = tile::dtype_of(reduce);
  const ScalarOpCall call = {reduce.getKind(), dtype, dtype, reduce.getLoose()};
  tile::Dims reduced(tile::dims_of(reduce.getInput()));
  llvm::erase_if(reduced, [&](const TileDim& dim) { return llvm::is_contained(tile::dims_of(reduce), dim); });
  define(reduce, [&](const Point& point, const OptionalDim&) {
    Registers terms;
    for (Point inner : points_of(reduced)) {
      llvm::append_range(inner, point);
      terms.push_back(slice(reduce.getInput(), inner, lanes_of(tile::dims_of(reduce.getInput()))));
    }
    for (std::size_t i = 0; i + 1 < terms.size(); i += 2) terms.push_back(apply(call, {terms[i], terms[i + 1]}));
    Value total = terms.back();
    if (!lanes_of(reduced)) return total;
    for (std::int64_t half = lane_count(total) / 2; half > 1; half /= 2) {
      total = apply(call, {take_lanes(b, total, total, 0, half), take_lanes(b, total, total, half, half)});
    }
    return apply(call, {mlir::vector::ExtractOp::create(b, total, 0), mlir::vector::ExtractOp::create(b, total, 1)});
  });
  for (const TileDim& dim : reduced) {
    if (dim.kind == TileDim::Kind::threads) reduce_threads(call, dim, registers_[reduce]);
  }
}

void TileLowering::lower_multiply_add(tile::MultiplyAddOp op) {
  const DType dtype = tile::dtype_of(op);
  tile::Dims summed;
  for (const TileDim& dim : llvm::concat<const TileDim>(tile::dims_of(op.getLeft()), tile::dims_of(op.getRight()))) {
    if (!llvm::is_contained(tile::dims_of(op), dim) && !llvm::is_contained(summed, dim)) summed.push_back(dim);
  }
  // The registers of the larger factor are used up one by one, so that only the smaller one needs room beside the sums.
  const llvm::ArrayRef<TileDim> larger =
      std::max(tile::dims_of(op.getLeft()), tile::dims_of(op.getRight()),
               [](auto x, auto y) { return points_of(x).size() < points_of(y).size(); });
  tile::Dims order(tile::dims_of(op));
  std::ranges::stable_partition(order, [&](const TileDim& dim) { return llvm::is_contained(larger, dim); });
  const OptionalDim lanes = lanes_of(order);
  const llvm::SmallVector<Point> points = points_of(order);
  Registers sums(points.size());
  for (const Point& point : points) {
    Value& sum = sums[register_number(tile::dims_of(op), point)] = slice(op.getSum(), point, lanes);
    for (Point inner : points_of(summed)) {
      llvm::append_range(inner, point);
      const Value x = slice(op.getLeft(), inner, lanes);
      const Value y = slice(op.getRight(), inner, lanes);
      sum = op.getWords() ? emit_word_products(b, x, y, sum, features_)
            : is_float(dtype) && features_.fma
                ? mlir::math::FmaOp::create(b, x, y, sum)
                : apply({ScalarOp::add, dtype, dtype}, {apply({ScalarOp::multiply, dtype, dtype}, {x, y}), sum});
    }
  }
  registers_[op] = std::move(sums);
}

Registers TileLowering::registers_of(mlir::ValueRange tiles) const {
  Registers all;
  for (const Value tile : tiles) llvm::append_range(all, registers_.at(tile));
  return all;
}

void TileLowering::bind_all(mlir::ValueRange tiles, mlir::ValueRange registers) {
  auto next = registers.begin();
  for (const Value tile : tiles) define(tile, [&](const Point&, const OptionalDim&) { return *next++; });
}

void TileLowering::lower_loop(mlir::Operation* op) {
  auto loop = mlir::cast<mlir::scf::ForOp>(op);
  auto lowered =
      mlir::scf::ForOp::create(b, scalar(loop.getLowerBound()), scalar(loop.getUpperBound()), scalar(loop.getStep()),
                               registers_of(loop.getInitArgs()),
                               [&](mlir::OpBuilder& inside, mlir::Location, Value position, mlir::ValueRange carries) {
                                 const mlir::OpBuilder::InsertionGuard guard(b);
                                 b.restoreInsertionPoint(inside.saveInsertionPoint());
                                 bind(loop.getInductionVar(), position);
                                 bind_all(loop.getRegionIterArgs(), carries);
                                 lower(*loop.getBody());
                                 mlir::scf::YieldOp::create(b, registers_of(loop.getYieldedValues()));
                               });
  bind_all(loop.getResults(), lowered.getResults());
}

void TileLowering::lower_choice(mlir::Operation* op) {
  auto choice = mlir::cast<mlir::scf::IfOp>(op);
  const auto branch = [&](mlir::Block* block) {
    return [this, block](mlir::OpBuilder& inside, mlir::Location) {
      const mlir::OpBuilder::InsertionGuard guard(b);
      b.restoreInsertionPoint(inside.saveInsertionPoint());
      if (block != nullptr) lower(*block);
      mlir::scf::YieldOp::create(b, block != nullptr ? registers_of(block->back().getOperands()) : Registers());
    };
  };
  mlir::OpBuilder outside = b;
  auto lowered = mlir::scf::IfOp::create(outside, b.getLoc(), scalar(choice.getCondition()), branch(choice.thenBlock()),
                                         branch(choice.elseBlock()));
  bind_all(choice.getResults(), lowered.getResults());
}

void TileLowering::lower(mlir::Block& block) {
  for (mlir::Operation& op : block) {
    b.setLoc(op.getLoc());
    llvm::TypeSwitch<mlir::Operation*>(&op)
        .Case([&](tile::ConstantOp constant) { lower_constant(constant); })
        .Case([&](tile::MapOp map) {
          define(map, [&](const Point& point, const OptionalDim& lanes) { return map_at(map, point, lanes, 0); });
        })
        .Case([&](tile::IotaOp iota) {
          define(iota, [&](const Point& point, const OptionalDim& lanes) { return iota_at(iota, point, lanes); });
        })
        .Case([&](tile::SpreadOp spread) {
          define(spread,
                 [&](const Point& point, const OptionalDim& lanes) { return slice(spread.getInput(), point, lanes); });
        })
        .Case([&](tile::ReduceOp reduce) { lower_reduce(reduce); })
        .Case([&](tile::MultiplyAddOp product) { lower_multiply_add(product); })
        .Case([&](tile::PrefixOp prefix) { lower_prefix(prefix); })
        .Case([&](tile::ScratchOp scratch) { lower_scratch(scratch); })
        .Case([&](tile::AddressOp address) { lower_address(address); })
        .Case([&](tile::PrefetchOp prefetch) { lower_prefetch(prefetch); })
        .Case([&](tile::LoadOp load) { lower_load(load); })
        .Case([&](tile::StoreOp store) { lower_store(store); })
        .Case([&](mlir::scf::ForOp loop) { lower_loop(loop); })
        .Case([&](mlir::scf::IfOp choice) { lower_choice(choice); })
        .Case<mlir::scf::YieldOp, tile::YieldOp>([](auto) {})
        .Default([&](mlir::Operation* other) { lower_other(other); });
  }
}

void TileLowering::lower(tile::KernelOp kernel, Value task, mlir::ValueRange arguments) {
  bind(kernel.getBody()->getArgument(0), task);
  for (const auto [from, to] : llvm::zip(kernel.getBody()->getArguments().drop_front(), arguments)) bind(from, to);
  lower(*kernel.getBody());
}

void TileLowering::lower_other(mlir::Operation* op) {
  llvm::report_fatal_error("axle: no lowering for " + op->getName().getStringRef());
}

Value TileLowering::thread_position(const TileDim& /*dim*/) { return integer_constant(b, b.getI32Type(), 0); }

void TileLowering::reduce_threads(const ScalarOpCall& /*call*/, const TileDim& /*dim*/, Registers& /*values*/) {}

Value TileLowering::is_first_holder(llvm::ArrayRef<TileDim> /*dims*/) { return {}; }

}  // namespace axle::lower
