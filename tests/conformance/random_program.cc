// Grows a program one move at a time. A move takes earlier values, so that subexpressions are shared.
#include "tests/conformance/random_program.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include <axle/tracing.h>

#include "tests/conformance/formulas.h"
#include "tests/conformance/random_data.h"

namespace axle::conformance {
namespace {

using Dims = std::vector<Dim>;

AxisList names_of(const Dims& dims) {
  AxisList names;
  for (const Dim& dim : dims) names.push_back(dim.name);
  return names;
}

Dims without(Dims dims, const Dims& removed) {
  std::erase_if(dims, [&](const Dim& dim) { return std::ranges::count(removed, dim.name, &Dim::name) > 0; });
  return dims;
}

Dims joined(Dims dims, const Dims& more) {
  for (const Dim& dim : without(more, dims)) dims.push_back(dim);
  return dims;
}

Dims dims_in(const Bounded& x) { return x.value.type().dims; }

Bounded converted(const Bounded& x, DType dtype) { return dtype_in(x) == dtype ? x : bounded_cast(x, dtype); }

class Generator {
 public:
  Generator(Builder b, std::uint64_t seed, RandomProgram& program)
      : b_(b), random_(seed), axes_(random_), program_(program) {}

  void generate() {
    main_float_ = random_.one_in(2) ? DType::f32 : random_.pick({DType::f64, DType::f16, DType::bf16});
    for (const Dim& dim : axes_.dims()) {
      if (!dim.extent.is_static()) terms_.push_back({input({{any_dtype(), {dim}}}), true});
    }
    Dims dims = {axes_.dims().front()};
    for (const Dim& dim : axes_.dims()) {
      if (!random_.one_in(3) && axes_.fits(joined(dims, {dim}))) dims = joined(dims, {dim});
    }
    terms_.push_back({input({{any_dtype(), random_.shuffled(dims)}, random_.one_in(5)})});

    const i64 moves = axes_.has_long_axis() ? 1 + random_.below(3) : 2 + random_.below(9);
    const std::size_t goal = terms_.size() + moves;
    while (terms_.size() < goal) {
      const std::size_t chosen = random_.one_in(3) ? random_.below(std::ssize(terms_)) : terms_.size() - 1;
      if (const Outcome result = random_move(terms_[chosen].term)) {
        terms_[chosen].is_used = true;
        terms_.push_back({*result});
      }
    }
    add_outputs();
    for (const Extents& extents : axes_.calls(random_)) {
      std::vector<Array>& inputs = program_.calls.emplace_back();
      for (const InputSpec& spec : inputs_) inputs.push_back(random_array(random_, spec, extents));
    }
  }

 private:
  // Empty if the move does not apply to its operand.
  using Outcome = std::optional<Bounded>;

  struct Term {
    Bounded term;
    bool is_used = false;
  };

  Outcome random_move(const Bounded& x) {
    using G = Generator;
    const auto move =
        axes_.has_long_axis() && random_.one_in(2)
            ? random_.pick({&G::reduction, &G::reduction, &G::contraction, &G::composite, &G::serial})
            : random_.pick({&G::map,        &G::map,       &G::map,       &G::map,         &G::map,
                            &G::conversion, &G::reduction, &G::reduction, &G::contraction, &G::contraction,
                            &G::count,      &G::lookup,    &G::lookup,    &G::view,        &G::view,
                            &G::composite,  &G::composite, &G::serial,    &G::serial,      &G::assembly,
                            &G::reshape,    &G::reshape,   &G::reshape,   &G::part,        &G::cross_entropy});
    return (this->*move)(x);
  }

  DType any_dtype() { return random_.one_in(2) ? main_float_ : static_cast<DType>(random_.below(dtype_names.size())); }
  DType index_dtype() { return random_.one_in(3) ? DType::i64 : DType::i32; }

  Dims some_of(const Dims& dims) {
    Dims chosen = random_.shuffled(dims);
    if (random_.one_in(2)) chosen.resize(random_.below(std::ssize(dims) + 1));
    return chosen;
  }

  std::optional<Dim> filled_axis_of(const Bounded& x) {
    Dims dims = dims_in(x);
    std::erase_if(dims, [&](const Dim& dim) { return axes_.may_be_empty(dim); });
    return dims.empty() ? std::nullopt : std::optional(random_.pick(dims));
  }

  Bounded input(const InputSpec& spec) {
    if (spec.type.element_count().is_static() && !spec.indexes && !inputs_.empty() && random_.one_in(4)) {
      const std::string name = "weight." + std::to_string(program_.weights.size());
      program_.weights.emplace(name, random_array(random_, spec));
      return {b_.param(name, spec.type.dtype, spec.type.dims)};
    }
    inputs_.push_back(spec);
    return {b_.input("x" + std::to_string(inputs_.size()), spec.type.dtype, spec.type.dims)};
  }

  Bounded number(double value, DType dtype) { return {cast(b_.full<f64>(value), dtype)}; }

  // An exact value with some of these axes.
  Bounded leaf(DType dtype, const Dims& available) {
    const Dims dims = some_of(available);
    const Dim dim = random_.pick(dims.empty() ? axes_.dims() : dims);
    const Extent count = TensorType{dtype, dims}.element_count();
    switch (random_.below(8)) {
      case 0:
        return {b_.full(random_.below(dtype == DType::boolean ? 2 : 4), dtype, dims)};
      case 1:
        return {cast(dims.empty() ? Value(b_.extent(dim)) : b_.iota(dim), dtype)};
      case 2:
        if (count.is_static() && count.constant() <= 1000) {
          std::vector<f32> elements(count.constant());
          for (f32& element : elements) element = static_cast<f32>(random_.between(-4, 4));
          return {cast(b_.constant<f32>(elements, dims), dtype)};
        }
        [[fallthrough]];
      default:
        return input({{dtype, dims}, random_.one_in(8)});
    }
  }

  // An earlier value or a new leaf, with some of these axes.
  Bounded partner(DType dtype, const Dims& available, bool must_be_exact) {
    for (int attempt = 0; attempt < 2; ++attempt) {
      Term& other = terms_[random_.below(std::ssize(terms_))];
      if (!without(dims_in(other.term), available).empty()) continue;
      if (other.term.error && (must_be_exact || !is_float(dtype))) continue;
      other.is_used = true;
      return converted(other.term, dtype);
    }
    return leaf(dtype, available);
  }

  Bounded positive(const Bounded& x) {
    return bounded_map(ScalarOp::add, {bounded_map(ScalarOp::abs, {x}), number(0.5, dtype_in(x))});
  }

  // Which zero wins a tie is unspecified, so nothing may divide by a zero of either sign.
  Bounded nonzero(const Bounded& x) { return x.error ? positive(x) : Bounded{where(x.value == 0, 3, x.value)}; }

  Outcome map(const Bounded& operand) {
    const auto op = random_.one_in(3)
                        ? random_.pick({ScalarOp::add, ScalarOp::multiply, ScalarOp::where, ScalarOp::exp})
                        : static_cast<ScalarOp>(random_.below(static_cast<std::size_t>(ScalarOp::cast)));
    if (operand.error && is_discontinuous(op)) return std::nullopt;
    const Domain domain = info_of(op).domain;
    DType dtype = dtype_in(operand);
    if (domain == Domain::boolean) dtype = DType::boolean;
    if (domain == Domain::number && dtype == DType::boolean) dtype = DType::i32;
    if (domain == Domain::floating && !is_float(dtype)) dtype = main_float_;

    const Dims dims = dims_in(operand);
    std::vector<Bounded> operands = {converted(operand, dtype)};
    if (info_of(op).operands > 1) operands.push_back(partner(dtype, dims, is_discontinuous(op)));
    operands = random_.shuffled(operands);
    switch (op) {
      case ScalarOp::where:
        operands.insert(operands.begin(), condition(dims));
        break;
      case ScalarOp::divide:
      case ScalarOp::remainder:
        operands[1] = nonzero(operands[1]);
        break;
      case ScalarOp::pow:
      case ScalarOp::log:
      case ScalarOp::log1p:
      case ScalarOp::sqrt:
      case ScalarOp::rsqrt:
        operands[0] = positive(operands[0]);
        break;
      default:
        break;
    }
    return bounded_map(op, operands);
  }

  // Sometimes a triangular mask.
  Bounded condition(const Dims& dims) {
    if (dims.size() < 2 || !random_.one_in(3)) return partner(DType::boolean, dims, true);
    const Dims pair = random_.shuffled(dims);
    return {broadcast(b_.iota(pair[0]), pair[1]) >= b_.iota(pair[1])};
  }

  Outcome conversion(const Bounded& x) {
    const DType to = static_cast<DType>(random_.below(dtype_names.size()));
    return x.error && !is_float(to) ? std::nullopt : Outcome(bounded_cast(x, to));
  }

  AxisList reduced_axes(const Bounded& x) {
    Dims dims = random_.shuffled(dims_in(x));
    if (axes_.has_long_axis() && !random_.one_in(3)) {
      std::swap(dims.front(), *std::ranges::max_element(dims, {}, &Dim::size));
    }
    dims.resize(random_.one_in(3) ? 1 + random_.below(std::ssize(dims)) : 1);
    return names_of(dims);
  }

  Outcome reduction(const Bounded& x) {
    if (dims_in(x).empty()) return std::nullopt;
    const auto kind =
        random_.one_in(4) ? Reduction::sum : static_cast<Reduction>(random_.below(reduction_names.size()));
    if (kind == Reduction::sum && dtype_in(x) == DType::boolean) return std::nullopt;
    if (!gives_position(kind)) return bounded_reduce(kind, x, reduced_axes(x));
    const std::optional<Dim> axis = filled_axis_of(x);
    return x.error || !axis ? std::nullopt : Outcome(bounded_reduce(kind, x, {axis->name}));
  }

  Outcome contraction(const Bounded& x) {
    const DType dtype = dtype_in(x);
    if (dtype == DType::boolean) return std::nullopt;
    Dims available = dims_in(x);
    for (const Dim& dim : some_of(axes_.dims())) {
      if (axes_.fits(joined(available, {dim}))) available = joined(available, {dim});
    }
    const Bounded y = partner(dtype, available, false);
    Dims summed = random_.shuffled(without(dims_in(x), without(dims_in(x), dims_in(y))));
    if (!summed.empty() && random_.one_in(2)) summed.resize(random_.one_in(4) ? 0 : 1);
    if (dtype == DType::i8 && TensorType{dtype, summed}.element_count().bound() > limits::int8_dot_length) {
      return std::nullopt;
    }
    const DType wide = is_float(dtype) ? DType::f32 : DType::i32;
    const DType to = size_of(dtype) < size_of(wide) && random_.one_in(2) ? wide : dtype;
    return random_.one_in(2) ? bounded_dot(x, y, names_of(summed), to) : bounded_dot(y, x, names_of(summed), to);
  }

  // A float sum that is exact in any order, so that one element too many or too few shows however long it is.
  Outcome count(const Bounded& x) {
    if (x.error || dims_in(x).empty()) return std::nullopt;
    return Bounded{sum(cast(cast<bool>(x.value), main_float_), reduced_axes(x))};
  }

  Value ids_along(const Dim& axis, const Dims& dims) {
    const DType dtype = index_dtype();
    if (random_.one_in(2)) return input({{dtype, dims}, false, axis.extent}).value;
    const Bounded scores = partner(dtype, joined(dims, {axis}), true);
    if (scores.value.type().find(axis.name) != nullptr) return argmax(scores.value, axis.name);
    const Value extent = cast(b_.extent(axis), dtype);
    return (scores.value % extent + extent) % extent;
  }

  Outcome lookup(const Bounded& table) {
    const std::optional<Dim> axis = filled_axis_of(table);
    if (!axis) return std::nullopt;
    const Dims others = without(dims_in(table), {*axis});
    Dims dims = some_of(without(axes_.dims(), {*axis}));
    while (!axes_.fits(joined(joined(others, dims), random_.one_in(2) ? Dims{} : Dims{*axis})) ||
           !axes_.fits(joined(dims, {*axis}))) {
      if (dims.empty()) return std::nullopt;
      dims.pop_back();
    }
    const Value ids = ids_along(*axis, dims);
    const Dims added = without(ids.type().dims, others);
    if (added.empty() || !random_.one_in(3)) {
      return moved(table, [&](const Value& x) { return nn::embedding(x, ids, axis->name); });
    }
    // As in beam search, the ids have an axis of the name that they index.
    const Value beams = rename(ids, added[0].name, axis->name);
    return moved(table,
                 [&](const Value& x) { return rename(gather(x, beams, axis->name), axis->name, added[0].name); });
  }

  Outcome serial(const Bounded& x) {
    if (dims_in(x).empty()) return std::nullopt;
    const auto move = random_.pick({&Generator::running_sum, &Generator::scattered, &Generator::greatest});
    return (this->*move)(x);
  }

  Outcome running_sum(const Bounded& x) {
    if (dtype_in(x) == DType::boolean) return std::nullopt;
    const std::string axis = reduced_axes(x).front();
    return bounded_sums({x}, [&](const std::vector<Value>& terms) { return cumsum(terms[0], axis); });
  }

  // x is the updates.
  Outcome scattered(const Bounded& x) {
    const Dim axis = random_.pick(axes_.dims());
    const Dims along = some_of(dims_in(x));
    const Dims rows = without(dims_in(x), some_of(along));
    if (axes_.may_be_empty(axis) || without({axis}, rows).empty()) return std::nullopt;
    const Dims dims = random_.shuffled(joined(rows, {axis}));
    if (!axes_.fits(dims)) return std::nullopt;
    const Value ids = input({{index_dtype(), along}, false, axis.extent}).value;
    const Bounded some = partner(dtype_in(x), dims, false);
    const Bounded base = moved(some, [&](const Value& v) { return broadcast(v, without(dims, dims_in(some))); });
    if (dtype_in(x) != DType::boolean && !random_.one_in(3)) {
      return bounded_sums({base, x},
                          [&](const std::vector<Value>& v) { return scatter_add(v[0], ids, v[1], axis.name); });
    }
    if (x.error || base.error) return std::nullopt;
    return Bounded{scatter(base.value, ids, x.value, axis.name)};
  }

  // The result's axis is the twin of one that no call makes longer than the axis that it replaces.
  Outcome greatest(const Bounded& x) {
    const Dim axis = random_.pick(dims_in(x));
    Dim best = AxisPool::twin_of(random_.pick(axes_.dims()));
    if (best.size() > axis.extent.least()) best = AxisPool::twin_of(axis);
    if (x.error || without({best}, dims_in(x)).empty()) return std::nullopt;
    const auto [values, indices] = top_k(x.value, axis.name, best);
    return Bounded{random_.one_in(2) ? values : indices};
  }

  // A write of one element along an axis, or every other element of a concat.
  Outcome assembly(const Bounded& x) {
    const std::optional<Dim> axis = filled_axis_of(x);
    if (!axis) return std::nullopt;
    const bool writes = random_.one_in(2);
    const Dims dims = writes ? without(dims_in(x), {*axis}) : dims_in(x);
    const Value exact = partner(dtype_in(x), dims, true).value;
    const Value part = broadcast(exact, without(dims, exact.type().dims));
    const Value ids = writes ? cast(ids_along(*axis, some_of(dims)), DType::i32) : 2 * b_.iota(*axis);
    const auto assemble = [&](const Value& whole, const Value& piece) {
      return writes ? write(whole, piece, axis->name, ids) : gather(concat(axis->name, whole, piece), ids, axis->name);
    };
    Bounded result = {assemble(x.value, part)};
    if (x.error) result.error = assemble(*x.error, b_.full(0, DType::f64, dims));
    return result;
  }

  Outcome view(const Bounded& x) {
    const Dims dims = random_.shuffled(dims_in(x));
    const i64 kind = dims.empty() ? 0 : random_.below(4);
    if (kind == 0) {
      const Dims added = without({random_.pick(axes_.dims())}, dims);
      if (added.empty() || !axes_.fits(joined(dims, added))) return std::nullopt;
      return moved(x, [&](const Value& v) { return broadcast(v, added); });
    }
    if (kind == 1) return moved(x, [&](const Value& v) { return order(v, names_of(dims)); });
    const Dim twin = AxisPool::twin_of(dims[0]);
    if (without({twin}, dims).empty()) return std::nullopt;
    const Bounded renamed = moved(x, [&](const Value& v) { return rename(v, dims[0].name, twin.name); });
    if (kind == 2 || !axes_.fits(joined(dims, {twin}))) return renamed;
    // One value read at two positions.
    const Bounded pairs = moved(x, [&](const Value& v) { return broadcast(v, twin); });
    return bounded_map(dtype_in(x) == DType::boolean ? ScalarOp::maximum : ScalarOp::subtract, {pairs, renamed});
  }

  // A move on merged axes, which are then split again: as they were, or in another order.
  Outcome reshape(const Bounded& x) {
    if (dims_in(x).empty()) return std::nullopt;
    Dims parts = random_.shuffled(dims_in(x));
    parts.resize(1 + random_.below(std::ssize(parts)));
    const Dim whole = {"whole" + std::to_string(++new_axes_), TensorType{DType::i32, parts}.element_count()};
    const Bounded merged = moved(x, [&](const Value& v) { return merge(v, whole.name, names_of(parts)); });
    if (whole.extent.is_static() && random_.one_in(3)) return merged;
    Outcome result = merged;
    if (random_.one_in(2)) {
      const Value positions = cast(b_.iota(whole) % 5, dtype_in(x));
      result = bounded_map(ScalarOp::maximum, {merged, {positions}});
    }
    if (random_.one_in(3)) {
      const bool is_filled = std::ranges::none_of(parts, [&](const Dim& dim) { return axes_.may_be_empty(dim); });
      if (!result->error && is_filled) return bounded_reduce(Reduction::argmax, *result, {whole.name});
      return bounded_reduce(Reduction::max, *result, {whole.name});
    }
    if (random_.one_in(3)) result = either(softmax_of(as_float(*result), whole.name));
    if (random_.one_in(2)) parts = random_.shuffled(parts);
    return moved(*result, [&](const Value& v) { return split(v, whole.name, parts); });
  }

  // One element along an axis, a slice of it, or a split into factors.
  Outcome part(const Bounded& x) {
    const std::optional<Dim> axis = filled_axis_of(x);
    if (!axis) return std::nullopt;
    const i64 size = std::max<i64>(axis->extent.least(), 1);
    const i64 kind = random_.below(4);
    const Dim piece = {"piece" + std::to_string(++new_axes_), 1 + random_.below(size)};
    if (kind == 0) {
      if (!axis->extent.is_static()) return std::nullopt;
      const i64 inner = std::gcd(size, random_.pick<i64>({2, 4, 15, 16, 77, 129}));
      const Dims parts = {{piece.name + "_outer", size / inner}, {piece.name, inner}};
      return moved(x, [&](const Value& v) { return split(v, axis->name, parts); });
    }
    const i64 starts = kind == 1 ? size : size - piece.size() + 1;
    const auto take = [&](const auto& start) {
      return moved(x, [&](const Value& v) {
        if (kind == 1) return at(v, axis->name, start);
        return rename(slice(v, {axis->name, piece.extent}, start), axis->name, piece.name);
      });
    };
    if (random_.one_in(2)) return take(random_.below(starts));
    return take(input({{index_dtype(), some_of(without(dims_in(x), {*axis}))}, false, starts}).value);
  }

  Bounded as_float(const Bounded& x) { return is_float(dtype_in(x)) ? x : bounded_cast(x, main_float_); }
  Bounded either(const Spellings& spellings) { return random_.one_in(2) ? spellings.library : spellings.by_hand; }

  Outcome composite(const Bounded& operand) {
    const Dims dims = dims_in(operand);
    if (dims.empty()) return std::nullopt;
    const Bounded x = as_float(operand);
    const AxisList axes = reduced_axes(x);
    const auto masked = [&] {
      if (!random_.one_in(3)) return x;
      return bounded_map(ScalarOp::where, {condition(dims), x, number(static_cast<double>(-infinity), dtype_in(x))});
    };
    switch (random_.below(11)) {
      case 0:
        return either(mean_of(b_, x, axes));
      case 1:
        return either(variance_of(b_, x, axes));
      case 2:
      case 3:
        return either(logsumexp_of(masked(), axes));
      case 4:
      case 5:
        return either(softmax_of(masked(), axes[0]));
      case 6:
        return either(log_softmax_of(masked(), axes[0]));
      case 7:
        return either(rms_norm_of(b_, x, leaf(dtype_in(x), dims), axes[0]));
      case 8: {
        const Bounded weight = leaf(dtype_in(x), dims);
        return either(layer_norm_of(b_, x, weight, leaf(dtype_in(x), dims), axes[0]));
      }
      case 9:
        return either(swish_of(b_, x));
      default:
        return either(gelu_of(b_, x));
    }
  }

  Outcome cross_entropy(const Bounded& logits) {
    const std::optional<Dim> axis = filled_axis_of(logits);
    if (!axis) return std::nullopt;
    const Dims rows = random_.shuffled(without(dims_in(logits), {*axis}));
    const Value targets = input({{index_dtype(), rows}, false, axis->extent, true}).value;
    const nn::CrossEntropyOptions options = {.ignore = ignored_target, .smoothing = random_.one_in(3) ? 0.125 : 0};
    return either(cross_entropy_of(b_, as_float(logits), targets, axis->name, options, random_.one_in(2)));
  }

  // All that nothing uses, and at times an input, an intermediate or one value twice.
  void add_outputs() {
    std::vector<Bounded> results;
    for (const Term& term : terms_) {
      if (!term.is_used) results.push_back(term.term);
    }
    while (random_.one_in(3)) results.push_back(random_.pick(terms_).term);
    std::vector<AxisList> orders;
    for (const Bounded& result : results) {
      const Dims dims = dims_in(result);
      orders.push_back(names_of(random_.one_in(3) ? random_.shuffled(dims) : dims));
      b_.output("y" + std::to_string(orders.size() - 1), result.value, orders.back());
    }
    std::size_t position = results.size();
    for (std::size_t i = 0; i < results.size(); ++i) {
      const std::optional<Value>& error = results[i].error;
      program_.bounds.push_back(error ? std::optional(position++) : std::nullopt);
      if (error) b_.output("bound" + std::to_string(i), *error, orders[i]);
    }
  }

  Builder b_;
  Random random_;
  AxisPool axes_;
  RandomProgram& program_;
  DType main_float_ = DType::f32;
  // Each has a name of its own, since a name has one extent throughout a program.
  int new_axes_ = 0;
  std::vector<InputSpec> inputs_;
  std::vector<Term> terms_;
};

}  // namespace

absl::StatusOr<RandomProgram> random_program(std::uint64_t seed) {
  RandomProgram program;
  auto graph = trace("model", [&](Builder b) { Generator(b, seed, program).generate(); });
  if (!graph.ok()) return graph.status();
  program.with_bounds = *graph;
  program.graph = *std::move(graph);
  program.graph.functions.front().outputs.resize(program.bounds.size());
  return program;
}

}  // namespace axle::conformance
