// The meaning of each tensor op, as plain loops that find elements by axis name.
#include "lower/reference/evaluator.h"

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>
#include <string_view>
#include <utility>

#include "lower/reference/array.h"
#include "lower/reference/number.h"

namespace axle::lower::reference {
namespace {

// Floats are left unrounded.
Number wide_sum(DType dtype, Number a, Number b) {
  return apply(ScalarOp::add, is_float(dtype) ? DType::f64 : dtype, std::array{a, b});
}

class Evaluator {
 public:
  Evaluator(const Function& function, const AxleFrame& frame)
      : function_(function), frame_(frame), values_(function.steps.size()) {}

  void run() {
    std::vector<i64> uses(function_.steps.size());
    for (const std::size_t output : function_.outputs) ++uses[output];
    for (const Update& update : function_.updates) ++uses[update.step];
    for (const Step& step : function_.steps) {
      for (const std::size_t operand : step.operands) ++uses[operand];
    }
    for (const Step& step : function_.steps) {
      if (const auto* loop = std::get_if<Loop>(&step.op)) {
        for (const std::size_t given : loop->nexts) ++uses[given];
        for (const std::size_t given : loop->stacked) ++uses[given];
      }
    }
    // What a loop uses is never given up.
    for (std::size_t i = 0; i < function_.steps.size();) {
      const std::size_t done = std::exchange(i, run_step(i));
      if (frame_.fault->check != 0) return;
      for (const std::size_t operand : function_.steps[done].operands) {
        if (--uses[operand] == 0) values_[operand] = {};
      }
    }
    for (std::size_t i = 0; i < function_.outputs.size(); ++i) {
      const Array& output = values_[function_.outputs[i]];
      void* data = frame_.arguments[function_.input_count + i];
      Reader reader(output, output.shape);
      for (i64 j = 0, count = count_of(output.shape); j < count; ++j) store(output.dtype, data, j, reader.next());
    }
    commit_updates();
  }

 private:
  // Gives the step that comes next.
  std::size_t run_step(std::size_t i) {
    step_ = &function_.steps[i];
    if (const auto* loop = std::get_if<Loop>(&step_->op)) {
      run_loop(*loop, i + 1);
      return loop->end;
    }
    values_[i] = std::visit([this](const auto& op) { return this->compute(op); }, step_->op);
    return i + 1;
  }

  void run_loop(const Loop& loop, std::size_t begin) {
    // The result that a carry will be holds it between steps.
    const auto result = [&](std::size_t i) -> Array& { return values_[loop.end + i]; };
    const auto enter_result = [&](std::size_t i) { step_ = &function_.steps[loop.end + i]; };
    const std::size_t count = loop.carries.size();
    for (std::size_t i = 0; i < count; ++i) result(i) = values_[function_.steps[loop.carries[i]].operands[0]];
    std::vector<std::vector<Number>> stacks;
    for (std::size_t i = 0; i < loop.stacked.size(); ++i) {
      enter_result(count + i);
      stacks.emplace_back(count_of(shape()));
    }
    for (i64 turn = 0, turns = value_of(loop.extent); turn < turns; ++turn) {
      const i64 position = loop.reverse ? turns - 1 - turn : turn;
      for (const std::size_t i : loop.positions)
        values_[i] = {DType::i32, {}, std::make_shared<const std::vector<Number>>(1, Number{.integer = position})};
      for (std::size_t i = 0; i < count; ++i) values_[loop.carries[i]] = result(i);
      for (std::size_t i = begin; i < loop.end && frame_.fault->check == 0;) i = run_step(i);
      if (frame_.fault->check != 0) return;
      for (std::size_t i = 0; i < count; ++i) result(i) = values_[loop.nexts[i]];
      for (std::size_t i = 0; i < stacks.size(); ++i) {
        enter_result(count + i);
        const Shape whole = shape();
        const std::vector<Number> y = elements_of(values_[loop.stacked[i]], {whole.begin() + 1, whole.end()});
        std::ranges::copy(y, stacks[i].begin() + position * std::ssize(y));
      }
    }
    for (std::size_t i = 0; i < stacks.size(); ++i) {
      enter_result(count + i);
      result(count + i) = arranged(std::move(stacks[i]), shape());
    }
  }

  void commit_updates() const {
    for (const Update& update : function_.updates) {
      const Array& value = values_[update.step];
      const Shape places = laid_over(value.shape, layout_of(update.type));
      Reader reader(value, value.shape);
      for (i64 i = 0, count = count_of(places); i < count; ++i) {
        store(value.dtype, frame_.weights[update.weight], offset_of(places, i), reader.next());
      }
    }
    for (std::size_t i = 0; i < function_.state_extents.size(); ++i) {
      if (const std::optional<Extent>& extent = function_.state_extents[i]) {
        static_cast<i64*>(frame_.weights[function_.extents_weight])[i] = 1 + value_of(*extent);
      }
    }
  }

  i64 value_of(const Extent& extent) const {
    const std::vector<Extent>& given = function_.dynamic_extents;
    return extent.value([&](const Extent::Factor& factor) {
      return frame_.extents[std::ranges::find(given, factor.text, &Extent::to_string) - given.begin()];
    });
  }

  // The row-major shape of the step's result.
  Shape shape() const {
    Shape shape;
    for (const Dim& dim : step_->type.dims) shape.push_back({dim.name, value_of(dim.extent)});
    return row_major(shape);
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

  // Whether `length` elements from each of the ids on lie below the bound. The call fails if not.
  bool fit(const Array& ids, i64 length, i64 bound) const {
    const std::vector<Number> all = elements_of(ids, ids.shape);
    if (all.empty()) return true;
    const auto [least, greatest] = std::ranges::minmax(all, {}, &Number::integer);
    if (least.integer >= 0 && greatest.integer <= bound - length) return true;
    fail(least.integer < 0 ? least.integer : greatest.integer, bound);
    return false;
  }

  // The step's result, from its elements in the row-major order of `order`.
  Array arranged(std::vector<Number> data, const Shape& order) const {
    return {step_->type.dtype, laid_over(shape(), row_major(order)),
            std::make_shared<const std::vector<Number>>(std::move(data))};
  }

  static Array compute(const Loop&) { std::unreachable(); }

  Array compute(const OfLoop&) const {
    const Array& given = values_[step_ - function_.steps.data()];
    return {given.dtype, laid_over(shape(), given.shape), given.data};
  }

  Array compute(const Argument& op) const { return loaded(frame_.arguments[op.position]); }

  Array compute(const Weight& op) const {
    const Shape places = laid_over(shape(), layout_of(step_->type));
    return tabulate([&](i64 i) { return load(step_->type.dtype, frame_.weights[op.position], offset_of(places, i)); });
  }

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
    Shape renamed = operand(0).shape;
    for (Axis& axis : renamed) {
      if (step_->type.find(axis.name) != nullptr) continue;
      axis.name = std::ranges::find_if(step_->type.dims, [&](const Dim& dim) {
                    return axis_of(operand(0).shape, dim.name).name.empty();
                  })->name;
    }
    return {operand(0).dtype, laid_over(shape(), renamed), operand(0).data};
  }

  Array compute(const graph::Split& op) const {
    const Array& x = operand(0);
    const Shape parts = row_major(axes_of(shape(), op.parts), axis_of(x.shape, op.axis).stride);
    return {x.dtype, laid_over(shape(), replacing(x.shape, op.axis, parts)), x.data};
  }

  Array compute(const graph::Merge& op) const {
    Reader reader(operand(0), replacing(shape(), op.axis, axes_of(operand(0).shape, op.parts)));
    return tabulate([&](i64) { return reader.next(); });
  }

  Array compute(const graph::Window& op) const {
    const Axis along = axis_of(operand(0).shape, op.axis);
    const Shape others = laid_over(shape(), replacing(operand(0).shape, op.axis, {}));
    const Shape steps = laid_over(shape(), {{op.axis, 0, op.slide.stride}, {op.tap, 0, op.slide.dilation}});
    const Number fill = compute(op.fill).data->front();
    return tabulate([&](i64 i) {
      const i64 position = offset_of(steps, i) - op.slide.before;
      if (position < 0 || position >= along.size) return fill;
      return (*operand(0).data)[offset_of(others, i) + position * along.stride];
    });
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
      for (Number& number : row) {
        const std::array factors = {left.next(), right.next()};
        number =
            op.skips_zeros && factors[0].real == 0 ? factors[0] : apply(ScalarOp::multiply, product_dtype, factors);
      }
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
    if (!fit(ids, length, axis.size)) return {};
    Reader rows(table, shape());
    Reader reader(ids, shape());
    return tabulate([&](i64) { return rows.next(reader.next().integer * axis.stride); });
  }

  Array compute(const graph::Scatter& op) const {
    const Shape order = with_last(shape(), op.axis);
    const i64 length = order.back().size;
    if (!fit(operand(2), 1, length)) return {};
    Shape picked(order.begin(), order.end() - 1);
    const i64 rows = count_of(picked);
    for (const std::string& name : op.over) picked.push_back(axis_of(operand(2).shape, name));
    const std::vector<Number> updates = elements_of(operand(1), picked);
    const std::vector<Number> ids = elements_of(operand(2), picked);
    std::vector<Number> data = elements_of(operand(0), order);
    for (i64 i = 0; i < std::ssize(ids); ++i) {
      Number& element = data[i / (std::ssize(ids) / rows) * length + ids[i].integer];
      element = op.adds ? wide_sum(step_->type.dtype, element, updates[i]) : updates[i];
    }
    return rounded(std::move(data), order);
  }

  Array compute(const graph::Cumsum& op) const {
    const Shape order = with_last(shape(), op.axis);
    std::vector<Number> data = elements_of(operand(0), order);
    for (i64 i = 1; i < std::ssize(data); ++i) {
      if (i % order.back().size != 0) data[i] = wide_sum(step_->type.dtype, data[i - 1], data[i]);
    }
    return rounded(std::move(data), order);
  }

  // As `arranged`, for the results of wide_sum.
  Array rounded(std::vector<Number> data, const Shape& order) const {
    const DType dtype = step_->type.dtype;
    if (is_float(dtype)) {
      for (Number& number : data) number = reduce(Reduction::sum, dtype, {&number, 1});
    }
    return arranged(std::move(data), order);
  }

  Array compute(const graph::TopK& op) const {
    const Shape from = with_last(operand(0).shape, op.axis);
    Shape to = from;
    to.back() = axis_of(shape(), op.best);
    const i64 length = from.back().size;
    if (to.back().size > length) return fail(to.back().size, length);
    const std::vector<Number> x = elements_of(operand(0), from);
    std::vector<Number> data;
    std::vector<i64> positions(length);
    for (i64 row = 0; row < std::ssize(x); row += length) {
      std::iota(positions.begin(), positions.end(), 0);
      std::ranges::partial_sort(positions, positions.begin() + to.back().size, [&](i64 a, i64 b) {
        const std::array pair = {x[row + std::min(a, b)], x[row + std::max(a, b)]};
        return a != b && reduce(Reduction::argmax, operand(0).dtype, pair).integer == (a < b ? 0 : 1);
      });
      for (i64 i = 0; i < to.back().size; ++i) data.push_back({.integer = positions[i]});
    }
    return arranged(std::move(data), to);
  }

  // Puts each element of `part` into the step's result, further along the axis by what `start` gives for it.
  void put(std::vector<Number>& result, const Array& part, std::string_view axis, auto start) const {
    const Shape places = laid_over(part.shape, shape());
    const i64 stride = axis_of(places, axis).stride;
    Reader reader(part, part.shape);
    for (i64 i = 0, count = count_of(places); i < count; ++i)
      result[offset_of(places, i) + start() * stride] = reader.next();
  }

  Array compute(const graph::Write& op) const {
    const Array& part = operand(1);
    if (!fit(operand(2), axis_of(part.shape, op.axis).size, axis_of(shape(), op.axis).size)) return {};
    std::vector<Number> data(count_of(shape()));
    put(data, operand(0), op.axis, [] { return 0; });
    Reader starts(operand(2), part.shape);
    put(data, part, op.axis, [&] { return starts.next().integer; });
    return tabulate([&](i64 i) { return data[i]; });
  }

  Array compute(const graph::Concat& op) const {
    std::vector<Number> data(count_of(shape()));
    i64 start = 0;
    for (std::size_t i = 0; i < step_->operands.size(); ++i) {
      put(data, operand(i), op.axis, [&] { return start; });
      start += axis_of(operand(i).shape, op.axis).size;
    }
    return tabulate([&](i64 i) { return data[i]; });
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
  return std::holds_alternative<graph::Gather>(step.op) || std::holds_alternative<graph::Slice>(step.op) ||
         std::holds_alternative<graph::Write>(step.op) || std::holds_alternative<graph::Scatter>(step.op) ||
         std::holds_alternative<graph::TopK>(step.op);
}

void evaluate(const Function& function, const AxleFrame& frame) { Evaluator(function, frame).run(); }

}  // namespace axle::lower::reference
