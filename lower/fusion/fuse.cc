// Writes each planned group as a nest. Views leave no op behind: they only change where their operand is read.
#include <map>

#include <llvm/ADT/TypeSwitch.h>

#include "lower/dialect/tile_builder.h"
#include "lower/fusion/fusion.h"
#include "lower/fusion/plan.h"
#include "lower/fusion/serial_nests.h"
#include "lower/fusion/weights.h"
#include "lower/tiling/reducer.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

// A buffer that holds a tensor, row-major in the order of `layout`.
struct Storage {
  Value buffer;
  const TensorType* layout;
  bool is_written = true;
  // The axis that is cut into panels, as in AxleTensorInfo.
  std::optional<std::size_t> paneled = std::nullopt;
};

using StorageMap = llvm::DenseMap<Value, llvm::SmallVector<Storage, 1>>;

class NestWriter {
 public:
  NestWriter(tile::Builder& b, Group& group, const StorageMap& storage) : b_(b), group_(group), storage_(storage) {
    for (const Dim& loop : group.loops) {
      axes_.push_back(tile::AxisOp::create(b_, b_.getI64Type(), loop.name, loop.extent, Value(), ir::ExtentAttr()));
    }
  }

  // Takes the loop variables as given.
  NestWriter(tile::Builder& b, Group& group, const StorageMap& storage, const NamedIndices& indices)
      : b_(b), group_(group), storage_(storage) {
    for (const Dim& loop : group.loops) axes_.push_back(indices.lookup(loop.name));
  }

  Value element(Value value) { return element(value, group_.covering(ir::type_of(value).dims).value_or(Position{})); }

  void store(Value value, const Position& position) {
    const Value computed = element(value, position);
    for (const Storage& storage : storage_.lookup(value)) {
      if (!storage.is_written) continue;
      const auto [indices, extents] = address(value, position, storage);
      b_.write(computed, storage.buffer, indices, extents);
    }
  }

  void check(ir::CheckOp check, Value fault) {
    const Value failed = element(check.getFailed(), {});
    const std::array fields = {b_.integer(static_cast<std::int64_t>(check.getNumber())), element(check.getValue(), {}),
                               element(check.getBound(), {})};
    for (const auto [number, field] : llvm::enumerate(fields)) {
      b_.write(field, fault, b_.integer(static_cast<std::int64_t>(number)), Extent(std::ssize(fields)), failed);
    }
  }

 private:
  Value index(int number) {
    const Index index = group_.indices[number];
    if (index.ids) return b_.cast(element(index.ids, index.position), DType::i64);
    return index.loop >= 0 ? axes_[index.loop] : b_.integer(0);
  }

  std::pair<llvm::SmallVector<Value>, llvm::SmallVector<Extent>> address(Value value, const Position& position,
                                                                         const Storage& storage) {
    const TensorType& type = ir::type_of(value);
    llvm::SmallVector<Value> indices;
    llvm::SmallVector<Extent> extents;
    for (const Dim& dim : storage.layout->dims) {
      indices.push_back(index(position[type.find(dim.name) - type.dims.data()]));
      extents.push_back(dim.extent);
    }
    if (const std::optional<std::size_t> axis = storage.paneled) {
      const std::pair cut(indices[*axis], extents[*axis]);
      indices.erase(indices.begin() + *axis);
      extents.erase(extents.begin() + *axis);
      b_.add_panels(cut.first, cut.second, 0, indices, extents);
    }
    return {indices, extents};
  }

  // The recursion is as deep as a group is large, which the plan bounds.
  Value element(Value value, Position position) {
    while (is_view(value.getDefiningOp())) {
      position = group_.operand_positions(value.getDefiningOp(), position)[0];
      value = value.getDefiningOp()->getOperand(0);
    }
    Operation* op = value.getDefiningOp();
    if (!group_.computed.contains(op) && !mlir::isa<ir::FullOp, ir::IotaOp, ir::ExtentOp>(op)) {
      const Storage& storage = storage_.at(value).front();
      const auto [indices, extents] = address(value, position, storage);
      return b_.read(storage.buffer, indices, extents);
    }
    const std::pair key(op, position);
    if (!results_.contains(key)) results_[key] = compute(op, position);
    return results_[key][mlir::cast<mlir::OpResult>(value).getResultNumber()];
  }

  llvm::SmallVector<Value> compute(Operation* op, const Position& position) {
    const DType dtype = ir::type_of(op->getResult(0)).dtype;
    const llvm::SmallVector<Position> positions = group_.operand_positions(op, position);
    if (auto gather = mlir::dyn_cast<ir::GatherOp>(op)) return {element(gather.getTable(), positions[0])};
    llvm::SmallVector<Value> inputs;
    for (const auto [operand, at] : llvm::zip(op->getOperands(), positions)) inputs.push_back(element(operand, at));
    b_.setLoc(op->getLoc());
    if (is_reduction(op)) return fold(op, inputs, group_.loops_of(positions[0]) & ~group_.loops_of(position));
    return {llvm::TypeSwitch<Operation*, Value>(op)
                .Case([&](ir::FullOp full) {
                  const auto real = mlir::dyn_cast<mlir::FloatAttr>(full.getValue());
                  return real ? b_.real(real.getValueAsDouble(), dtype)
                              : b_.integer(mlir::cast<mlir::IntegerAttr>(full.getValue()).getInt(), dtype);
                })
                .Case([&](ir::IotaOp) { return b_.cast(index(position[0]), dtype); })
                .Case([&](ir::ExtentOp extent) { return b_.cast(b_.extent(extent.getExtent()), dtype); })
                .Case([&](ir::MapOp map) {
                  return map.getKind() == ScalarOp::cast ? b_.cast(inputs[0], dtype) : b_.map(map.getKind(), inputs);
                })};
  }

  llvm::SmallVector<Value> fold(Operation* op, llvm::SmallVector<Value> inputs, LoopSet loops) {
    llvm::SmallVector<Value> axes;
    for (; loops != 0; loops &= loops - 1) axes.push_back(axes_[std::countr_zero(loops)]);
    if (auto dot = mlir::dyn_cast<ir::DotOp>(op)) {
      for (Value& input : inputs) input = b_.cast(input, ir::type_of(dot).dtype);
      if (!dot.getSkipsZeros()) return create_fold(b_, dot_reducer, inputs, axes).getStates();
      const Value zero = b_.real(0, ir::type_of(dot).dtype);
      const Value term = b_.where(b_.map(ScalarOp::equal, {inputs[0], zero}), zero, b_.multiply(inputs[0], inputs[1]));
      return create_fold(b_, dot_reducer, term, axes).getStates();
    }
    if (mlir::isa<ir::ExpDotOp>(op)) inputs.insert(inputs.begin() + 1, b_.real(1, tile::dtype_of(inputs[0])));
    auto reduce = mlir::dyn_cast<ir::ReduceOp>(op);
    if (!reduce) return create_fold(b_, exp_sum_reducer, inputs, axes).getStates();
    if (gives_position(reduce.getKind())) inputs.push_back(b_.cast(axes.empty() ? b_.integer(0) : axes[0], DType::i32));
    return {create_fold(b_, name_of(reduce.getKind()), inputs, axes).getStates().back()};
  }

  tile::Builder& b_;
  Group& group_;
  const StorageMap& storage_;
  llvm::SmallVector<Value> axes_;
  std::map<std::pair<Operation*, Position>, llvm::SmallVector<Value>> results_;
};

// The buffers of inputs, weights and outputs. A value is read from the first of its buffers.
void declare_buffers(tile::Builder& b, ir::FuncOp function, Weights& weights, StorageMap& storage) {
  const auto buffer_of = [&](Value value) {
    return tile::BufferType::get(b.getContext(), tile::scalar_type(b.getContext(), ir::type_of(value).dtype));
  };
  const auto add_source = [&](Value value, Value buffer) {
    storage[value].push_back({buffer, &ir::type_of(value), false});
  };
  std::int64_t argument = 0;
  for (Operation& op : *function.getBody()) {
    b.setLoc(op.getLoc());
    if (auto input = mlir::dyn_cast<ir::InputOp>(op)) {
      add_source(input, tile::ArgumentOp::create(b, buffer_of(input), argument++, input.getName()));
    } else if (auto param = mlir::dyn_cast<ir::ParamOp>(op)) {
      add_source(param, tile::WeightOp::create(b, buffer_of(param), weights.position_of(param), param.getName()));
      storage[param].back().paneled = weights.paneled_axis_of(param);
    } else if (auto constant = mlir::dyn_cast<ir::ConstantOp>(op)) {
      add_source(constant, tile::WeightOp::create(b, buffer_of(constant), weights.position_of(constant), ""));
    }
  }
  for (ir::OutputOp output : function.getOps<ir::OutputOp>()) {
    b.setLoc(output.getLoc());
    const Value value = output.getValue();
    const Value buffer = tile::ArgumentOp::create(b, buffer_of(value), argument++, output.getName());
    storage[stored_value(output)].push_back({buffer, &ir::type_of(value)});
  }
}

void fuse_serial_op(tile::Builder& b, Group& group, const StorageMap& storage) {
  Operation* op = group.effects.front().first;
  const auto element = [&](Value operand, const NamedIndices& at) {
    const Value result = NestWriter(b, group, storage, at).element(operand);
    b.setLoc(op->getLoc());
    return result;
  };
  for (const Storage& place : storage.lookup(op->getResult(0))) {
    write_serial_nests(b, op, place.buffer, *place.layout, element);
  }
}

void fuse_function(ir::FuncOp function, std::vector<Group>& groups, Weights& weights) {
  tile::Builder b(function.getLoc(), function);
  const auto extents = llvm::map_to_vector(ir::dynamic_extents(function), [&](const Extent& extent) -> mlir::Attribute {
    return ir::ExtentAttr::get(b.getContext(), extent);
  });
  auto program = tile::ProgramOp::create(b, function.getName(), b.getArrayAttr(extents), ir::ExtentAttr());
  b.createBlock(&program.getRegion());
  const Value fault = b.fault();
  StorageMap storage;
  declare_buffers(b, function, weights, storage);

  for (Group& group : groups) {
    b.setInsertionPointToEnd(program.getBody());
    b.setLoc(group.effects.front().first->getLoc());
    for (Operation* op : llvm::make_first_range(group.effects)) {
      for (const Value result : op->getResults()) {
        if (result.use_empty() || storage.contains(result)) continue;
        const TensorType& type = ir::type_of(result);
        storage[result].push_back({b.temporary(type.dtype, type.element_count()), &type});
      }
    }
    if (group.feeds_serial_op) {
      fuse_serial_op(b, group, storage);
      continue;
    }
    b.createBlock(&tile::NestOp::create(b).getRegion());
    NestWriter writer(b, group, storage);
    for (const auto& [op, position] : llvm::reverse(group.effects)) {
      if (auto check = mlir::dyn_cast<ir::CheckOp>(op)) writer.check(check, fault);
      for (const Value result : op->getResults()) writer.store(result, position);
    }
  }
  function.erase();
}

}  // namespace

void fuse(mlir::ModuleOp module, Program& program) {
  Weights weights(module, program);
  const auto functions = llvm::to_vector(module.getOps<ir::FuncOp>());
  auto plans = llvm::map_to_vector(functions, plan_groups);
  if (program.get().target == AXLE_CPU)
    llvm::for_each(plans, [&](const std::vector<Group>& groups) { weights.pack_for(groups); });
  for (auto [function, groups] : llvm::zip(functions, plans)) fuse_function(function, groups, weights);
}

}  // namespace axle::lower
