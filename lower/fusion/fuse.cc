// Writes each planned group as a nest. Views leave no op behind: they only change where their operand is read.
#include <map>

#include <llvm/ADT/StringMap.h>
#include <llvm/ADT/TypeSwitch.h>

#include "lower/dialect/tile_builder.h"
#include "lower/fusion/fusion.h"
#include "lower/fusion/plan.h"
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
};

// The positions of params and constants among the program's weights.
class Weights {
 public:
  Weights(mlir::ModuleOp module, Program& program) : program_(program) {
    for (auto [position, weight] : llvm::enumerate(module.getOps<ir::WeightOp>())) {
      params_[weight.getName()] = static_cast<std::int64_t>(position);
    }
  }

  std::int64_t position_of(ir::ParamOp param) const { return params_.lookup(param.getName()); }

  std::int64_t position_of(ir::ConstantOp constant) {
    const auto [entry, is_new] = constants_.try_emplace(constant.getBytesAttr());
    if (is_new) entry->second = program_.add_constant(ir::type_of(constant), constant.getBytes());
    return entry->second;
  }

 private:
  Program& program_;
  llvm::StringMap<std::int64_t> params_;
  llvm::DenseMap<mlir::Attribute, std::int64_t> constants_;
};

using StorageMap = llvm::DenseMap<Value, llvm::SmallVector<Storage, 1>>;

int index_along(Value value, const Position& position, std::string_view axis) {
  const TensorType& type = ir::type_of(value);
  return position[type.find(axis) - type.dims.data()];
}

class NestWriter {
 public:
  NestWriter(tile::Builder& b, Group& group, const StorageMap& storage) : b_(b), group_(group), storage_(storage) {
    for (const Dim& loop : group.loops) {
      axes_.push_back(tile::AxisOp::create(b_, b_.getI64Type(), loop.name, loop.extent, Value(), ir::ExtentAttr()));
    }
  }

  void store(Value value, const Position& position) {
    const Value computed = element(value, position);
    for (const Storage& storage : storage_.lookup(value)) {
      if (!storage.is_written) continue;
      const auto [indices, strides] = address(value, position, storage);
      tile::WriteOp::create(b_, computed, storage.buffer, indices, strides, Value());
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
  mlir::Type scalar_type(DType dtype) const { return tile::scalar_type(b_.getContext(), dtype); }

  Value variable(int number) {
    if (const Value known = variables_.lookup(number)) return known;
    const Value value = std::visit([&](const auto& kind) { return variable(kind); }, group_.variables[number].kind);
    return variables_[number] = value;
  }

  Value variable(const Variable::Loop& loop) const { return axes_[loop.number]; }

  Value variable(const Variable::Digit& digit) {
    return b_.map(digit.op, {index(digit.index), b_.extent(digit.divisor)});
  }

  // Even an i64 constant is cast, since an access by a bare constant counts as needing no check.
  Value variable(const Variable::Element& id) {
    const Value value = element(id.ids, id.position);
    return tile::MapOp::create(b_, b_.getI64Type(), ScalarOp::cast, value, /*loose=*/false);
  }

  Value index(int number) {
    Value sum = b_.extent(group_.indices[number].offset);
    for (const Index::Term& term : group_.indices[number].terms) {
      sum = b_.add(sum, b_.multiply(variable(term.variable), b_.extent(term.stride)));
    }
    return sum;
  }

  // The indices and strides of an access.
  std::pair<llvm::SmallVector<Value>, mlir::ArrayAttr> address(Value value, const Position& position,
                                                               const Storage& storage) {
    const auto in_layout = llvm::map_to_vector<4>(
        storage.layout->dims, [&](const Dim& dim) { return index_along(value, position, dim.name); });
    const Index place = group_.row_major(in_layout, storage.layout->dims);
    llvm::SmallVector<Value> indices;
    llvm::SmallVector<mlir::Attribute> strides;
    const auto add = [&](Value index, const Extent& stride) {
      indices.push_back(index);
      strides.push_back(ir::ExtentAttr::get(b_.getContext(), stride));
    };
    if (place.offset != 0) add(b_.integer(1), place.offset);
    for (const Index::Term& term : place.terms) add(variable(term.variable), term.stride);
    return {indices, b_.getArrayAttr(strides)};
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
      const auto [indices, strides] = address(value, position, storage);
      return tile::ReadOp::create(b_, scalar_type(ir::type_of(value).dtype), storage.buffer, indices, strides);
    }
    const std::pair key(op, position);
    if (!results_.contains(key)) results_[key] = compute(op, position);
    return results_[key][mlir::cast<mlir::OpResult>(value).getResultNumber()];
  }

  llvm::SmallVector<Value> compute(Operation* op, const Position& position) {
    const DType dtype = ir::type_of(op->getResult(0)).dtype;
    const llvm::SmallVector<Position> positions = group_.operand_positions(op, position);
    if (is_reindexing(op)) return {element(op->getOperand(0), positions[0])};
    llvm::SmallVector<Value> inputs;
    for (const auto [operand, at] : llvm::zip(op->getOperands(), positions)) inputs.push_back(element(operand, at));
    b_.setLoc(op->getLoc());
    if (is_reduction(op)) return fold(op, inputs, positions[0], group_.loops_of(position));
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

  llvm::SmallVector<Value> fold(Operation* op, llvm::SmallVector<Value> inputs, const Position& input_position,
                                LoopSet rows) {
    llvm::SmallVector<Value> axes;
    for (LoopSet loops = group_.loops_of(input_position) & ~rows; loops != 0; loops &= loops - 1) {
      axes.push_back(axes_[std::countr_zero(loops)]);
    }
    if (auto dot = mlir::dyn_cast<ir::DotOp>(op)) {
      for (Value& input : inputs) input = b_.cast(input, ir::type_of(dot).dtype);
      return create_fold(b_, dot_reducer, inputs, axes).getStates();
    }
    auto reduce = mlir::dyn_cast<ir::ReduceOp>(op);
    if (!reduce) return create_fold(b_, exp_sum_reducer, inputs, axes).getStates();
    if (gives_position(reduce.getKind())) {
      const int along = index_along(reduce.getInput(), input_position, ir::names_in(reduce.getAxes())[0]);
      inputs.push_back(b_.cast(index(along), DType::i32));
    }
    return {create_fold(b_, name_of(reduce.getKind()), inputs, axes).getStates().back()};
  }

  tile::Builder& b_;
  Group& group_;
  const StorageMap& storage_;
  llvm::SmallVector<Value> axes_;
  llvm::DenseMap<int, Value> variables_;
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

void fuse_function(ir::FuncOp function, Weights& weights) {
  tile::Builder b(function.getLoc(), function);
  const auto extents = llvm::map_to_vector(ir::dynamic_extents(function), [&](const Extent& extent) -> mlir::Attribute {
    return ir::ExtentAttr::get(b.getContext(), extent);
  });
  auto program = tile::ProgramOp::create(b, function.getName(), b.getArrayAttr(extents), ir::ExtentAttr());
  b.createBlock(&program.getRegion());
  const Value fault = b.fault();
  StorageMap storage;
  declare_buffers(b, function, weights, storage);

  for (Group& group : plan_groups(function)) {
    b.setInsertionPointToEnd(program.getBody());
    b.setLoc(group.effects.front().first->getLoc());
    for (Operation* op : llvm::make_first_range(group.effects)) {
      for (const Value result : op->getResults()) {
        if (result.use_empty() || storage.contains(result)) continue;
        const TensorType& type = ir::type_of(result);
        storage[result].push_back({b.temporary(type.dtype, type.element_count()), &type});
      }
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
  for (const ir::FuncOp function : llvm::to_vector(module.getOps<ir::FuncOp>())) fuse_function(function, weights);
}

}  // namespace axle::lower
