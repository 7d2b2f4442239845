// Turns each function into a launch program: its buffers, its loops, and a nest for each planned group.
#include "lower/dialect/state_extents.h"
#include "lower/dialect/tile_builder.h"
#include "lower/fusion/fusion.h"
#include "lower/fusion/in_place.h"
#include "lower/fusion/nest_writer.h"
#include "lower/fusion/pieces.h"
#include "lower/fusion/plan.h"
#include "lower/fusion/serial_nests.h"
#include "lower/fusion/storage.h"
#include "lower/fusion/weights.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

Value weight_buffer(tile::Builder& b, DType dtype, std::int64_t position, llvm::StringRef name) {
  return tile::WeightOp::create(b, tile::BufferType::get(b.getContext(), tile::scalar_type(b.getContext(), dtype)),
                                position, name);
}

// The buffers of inputs, weights and outputs, and temporaries for updates.
void declare_buffers(tile::Builder& b, ir::FuncOp function, Weights& weights, StorageMap& storage) {
  const auto buffer_of = [&](Value value) {
    return tile::BufferType::get(b.getContext(), tile::scalar_type(b.getContext(), ir::type_of(value).dtype));
  };
  const auto add_source = [&](Value value, Value buffer) {
    storage[value].push_back({buffer, &ir::type_of(value), false});
  };
  std::int64_t argument = 0;
  function.walk([&](Operation* op) {
    b.setLoc(op->getLoc());
    if (auto input = mlir::dyn_cast<ir::InputOp>(op)) {
      add_source(input, tile::ArgumentOp::create(b, buffer_of(input), argument++, input.getName()));
    } else if (auto param = mlir::dyn_cast<ir::ParamOp>(op)) {
      const TensorType& stored = weights.layout_of(param.getName());
      // A word dot reads it as words.
      const TensorType& layout = ir::type_of(param).dtype == stored.dtype ? stored : ir::type_of(param);
      storage[param].push_back({weight_buffer(b, layout.dtype, weights.position_of(param.getName()), param.getName()),
                                &layout, false, weights.paneled_axis_of(param),
                                weights.has_flag(param, AXLE_IN_WORDS) ? 4 / size_of(layout.dtype) : 1,
                                weights.has_flag(param, AXLE_ROTATED)});
    } else if (auto update = mlir::dyn_cast<ir::UpdateOp>(op)) {
      const TensorType& layout = weights.layout_of(update.getName());
      storage[update.getValue()].push_back({b.temporary(layout.dtype, layout.element_count()), &layout});
    } else if (auto pack = mlir::dyn_cast<ir::PackOp>(op)) {
      // The input is stored in the buffer of words.
      TensorType parts = {ir::type_of(pack.getInput()).dtype, ir::type_of(pack).dims};
      parts.dims.back() = *ir::type_of(pack.getInput()).find(parts.dims.back().name);
      add_source(pack, b.temporary(DType::i32, ir::type_of(pack).element_count()));
      const Storage narrow = {storage[pack].front().buffer, &ir::NamedType::get(b.getContext(), parts).getValue()};
      storage[pack.getInput()].push_back(narrow);
    } else if (auto constant = mlir::dyn_cast<ir::ConstantOp>(op)) {
      add_source(constant, weight_buffer(b, ir::type_of(constant).dtype, weights.position_of(constant), ""));
    }
  });
  for (ir::OutputOp output : function.getOps<ir::OutputOp>()) {
    b.setLoc(output.getLoc());
    const Value value = output.getValue();
    const Value buffer = tile::ArgumentOp::create(b, buffer_of(value), argument++, output.getName());
    storage[stored_value(output)].push_back({buffer, &ir::type_of(value)});
  }
  function.walk([&](ir::AllReduceOp message) {
    for (const auto [input, result] : llvm::zip(message.getInputs(), message.getResults())) {
      const Value buffer = b.temporary(ir::type_of(input).dtype, ir::type_of(input).element_count());
      storage[input].push_back({buffer, &ir::type_of(input)});
      storage[result].push_back({buffer, &ir::type_of(input), false});
    }
  });
  // A chain of writes has one layout, so that it can come to have one buffer.
  for (Operation& op : llvm::reverse(*function.getBody())) {
    if (!has_pieces(&op) || !storage.contains(op.getResult(0))) continue;
    const Value first = op.getOperand(0);
    if (!has_pieces(first.getDefiningOp()) || storage.contains(first)) continue;
    const TensorType* layout = storage[op.getResult(0)].front().layout;
    storage[first].push_back({b.temporary(layout->dtype, layout->element_count()), layout});
  }
  declare_scan_storage(b, function, storage);
}

// After all else, copies each update from its temporary to its weight. Gives the writes that do so.
llvm::SmallVector<tile::WriteOp> commit_updates(tile::Builder& b, ir::FuncOp function, tile::ProgramOp program,
                                                const Weights& weights, const StorageMap& storage) {
  // A kernel's buffers must not alias, so a weight that is read too keeps its one buffer.
  llvm::StringMap<Value> buffers;
  for (tile::WeightOp weight : program.getOps<tile::WeightOp>()) buffers[weight.getName()] = weight;
  llvm::SmallVector<tile::WriteOp> copies;
  for (ir::UpdateOp update : function.getOps<ir::UpdateOp>()) {
    b.setInsertionPointToEnd(program.getBody());
    b.setLoc(update.getLoc());
    const Value value = update.getValue();
    const TensorType& layout = weights.layout_of(update.getName());
    Value& buffer = buffers[update.getName()];
    if (!buffer) buffer = weight_buffer(b, layout.dtype, weights.position_of(update.getName()), update.getName());
    const Storage& staged =
        *llvm::find_if(storage.at(value), [&](const Storage& one) { return one.is_written && one.layout == &layout; });
    copies.push_back(write_copy(b, value, staged, {buffer, &layout}));
  }
  return copies;
}

// The host cannot know which of its calls a device failed, so the extents of state are kept beside it.
void record_state_extents(tile::Builder& b, ir::FuncOp function, tile::ProgramOp program, const Weights& weights) {
  const std::vector<ir::StateExtentUse> uses = ir::state_extent_uses(function);
  if (llvm::none_of(uses, [](const ir::StateExtentUse& use) { return use.after.has_value(); })) return;
  b.setInsertionPointToEnd(program.getBody());
  const Value buffer = weight_buffer(b, DType::i64, weights.position_of_state_extents(), "");
  b.createBlock(&tile::NestOp::create(b).getRegion());
  for (std::int64_t i = 0; i < std::ssize(uses); ++i) {
    if (const std::optional<Extent>& after = uses[i].after)
      b.write(b.extent(*after + 1), buffer, b.integer(i), Extent(std::ssize(uses)));
  }
}

void fuse_serial_op(tile::Builder& b, Group& group, const StorageMap& storage) {
  Operation* op = group.effects.front().first;
  const auto element = [&](Value operand, const NamedIndices& at) {
    const Value result = write_element(b, group, storage, operand, at);
    b.setLoc(op->getLoc());
    return result;
  };
  for (const Storage& place : storage.lookup(op->getResult(0))) {
    write_serial_nests(b, op, place.buffer, *place.layout, element);
  }
}

// Gives a temporary to each result that is used and has no buffer. A strip lies as if it were full.
void allocate_results(tile::Builder& b, Operation* op, StorageMap& storage) {
  auto loop = op->getParentOfType<ir::StripsOp>();
  for (const Value result : op->getResults()) {
    if (result.use_empty() || storage.contains(result)) continue;
    TensorType type = ir::type_of(result);
    for (Dim& dim : type.dims) {
      if (loop && dim.name == loop.getAxis()) dim.extent = dim.size();
    }
    const auto interned = ir::NamedType::get(op->getContext(), type);
    const TensorType& layout = interned.getValue();
    storage[result].push_back({b.temporary(layout.dtype, layout.element_count()), &layout});
  }
}

// The block of the launch program for a loop's body, which is made when it is first asked for.
mlir::Block* body_of(tile::Builder& b, Operation* loop, llvm::DenseMap<Operation*, mlir::Block*>& bodies,
                     StorageMap& storage) {
  if (mlir::Block* known = bodies.lookup(loop)) return known;
  b.setInsertionPointToEnd(body_of(b, loop_around(loop), bodies, storage));
  b.setLoc(loop->getLoc());
  allocate_results(b, loop, storage);
  Operation* made = nullptr;
  if (auto scan = mlir::dyn_cast<ir::ScanOp>(loop)) {
    made = tile::ScanOp::create(b, ir::step_position(scan), scan.getExtent(), scan.getReverse());
  } else {
    auto strips = mlir::cast<ir::StripsOp>(loop);
    made = tile::StripsOp::create(b, strips.getExtent(), strips.getWidth());
  }
  return bodies[loop] = b.createBlock(&made->getRegion(0));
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
  llvm::SmallVector<tile::WriteOp> copies;

  llvm::DenseMap<Operation*, mlir::Block*> bodies = {{nullptr, program.getBody()}};
  for (Group& group : groups) {
    b.setInsertionPointToEnd(body_of(b, group.loop, bodies, storage));
    b.setLoc(group.effects.front().first->getLoc());
    for (Operation* op : llvm::make_first_range(group.effects)) allocate_results(b, op, storage);
    if (auto message = mlir::dyn_cast<ir::AllReduceOp>(group.effects.front().first)) {
      const auto buffer_of = [&](Value result) { return storage.at(result).front().buffer; };
      tile::AllReduceOp::create(b, message.getKind(), llvm::map_to_vector(message.getResults(), buffer_of));
      continue;
    }
    if (group.feeds_serial_op) {
      fuse_serial_op(b, group, storage);
      continue;
    }
    copies.append(write_nest(b, group, storage, fault));
  }
  copies.append(commit_updates(b, function, program, weights, storage));
  remove_copies(program, copies);
  record_state_extents(b, function, program, weights);
  function.erase();
}

}  // namespace

void fuse(mlir::ModuleOp module, Program& program) {
  Weights weights(module, program);
  const auto functions = llvm::to_vector(module.getOps<ir::FuncOp>());
  llvm::for_each(functions, stage_dependent_pieces);
  llvm::for_each(functions, copy_around_scans);
  auto plans = llvm::map_to_vector(functions, plan_groups);
  if (program.get().target == AXLE_CPU)
    llvm::for_each(plans, [&](const std::vector<Group>& groups) { weights.pack_for(groups); });
  for (auto [function, groups] : llvm::zip(functions, plans)) fuse_function(function, groups, weights);
}

}  // namespace axle::lower
