// The meaning of each tensor op, as plain loops that find elements by axis name.
#include "lower/reference/evaluator.h"

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include "lower/reference/number.h"

namespace axle::lower::reference {
namespace {

struct Axis {
  std::string_view name;
  i64 size = 0;
  i64 stride = 0;
};
using Shape = std::vector<Axis>;

// The axis of that name, or one that has no stride.
Axis axis_of(const Shape& shape, std::string_view name) {
  const auto found = std::ranges::find(shape, name, &Axis::name);
  return found != shape.end() ? *found : Axis{};
}

Shape axes_of(const Shape& shape, const std::vector<std::string>& names) {
  Shape axes;
  for (const std::string& name : names) axes.push_back(axis_of(shape, name));
  return axes;
}

Shape joined(Shape outer, const Shape& inner) {
  outer.insert(outer.end(), inner.begin(), inner.end());
  return outer;
}

Shape replacing(Shape shape, std::string_view name, const Shape& parts) {
  shape.insert(shape.erase(std::ranges::find(shape, name, &Axis::name)), parts.begin(), parts.end());
  return shape;
}

// With row-major strides, of which the last is `stride`.
Shape packed(Shape shape, i64 stride) {
  for (i64 i = std::ssize(shape) - 1; i >= 0; stride *= shape[i--].size) shape[i].stride = stride;
  return shape;
}

i64 count_of(const Shape& shape) {
  i64 count = 1;
  for (const Axis& axis : shape) count *= axis.size;
  return count;
}

// `shape`, with the strides that its axes have in `layout`.
Shape laid_over(Shape shape, const Shape& layout) {
  for (Axis& axis : shape) axis.stride = axis_of(layout, axis.name).stride;
  return shape;
}

struct Array {
  DType dtype = DType::f32;
  Shape shape;
  std::shared_ptr<const std::vector<Number>> data;
};

// Reads an array in the row-major order of a shape, over and over.
class Reader {
 public:
  Reader(const Array& array, const Shape& shape)
      : data_(array.data->data()), shape_(laid_over(shape, array.shape)), position_(shape.size()) {}

  Number next(i64 displacement = 0) {
    const Number number = data_[offset_ + displacement];
    for (std::size_t i = shape_.size(); i-- > 0;) {
      offset_ += shape_[i].stride;
      if (++position_[i] < shape_[i].size) break;
      offset_ -= shape_[i].stride * shape_[i].size;
      position_[i] = 0;
    }
    return number;
  }

 private:
  const Number* data_;
  Shape shape_;
  std::vector<i64> position_;
  i64 offset_ = 0;
};

class Evaluator {
 public:
  Evaluator(const Function& function, const AxleFrame& frame)
      : function_(function), frame_(frame), values_(function.steps.size()) {}

  void run() {
    std::vector<i64> uses(function_.steps.size());
    for (const std::size_t output : function_.outputs) ++uses[output];
    for (const Step& step : function_.steps) {
      for (const std::size_t operand : step.operands) ++uses[operand];
    }
    for (std::size_t i = 0; i < function_.steps.size(); ++i) {
      step_ = &function_.steps[i];
      values_[i] = std::visit([this](const auto& op) { return compute(op); }, step_->op);
      if (frame_.fault->check != 0) return;
      for (const std::size_t operand : step_->operands) {
        if (--uses[operand] == 0) values_[operand] = {};
      }
    }
    for (std::size_t i = 0; i < function_.outputs.size(); ++i) {
      const Array& output = values_[function_.outputs[i]];
      void* data = frame_.arguments[function_.input_count + i];
      Reader reader(output, output.shape);
      for (i64 j = 0, count = count_of(output.shape); j < count; ++j) store(output.dtype, data, j, reader.next());
    }
  }

 private:
  i64 value_of(const Extent& extent) const {
    const std::vector<Extent>& dynamic = function_.dynamic_extents;
    i64 product = 1;
    for (const Extent& factor : extent.factors()) {
      product *=
          factor.is_static() ? factor.constant() : frame_.extents[std::ranges::find(dynamic, factor) - dynamic.begin()];
    }
    return product;
  }

  // The row-major shape of the step's result.
  Shape shape() const {
    Shape shape;
    for (const Dim& dim : step_->type.dims) shape.push_back({dim.name, value_of(dim.extent)});
    return packed(shape, 1);
  }

  const Array& operand(std::size_t i) const { return values_[step_->operands[i]]; }

  // The step's result, from element(0), element(1) and so on.
  Array tabulate(auto element) const {
    std::vector<Number> data(count_of(shape()));
    for (i64 i = 0; i < std::ssize(data); ++i) data[i] = element(i);
    return {step_->type.dtype, shape(), std::make_shared<const std::vector<Number>>(std::move(data))};
  }

  Array filled(Number number) const {
    return {step_->type.dtype, laid_over(shape(), {}), std::make_shared<const std::vector<Number>>(1, number)};
  }

  Array loaded(const void* data) const {
    return tabulate([&](i64 i) { return load(step_->type.dtype, data, i); });
  }

  Array fail(i64 value = 0, i64 bound = 0) const {
    *frame_.fault = {step_->check, value, bound};
    return {};
  }

  Array compute(const Argument& op) const { return loaded(frame_.arguments[op.position]); }
  Array compute(const Weight& op) const { return loaded(frame_.weights[op.position]); }

  Array compute(const graph::Constant& op) const { return loaded(op.bytes.data()); }

  Array compute(const graph::Full& op) const {
    if (const auto* real = std::get_if<double>(&op.value)) return filled({.real = *real});
    return filled({.integer = std::get<i64>(op.value)});
  }

  Array compute(const graph::Iota&) const {
    return tabulate([](i64 i) { return Number{.integer = i}; });
  }

  Array compute(const graph::ExtentOf& op) const { return filled({.integer = value_of(op.extent)}); }

  Array compute(const Arrange&) const {
    return {operand(0).dtype, laid_over(shape(), operand(0).shape), operand(0).data};
  }

  Array compute(const graph::Rename&) const {
    Array renamed = operand(0);
    for (std::size_t i = 0; i < renamed.shape.size(); ++i) renamed.shape[i].name = step_->type.dims[i].name;
    return renamed;
  }

  Array compute(const graph::Split& op) const {
    const Array& x = operand(0);
    const Shape parts = packed(axes_of(shape(), op.parts), axis_of(x.shape, op.axis).stride);
    return {x.dtype, laid_over(shape(), replacing(x.shape, op.axis, parts)), x.data};
  }

  Array compute(const graph::Merge& op) const {
    Reader reader(operand(0), replacing(shape(), op.axis, axes_of(operand(0).shape, op.parts)));
    return tabulate([&](i64) { return reader.next(); });
  }

  Array compute(const graph::Map& map) const {
    std::vector<Reader> readers;
    readers.reserve(step_->operands.size());
    for (std::size_t i = 0; i < step_->operands.size(); ++i) readers.emplace_back(operand(i), shape());
    const DType dtype = operand(readers.size() - 1).dtype;
    if (map.op == ScalarOp::cast)
      return tabulate([&](i64) { return cast(dtype, step_->type.dtype, readers[0].next()); });
    const bool divides = can_fail(*step_);
    return tabulate([&](i64) {
      std::array<Number, 3> operands{};
      for (std::size_t i = 0; i < readers.size(); ++i) operands[i] = readers[i].next();
      if (divides && operands[1].integer == 0) {
        fail();
        return Number{};
      }
      return apply(map.op, dtype, std::span(operands).first(readers.size()));
    });
  }

  Array compute(const graph::Reduce& op) const {
    const Array& x = operand(0);
    const Shape reduced = axes_of(x.shape, op.axes);
    std::vector<Number> row(count_of(reduced));
    if (row.empty() && gives_position(op.reduction)) return fail();
    Reader reader(x, joined(shape(), reduced));
    return tabulate([&](i64) {
      for (Number& number : row) number = reader.next();
      return reduce(op.reduction, x.dtype, row);
    });
  }

  // The result's type holds every number of the operands' type as it is.
  Array compute(const graph::Dot& op) const {
    const DType dtype = step_->type.dtype;
    const DType product_dtype = is_narrow_float(dtype) ? DType::f32 : dtype;
    const Shape summed = axes_of(operand(0).shape, op.axes);
    std::vector<Number> row(count_of(summed));
    Reader left(operand(0), joined(shape(), summed));
    Reader right(operand(1), joined(shape(), summed));
    return tabulate([&](i64) {
      for (Number& number : row)
        number = apply(ScalarOp::multiply, product_dtype, std::array{left.next(), right.next()});
      return reduce(Reduction::sum, dtype, row);
    });
  }

  Array compute(const graph::Gather& op) const {
    // If the result has an axis of the gathered name, it is that of the ids.
    Array table = operand(0);
    table.shape = replacing(table.shape, op.axis, {});
    return displaced(table, axis_of(operand(0).shape, op.axis), 1);
  }

  Array compute(const graph::Slice& op) const {
    return displaced(operand(0), axis_of(operand(0).shape, op.axis), axis_of(shape(), op.axis).size);
  }

  // The table's elements, from as far along the axis as the second operand says. `length` of them must fit there.
  Array displaced(const Array& table, const Axis& axis, i64 length) const {
    const Array& ids = operand(1);
    if (const i64 count = count_of(ids.shape); count > 0) {
      Reader reader(ids, ids.shape);
      i64 least = reader.next().integer;
      i64 greatest = least;
      for (i64 i = 1; i < count; ++i) {
        const i64 id = reader.next().integer;
        least = std::min(least, id);
        greatest = std::max(greatest, id);
      }
      if (least < 0 || greatest > axis.size - length) return fail(least < 0 ? least : greatest, axis.size);
    }
    Reader rows(table, shape());
    Reader reader(ids, shape());
    return tabulate([&](i64) { return rows.next(reader.next().integer * axis.stride); });
  }

  const Function& function_;
  const AxleFrame& frame_;
  std::vector<Array> values_;
  const Step* step_ = nullptr;
};

}  // namespace

bool can_fail(const Step& step) {
  if (const auto* map = std::get_if<graph::Map>(&step.op)) {
    return !is_float(step.type.dtype) && (map->op == ScalarOp::divide || map->op == ScalarOp::remainder);
  }
  if (const auto* reduce = std::get_if<graph::Reduce>(&step.op)) return gives_position(reduce->reduction);
  return std::holds_alternative<graph::Gather>(step.op) || std::holds_alternative<graph::Slice>(step.op);
}

void evaluate(const Function& function, const AxleFrame& frame) { Evaluator(function, frame).run(); }

}  // namespace axle::lower::reference
