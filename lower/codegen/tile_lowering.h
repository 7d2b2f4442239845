// Lowers tile ops to scf, arith and vector. One thread holds a tile as a register for each position along its unrolled
// dims: a vector if the tile has lanes, else a scalar. A target supplies only what differs between machines.
#pragma once

#include <optional>

#include "lower/codegen/scalar_ops.h"
#include "lower/dialect/tile.h"

namespace axle::lower {

using Registers = llvm::SmallVector<mlir::Value, 4>;

// Adjacent elements in memory, of which those under a true `mask` are accessed; all, if it is null.
struct Run {
  mlir::Value address;
  mlir::Value mask;
};

class TileLowering {
 public:
  TileLowering(mlir::ImplicitLocOpBuilder& builder, const MathFeatures& features) : b(builder), features_(features) {}
  virtual ~TileLowering() = default;

  // Writes one task of a kernel at the builder's insertion point.
  void lower(tile::KernelOp kernel, mlir::Value task, mlir::ValueRange arguments);

  // For the lowerings of a target's own ops.
  void lower(mlir::Block& block);
  void bind(mlir::Value scalar, mlir::Value lowered) { registers_[scalar] = {lowered}; }
  // The registers of some tiles, end to end. Those of one are row-major in its unrolled dims.
  Registers registers_of(mlir::ValueRange tiles) const;
  void bind_all(mlir::ValueRange tiles, mlir::ValueRange registers);
  mlir::Value scalar(mlir::Value value) const { return registers_.at(value).front(); }
  mlir::Value apply(const ScalarOpCall& call, mlir::ValueRange operands) {
    return emit_scalar_op(b, call, operands, features_);
  }
  mlir::Value index(std::int64_t value) { return integer_constant(b, b.getI64Type(), value); }
  mlir::Value advance(mlir::Value pointer, mlir::Type element, mlir::Value offset);
  mlir::Value are_aligned(llvm::ArrayRef<Run> runs, std::int64_t bytes);
  // A scalar or an aligned vector, if `condition` is null or holds. A load gives zeros otherwise.
  mlir::Value load_if(mlir::Value condition, mlir::Type type, mlir::Value address, unsigned alignment = 0);
  void store_if(mlir::Value condition, mlir::Value value, mlir::Value address, unsigned alignment = 0);

 protected:
  // Ops that are no part of every kernel.
  virtual void lower_other(mlir::Operation* op);

  // The defaults suit a machine with one thread for each task and masked vector instructions.
  virtual mlir::Value thread_position(const tile::TileDim& dim);
  virtual void reduce_threads(const ScalarOpCall& call, const tile::TileDim& dim, Registers& values);
  // Whether this thread is the first of those that hold the same elements of a tile with these dims; null if always.
  virtual mlir::Value is_first_holder(llvm::ArrayRef<tile::TileDim> dims);
  virtual Registers load_runs(mlir::VectorType type, llvm::ArrayRef<Run> runs);
  virtual void store_runs(llvm::ArrayRef<mlir::Value> values, llvm::ArrayRef<Run> runs);
  virtual bool has_gathers() const { return true; }

  mlir::ImplicitLocOpBuilder& b;

 private:
  using OptionalDim = std::optional<tile::TileDim>;
  // Coordinates along some dims.
  using Point = llvm::SmallVector<std::pair<mlir::StringAttr, std::int64_t>, 4>;

  static OptionalDim lanes_of(llvm::ArrayRef<tile::TileDim> dims);
  // The points along the unrolled dims but `skipped`, in the order of a tile's registers.
  static llvm::SmallVector<Point> points_of(llvm::ArrayRef<tile::TileDim> dims, mlir::StringAttr skipped = {});
  static std::size_t register_number(llvm::ArrayRef<tile::TileDim> dims, const Point& point);
  static Point with(Point point, const tile::TileDim& dim, std::int64_t coordinate);

  // The elements of a tile at `point`: a vector along `along`, whichever dim that is, or else a scalar. Null for null.
  mlir::Value slice(mlir::Value tile, const Point& point, const OptionalDim& along, int depth = 0);
  mlir::Value map_at(tile::MapOp map, const Point& point, const OptionalDim& along, int depth);
  mlir::Value iota_at(tile::IotaOp iota, const Point& point, const OptionalDim& along);
  void define(mlir::Value result, llvm::function_ref<mlir::Value(const Point&, const OptionalDim&)> compute);

  void lower_constant(tile::ConstantOp constant);
  void lower_reduce(tile::ReduceOp reduce);
  void lower_multiply_add(tile::MultiplyAddOp op);
  void lower_loop(mlir::Operation* op);
  void lower_choice(mlir::Operation* op);

  // In tile_prefix.cc.
  void lower_prefix(tile::PrefixOp prefix);
  Registers prefix_of_threads(const ScalarOpCall& add, const tile::TileDim& dim, Registers totals);

  // In tile_memory.cc.
  struct Place;
  void lower_scratch(tile::ScratchOp scratch);
  void lower_address(tile::AddressOp address);
  void lower_prefetch(tile::PrefetchOp prefetch);
  void stream_runs(llvm::ArrayRef<mlir::Value> values, llvm::ArrayRef<Run> runs);
  void lower_load(tile::LoadOp load);
  void lower_store(tile::StoreOp store);
  Run run_at(const Place& place, const Point& point, const OptionalDim& along);
  llvm::SmallVector<Run> runs_of(const Place& place);
  mlir::Value gather(const Place& place, const Point& point);
  void scatter(const Place& place, const Point& point, mlir::Value value);

  MathFeatures features_;
  llvm::DenseMap<mlir::Value, Registers> registers_;
};

}  // namespace axle::lower
