// Each element of a result belongs to one task, which takes what bears on it in a fixed order. So there are no atomics,
// and the bits do not depend on the threads.
#include "lower/fusion/serial_nests.h"

#include <cmath>

#include <axle/rules.h>
#include <llvm/ADT/TypeSwitch.h>

#include "lower/tiling/nest.h"
#include "lower/tiling/reducer.h"

namespace axle::lower {
namespace {

using mlir::Value;

// The name of the one axis that a temporary may have beyond those of the op. No user's axis has it.
constexpr const char* extra_axis = "#";

// A scatter_add of many updates into few elements gives each part of the updates a table of its own. A part must have
// enough updates to pay for a task, and for clearing and adding up its table.
constexpr std::int64_t largest_private_table = 1 << 18;
constexpr std::int64_t most_parts = 256;
constexpr std::int64_t least_part_updates = 4096;
constexpr std::int64_t least_updates_per_element = 4;

constexpr std::int64_t least_block = 128;

struct Array {
  Value buffer;
  std::vector<Dim> dims;
};

std::vector<Dim> without(std::vector<Dim> dims, std::string_view axis) {
  std::erase_if(dims, [&](const Dim& dim) { return dim.name == axis; });
  return dims;
}

Extent count_of(const std::vector<Dim>& dims) { return TensorType{DType::u8, dims}.element_count(); }

class SerialWriter {
 public:
  SerialWriter(tile::Builder& b, Array result, OperandElement element)
      : b_(b), program_(b.getInsertionBlock()), result_(std::move(result)), element_(element) {}

  void write(ir::CumsumOp op) {
    const NamedIndices at = start_nest(result_.dims);
    const DType dtype = ir::type_of(op).dtype;
    Value x = b_.cast(element_(op.getInput(), at), rules::working_dtype(dtype));
    for (const Value axis : loops_among(at.lookup(op.getAxis())))
      x = tile::RunningSumOp::create(b_, x.getType(), x, axis);
    write(b_.cast(x, dtype), result_, at);
  }

  void write(ir::ScatterOp op) {
    std::vector<Dim> over;
    for (const std::string_view name : ir::names_in(op.getOver())) over.push_back(*ir::type_of(op.getIds()).find(name));
    if (op.getAdds() && !over.empty() && count_of(result_.dims).bound() <= largest_private_table) {
      const Dim longest = std::ranges::max(over, {}, &Dim::size);
      const Extent least =
          Extent::max(least_updates_per_element * ir::type_of(op).find(op.getAxis())->extent, least_part_updates);
      const Extent chunk = Extent::max(Extent::ceil_div(longest.extent, most_parts),
                                       Extent::ceil_div(least, Extent::max(count_of(without(over, longest.name)), 1)));
      if (count_of(over).bound() >= 2 * least.bound()) return scatter_in_parts(op, over, longest, chunk);
    }
    NamedIndices at = start_nest(result_.dims);
    write(element_(op.getBase(), at), result_, at);
    at = start_nest(without(result_.dims, op.getAxis()));
    apply_updates(op, over, result_, at);
  }

  // A tournament. Each block of a row has a champion, its best element that is not yet taken. A round takes the best
  // champion and finds the next of that block alone, so with blocks of √n elements it costs about 2√n.
  void write(ir::TopKOp op) {
    const TensorType& input = ir::type_of(op.getInput());
    const Extent extent = input.find(op.getAxis())->extent;
    const auto root = static_cast<std::uint64_t>(std::sqrt(static_cast<double>(extent.bound())));
    const std::int64_t size = std::max(least_block, static_cast<std::int64_t>(llvm::PowerOf2Ceil(root)));
    const Dim blocks = {extra_axis, extent.bound() <= size ? 1 : Extent::ceil_div(extent, size)};
    const std::vector<Dim> rows = without(input.dims, op.getAxis());
    std::vector<Dim> dims = rows;
    dims.push_back(blocks);
    const std::array champions = {temporary(compared_as(input.dtype), dims), temporary(DType::i32, dims)};
    const auto crown = [&](const Tuple& champion, const NamedIndices& at) {
      for (const auto [value, array] : llvm::zip(champion, champions)) write(value, array, at);
    };

    NamedIndices at = start_nest(dims);
    crown(best_in_block(op, size, at, nullptr), at);

    at = start_nest(rows);
    const Value round = new_axis(*ir::type_of(op).find(op.getBest()));
    tile::SerialOp::create(b_, round);
    const Value block = at[extra_axis] = index_along(blocks);
    tile::FoldOp winner = create_fold(b_, name_of(Reduction::argmax), {read(champions[0], at), read(champions[1], at)},
                                      loops_among(block));
    const Value position = winner.getResult(1);
    if (blocks.extent != 1)
      at[extra_axis] = b_.map(ScalarOp::divide, {b_.cast(position, DType::i64), b_.integer(size)});
    crown(best_in_block(op, size, at, winner), at);
    at[op.getBest()] = round;
    write(position, result_, at);
  }

 private:
  static DType compared_as(DType dtype) {
    return size_of(dtype) >= 4 ? dtype : is_float(dtype) ? DType::f32 : DType::i32;
  }

  static llvm::SmallVector<Value, 1> loops_among(Value index) {
    return index.getDefiningOp<tile::AxisOp>() ? llvm::SmallVector<Value, 1>{index} : llvm::SmallVector<Value, 1>{};
  }

  tile::AxisOp new_axis(const Dim& dim) {
    const std::string name = dim.name == extra_axis ? "part" : dim.name;
    return tile::AxisOp::create(b_, b_.getI64Type(), name, dim.extent, Value(), ir::ExtentAttr());
  }

  Value index_along(const Dim& dim) { return dim.extent == 1 ? b_.integer(0) : new_axis(dim).getResult(); }

  NamedIndices start_nest(const std::vector<Dim>& dims) {
    b_.setInsertionPointToEnd(program_);
    b_.createBlock(&tile::NestOp::create(b_).getRegion());
    NamedIndices at;
    for (const Dim& dim : dims) at[dim.name] = index_along(dim);
    return at;
  }

  Array temporary(DType dtype, const std::vector<Dim>& dims) {
    b_.setInsertionPointToEnd(program_);
    return {b_.temporary(dtype, count_of(dims)), dims};
  }

  static llvm::SmallVector<Value> indices_of(const Array& array, const NamedIndices& at) {
    return llvm::map_to_vector(array.dims, [&](const Dim& dim) { return at.lookup(dim.name); });
  }
  static llvm::SmallVector<Extent> extents_of(const Array& array) {
    return llvm::SmallVector<Extent>(llvm::map_range(array.dims, [](const Dim& dim) { return dim.extent; }));
  }
  Value read(const Array& array, const NamedIndices& at) {
    return b_.read(array.buffer, indices_of(array, at), extents_of(array));
  }
  void write(Value value, const Array& array, const NamedIndices& at) {
    b_.write(value, array.buffer, indices_of(array, at), extents_of(array));
  }

  // Completes a nest that has the rows of `table`. Gives the loops along `over`.
  llvm::StringMap<tile::AxisOp> apply_updates(ir::ScatterOp op, const std::vector<Dim>& over, const Array& table,
                                              NamedIndices at) {
    llvm::StringMap<tile::AxisOp> loops;
    llvm::SmallVector<Value> serial;
    for (const Dim& dim : over) serial.push_back(at[dim.name] = loops[dim.name] = new_axis(dim));
    if (serial.empty()) serial.push_back(new_axis({extra_axis, 1}));
    tile::SerialOp::create(b_, serial);
    const Value update = b_.cast(element_(op.getUpdates(), at), tile::dtype_of(table.buffer));
    const Value id = b_.cast(element_(op.getIds(), at), DType::i64);
    at[op.getAxis()] = id;
    write(op.getAdds() ? b_.add(read(table, at), update) : update, table, at);
    return loops;
  }

  // These sums are the long ones, so floats are added in f64.
  void scatter_in_parts(ir::ScatterOp op, const std::vector<Dim>& over, const Dim& divided, const Extent& chunk) {
    const DType dtype = ir::type_of(op).dtype;
    const DType wide = is_float(dtype) ? DType::f64 : dtype;
    const Dim parts = {extra_axis, Extent::min(Extent::ceil_div(divided.extent, chunk), most_parts)};
    std::vector<Dim> dims = result_.dims;
    dims.insert(dims.begin(), parts);
    const Array tables = temporary(wide, dims);

    NamedIndices at = start_nest(dims);
    write(b_.zero(wide), tables, at);

    at = start_nest(without(result_.dims, op.getAxis()));
    const Value part = at[extra_axis] = new_axis(parts);
    tile::AxisOp loop = apply_updates(op, over, tables, at).lookup(divided.name);
    loop.getPartMutable().assign(part);
    loop.setChunk(chunk);

    at = start_nest(dims);
    const Value added =
        create_fold(b_, name_of(Reduction::sum), read(tables, at), loops_among(at[extra_axis])).getResult(0);
    write(b_.cast(b_.add(b_.cast(element_(op.getBase(), at), wide), added), dtype), result_, at);
  }

  // The operand's element at `start + offset` along `axis`. Reads keep the two apart, which shows them contiguous.
  Value element_past(Value operand, NamedIndices at, llvm::StringRef axis, Value start, Value offset) {
    const Value sum = at[axis] = b_.add(start, offset);
    const Value x = element_(operand, at);
    if (sum == start || sum == offset) return x;
    for (mlir::Operation* user : llvm::to_vector(sum.getUsers())) {
      if (mlir::isa<tile::ReadOp>(user)) Access(user).split_index(sum, start, offset);
    }
    return x;
  }

  // The value and position of the best element in the block that `at` names, of those that rank after `taken` if it
  // is given. The last block starts early enough to be whole, and leaves out what the one before it has.
  Tuple best_in_block(ir::TopKOp op, std::int64_t size, const NamedIndices& at, tile::FoldOp taken) {
    const Extent extent = ir::type_of(op.getInput()).find(op.getAxis())->extent;
    const Extent length = extent.bound() <= size ? extent : Extent::min(extent, size);
    const bool may_overlap = extent.bound() > size && !extent.is_multiple_of(size);
    const Value first = b_.multiply(at.lookup(extra_axis), b_.integer(size));
    const Value start = may_overlap ? b_.minimum(first, b_.subtract(b_.extent(extent), b_.extent(length))) : first;
    const Value offset = index_along({op.getAxis().str(), length});
    const Value element = element_past(op.getInput(), at, op.getAxis(), start, offset);
    const Value x = b_.cast(element, compared_as(tile::dtype_of(element)));
    const Value position = b_.add(b_.cast(start, DType::i32), b_.cast(offset, DType::i32));

    Value competes = may_overlap ? b_.map(ScalarOp::greater_equal, {position, b_.cast(first, DType::i32)}) : Value();
    if (taken) competes = b_.both(competes, ranks_after({x, position}, taken.getStates()));
    const Tuple entry = {b_.where(competes, x, neutral(b_, ScalarOp::maximum, tile::dtype_of(x))),
                         b_.where(competes, position, neutral(b_, ScalarOp::minimum, DType::i32))};
    return create_fold(b_, name_of(Reduction::argmax), entry, loops_among(offset)).getStates();
  }

  // Of two pairs of a value and a position.
  Value ranks_after(const Tuple& a, const Tuple& other) {
    const auto either = [&](Value p, Value q) { return b_.map(ScalarOp::logical_or, {p, q}); };
    const Value is_later = b_.map(ScalarOp::greater, {a[1], other[1]});
    const Value ranks =
        either(b_.map(ScalarOp::less, {a[0], other[0]}), b_.both(b_.map(ScalarOp::equal, {a[0], other[0]}), is_later));
    if (!is_float(tile::dtype_of(a[0]))) return ranks;
    const Value is_number = b_.map(ScalarOp::logical_not, b_.map(ScalarOp::is_nan, a[0]));
    return either(ranks, b_.both(b_.map(ScalarOp::is_nan, other[0]), either(is_number, is_later)));
  }

  tile::Builder& b_;
  mlir::Block* program_;
  Array result_;
  OperandElement element_;
};

}  // namespace

void write_serial_nests(tile::Builder& b, mlir::Operation* op, Value buffer, const TensorType& layout,
                        OperandElement element) {
  const mlir::OpBuilder::InsertionGuard guard(b);
  SerialWriter writer(b, {buffer, layout.dims}, element);
  llvm::TypeSwitch<mlir::Operation*>(op).Case<ir::ScatterOp, ir::CumsumOp, ir::TopKOp>(
      [&](auto serial) { writer.write(serial); });
}

}  // namespace axle::lower
