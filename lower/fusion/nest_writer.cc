// Views leave no op behind: they only change where their operand is read.
#include "lower/fusion/nest_writer.h"

#include <map>

#include <axle/abi.h>
#include <llvm/ADT/TypeSwitch.h>

#include "lower/fusion/pieces.h"
#include "lower/tiling/reducer.h"

namespace axle::lower {
namespace {

using mlir::Operation;
using mlir::Value;

// The sum of indices times strides.
struct Address {
  void add(Value index, const Extent& stride) {
    if (tile::known_integer(index) == 0) return;
    indices.push_back(index);
    strides.push_back(ir::ExtentAttr::get(index.getContext(), stride));
  }

  void add(const Address& other) {
    indices.append(other.indices);
    strides.append(other.strides);
  }

  llvm::SmallVector<Value> indices;
  llvm::SmallVector<mlir::Attribute> strides;
};

int index_along(Value value, const Position& position, std::string_view axis) {
  const TensorType& type = ir::type_of(value);
  const Dim* dim = type.find(axis);
  return dim != nullptr ? position[dim - type.dims.data()] : LoopSpace::zero_index;
}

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
      if (storage.is_written) write(computed, storage, address(value, position, storage));
    }
  }

  // Gives the writes, one for each of the targets.
  llvm::SmallVector<tile::WriteOp> store(const Piece& piece, const Position& position,
                                         llvm::ArrayRef<Storage> targets) {
    const Value computed = element(piece.value, position);
    Value shift = b_.extent(piece.offset);
    if (piece.start) {
      shift = b_.cast(element(piece.start, group_.covering(ir::type_of(piece.start).dims).value_or(Position{})),
                      DType::i64);
    }
    return llvm::map_to_vector(targets, [&](const Storage& target) {
      // The shift is a term of its own, so that the access stays contiguous along the axis.
      Address place;
      place.add(shift, stride_along(*target.layout, piece.axis));
      place.add(address(piece.value, position, target));
      return write(computed, target, place);
    });
  }

  void store_interior(ir::PadOp pad, const Position& position) {
    const Value computed = element(pad.getInput(), position);
    const Storage& target = storage_.at(pad).front();
    Extent shift = 0;
    for (const auto [axis, start] : llvm::zip(ir::names_in(pad.getAxes()), pad.getStarts()))
      shift = shift + stride_along(*target.layout, axis) * start;
    Address place;
    place.add(b_.integer(1), shift);
    place.add(address(pad.getInput(), position, target));
    write(computed, target, place);
  }

  void store_border(ir::PadOp pad, const Position& position) {
    const Value fill = element(pad.getFill(), position);
    Value is_inside;
    for (const auto [axis, start] : llvm::zip(ir::names_in(pad.getAxes()), pad.getStarts())) {
      const Value along = index(index_along(pad.getFill(), position, axis));
      const Value end = b_.extent(ir::dim_named(ir::type_of(pad.getInput()), axis).extent + start);
      is_inside = b_.both(is_inside, b_.map(ScalarOp::greater_equal, {along, b_.integer(start)}));
      is_inside = b_.both(is_inside, b_.map(ScalarOp::less, {along, end}));
    }
    const Storage& target = storage_.at(pad).front();
    write(fill, target, address(pad.getFill(), position, target), b_.map(ScalarOp::logical_not, is_inside));
  }

  // Puts a strip in its place among the loop's results, or adds it to the sum so far.
  void collect(ir::StripsOp loop, Value strip, const Position& position, llvm::ArrayRef<Storage> targets) {
    const Extent start = ir::strip_start(loop.getExtent());
    if (ir::type_of(strip).find(loop.getAxis()) != nullptr) {
      store(Piece{strip, loop.getAxis(), start}, position, targets);
      return;
    }
    const Value term = element(strip, position);
    const Value is_first = b_.map(ScalarOp::equal, {b_.extent(start), b_.integer(0)});
    for (const Storage& target : targets) {
      const Address place = address(strip, position, target);
      write(b_.where(is_first, term, b_.add(read(target, place), term)), target, place);
    }
  }

  tile::WriteOp copy(Value value, const Position& position, const Storage& target) {
    const Address place = address(value, position, target);
    return write(read(storage_.at(value).front(), place), target, place);
  }

  void check(ir::CheckOp check, Value fault) {
    const Value failed = element(check.getFailed(), {});
    mlir::OpBuilder outside(b_.getInsertionBlock()->getParentOp());
    const Value which = tile::NumberOp::create(outside, b_.getLoc(), b_.getI64Type(), check.getNumber());
    const std::array fields = {which, element(check.getValue(), {}), element(check.getBound(), {})};
    for (const auto [number, field] : llvm::enumerate(fields)) {
      b_.write(field, fault, b_.integer(static_cast<std::int64_t>(number)), Extent(std::ssize(fields)), failed);
    }
  }

 private:
  Value read(const Storage& from, const Address& place) {
    return tile::ReadOp::create(b_, tile::scalar_type(b_.getContext(), from.layout->dtype), from.buffer, place.indices,
                                b_.getArrayAttr(place.strides));
  }

  tile::WriteOp write(Value value, const Storage& to, const Address& place, Value condition = {}) {
    return tile::WriteOp::create(b_, value, to.buffer, place.indices, b_.getArrayAttr(place.strides), condition);
  }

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

  Value index(int number) { return index(Index(group_.indices[number])); }

  Value index(const Index& place) {
    Value sum = b_.extent(place.offset);
    for (const Index::Term& term : place.terms) {
      sum = b_.add(sum, b_.multiply(variable(term.variable), b_.extent(term.stride)));
    }
    return sum;
  }

  // Where the value's element lies in the storage.
  Address address(Value value, const Position& position, const Storage& storage) {
    std::vector<Dim> dims = storage.layout->dims;
    auto in_layout =
        llvm::map_to_vector<4>(dims, [&](const Dim& dim) { return index_along(value, position, dim.name); });
    Address address;
    if (storage.offset != 0) address.add(b_.integer(1), storage.offset);
    if (!storage.paneled) {
      add_terms(address, group_.row_major(in_layout, dims), 1);
      return address;
    }
    const auto axis = static_cast<std::ptrdiff_t>(*storage.paneled);
    if (storage.word > 1) {
      const auto add = [&](int along, std::int64_t width, const Extent& outer, std::int64_t inner) {
        address.add(b_.map(ScalarOp::divide, {index(along), b_.integer(width)}), outer);
        address.add(b_.map(ScalarOp::remainder, {index(along), b_.integer(width)}), inner);
      };
      add(in_layout[axis], AXLE_PANEL, dims[1 - axis].extent * AXLE_PANEL, storage.word);
      add(in_layout[1 - axis], storage.word, storage.word * AXLE_PANEL, 1);
      return address;
    }
    Index start = group_.indices[in_layout[axis]];
    // A last loop is kept apart from where it starts, so that the access is seen to be contiguous along it.
    const std::optional<int> run = group_.run_within(start, AXLE_PANEL);
    if (run) start.terms.pop_back();
    in_layout.erase(in_layout.begin() + axis);
    dims.erase(dims.begin() + axis);
    if (storage.is_rotated) {
      std::ranges::rotate(in_layout, in_layout.begin() + 1);
      std::ranges::rotate(dims, dims.begin() + 1);
    }
    const Extent rows = TensorType{DType::u8, dims}.element_count();
    const bool starts_panel = run && is_multiple_of(start, AXLE_PANEL);
    if (starts_panel) add_terms(address, start, rows);
    const Value column = starts_panel ? variable(*run) : index(start);
    address.add(b_.map(ScalarOp::divide, {column, b_.integer(AXLE_PANEL)}), rows * AXLE_PANEL);
    add_terms(address, group_.row_major(in_layout, dims), AXLE_PANEL);
    address.add(b_.map(ScalarOp::remainder, {column, b_.integer(AXLE_PANEL)}), 1);
    if (run && !starts_panel) address.add(variable(*run), 1);
    return address;
  }

  void add_terms(Address& address, const Index& place, const Extent& stride) {
    if (place.offset != 0) address.add(b_.integer(1), place.offset * stride);
    for (const Index::Term& term : place.terms) address.add(variable(term.variable), term.stride * stride);
  }

  // The recursion is as deep as a group is large, which the plan bounds.
  Value element(Value value, Position position) {
    while (is_view(value.getDefiningOp())) {
      position = group_.operand_positions(value.getDefiningOp(), position)[0];
      value = value.getDefiningOp()->getOperand(0);
    }
    Operation* op = value.getDefiningOp();
    if (!group_.computed.contains(op) && !mlir::isa<ir::FullOp, ir::IotaOp, ir::ExtentOp, ir::PositionOp>(op)) {
      const Storage& storage = storage_.at(value).front();
      return read(storage, address(value, position, storage));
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
    return {
        llvm::TypeSwitch<Operation*, Value>(op)
            .Case([&](ir::FullOp full) {
              const auto real = mlir::dyn_cast<mlir::FloatAttr>(full.getValue());
              return real ? b_.real(real.getValueAsDouble(), dtype)
                          : b_.integer(mlir::cast<mlir::IntegerAttr>(full.getValue()).getInt(), dtype);
            })
            .Case([&](ir::IotaOp) { return b_.cast(index(position[0]), dtype); })
            .Case([&](ir::ExtentOp extent) { return b_.cast(b_.extent(extent.getExtent()), dtype); })
            .Case([&](ir::PositionOp step) { return b_.cast(b_.extent(ir::step_position(step.getParentOp())), dtype); })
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
      if (!dot.getSkipsZeros()) return create_fold(b_, dot_reducer, inputs, axes).getStates();
      const Value zero = b_.real(0, ir::type_of(dot).dtype);
      const Value term = b_.where(b_.map(ScalarOp::equal, {inputs[0], zero}), zero, b_.multiply(inputs[0], inputs[1]));
      return create_fold(b_, dot_reducer, term, axes).getStates();
    }
    if (auto dot = mlir::dyn_cast<ir::WordDotOp>(op)) return {word_dot(dot, inputs, axes, input_position)};
    if (mlir::isa<ir::ExpDotOp>(op)) inputs.insert(inputs.begin() + 1, b_.real(1, tile::dtype_of(inputs[0])));
    auto reduce = mlir::dyn_cast<ir::ReduceOp>(op);
    if (!reduce) {
      tile::FoldOp streamed = create_fold(b_, exp_sum_reducer, inputs, axes);
      if (op->hasAttr(ir::rounds_attribute)) streamed->setAttr(ir::rounds_attribute, b_.getUnitAttr());
      return streamed.getStates();
    }
    if (gives_position(reduce.getKind())) {
      const int along = index_along(reduce.getInput(), input_position, ir::names_in(reduce.getAxes())[0]);
      inputs.push_back(b_.cast(index(along), DType::i32));
    }
    return {create_fold(b_, name_of(reduce.getKind()), inputs, axes).getStates().back()};
  }

  Value word_dot(ir::WordDotOp dot, llvm::ArrayRef<Value> inputs, llvm::SmallVector<Value> axes,
                 const Position& position) {
    if (inputs.size() == 3) {
      const Value scaled = b_.multiply(b_.cast(inputs[0], DType::f32), inputs[2]);
      return create_fold(b_, dot_reducer, {scaled, b_.cast(inputs[1], DType::f32)}, axes).getResult(0);
    }
    const bool has_bytes = inputs.size() > 2 || ir::type_of(dot).dtype == DType::i32;
    const int words = index_along(dot.getInputs()[0], position, ir::names_in(dot.getAxes()).back());
    const Value innermost = axes_[std::countr_zero(group_.loops_of(Position{words}))];
    const Value sum =
        create_fold(b_, has_bytes ? i8_dot_reducer : bf16_dot_reducer, inputs.take_front(2), innermost).getResult(0);
    if (inputs.size() == 2) return sum;
    const Value block = b_.cast(b_.subtract(sum, inputs[2]), DType::f32);
    llvm::erase(axes, innermost);
    return axes.empty() ? b_.multiply(block, inputs[3])
                        : create_fold(b_, dot_reducer, {block, inputs[3]}, axes).getResult(0);
  }

  tile::Builder& b_;
  Group& group_;
  const StorageMap& storage_;
  llvm::SmallVector<Value> axes_;
  llvm::DenseMap<int, Value> variables_;
  std::map<std::pair<Operation*, Position>, llvm::SmallVector<Value>> results_;
};

// Whether the group takes the value, once in a call, from a buffer that holds just that.
bool is_read_whole(Value value, const Group& group) {
  return group.loop == nullptr && !value.getDefiningOp<ir::ScanOp>() && !is_view(value.getDefiningOp()) &&
         !group.computed.contains(value.getDefiningOp());
}

}  // namespace

llvm::SmallVector<tile::WriteOp> write_nest(tile::Builder& b, Group& group, const StorageMap& storage, Value fault) {
  llvm::SmallVector<tile::WriteOp> copies;
  b.createBlock(&tile::NestOp::create(b).getRegion());
  NestWriter writer(b, group, storage);
  for (const auto& [op, position] : llvm::reverse(group.effects)) {
    if (auto check = mlir::dyn_cast<ir::CheckOp>(op)) writer.check(check, fault);
    if (mlir::isa<ir::YieldOp>(op))
      writer.collect(mlir::cast<ir::StripsOp>(group.loop), op->getOperand(group.piece), position,
                     storage.at(group.loop->getResult(group.piece)));
    if (auto pad = mlir::dyn_cast<ir::PadOp>(op)) {
      group.piece == 0 ? writer.store_border(pad, position) : writer.store_interior(pad, position);
      continue;
    }
    if (has_pieces(op) && group.has_all_pieces) {
      for (const Piece& piece : pieces_of(op)) writer.store(piece, position, storage.at(op->getResult(0)));
      continue;
    }
    if (has_pieces(op)) {
      const auto writes = writer.store(pieces_of(op)[group.piece], position, storage.at(op->getResult(0)));
      if (group.piece == 0 && is_read_whole(op->getOperand(0), group)) copies.append(writes);
      continue;
    }
    for (const Value result : op->getResults()) writer.store(result, position);
  }
  return copies;
}

tile::WriteOp write_copy(tile::Builder& b, Value value, const Storage& from, const Storage& to) {
  const StorageMap storage = {{value, {from}}};
  const std::vector<Dim>& dims = ir::type_of(value).dims;
  Group group(dims);
  b.createBlock(&tile::NestOp::create(b).getRegion());
  return NestWriter(b, group, storage).copy(value, group.covering(dims).value_or(Position{}), to);
}

Value write_element(tile::Builder& b, Group& group, const StorageMap& storage, Value value, const NamedIndices& at) {
  return NestWriter(b, group, storage, at).element(value);
}

}  // namespace axle::lower
