// Adds extents and limits to the rules, and words their errors.
#include <axle/infer.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <iterator>
#include <tuple>
#include <utility>
#include <vector>

#include <axle/limits.h>
#include <axle/rules.h>

namespace axle {
namespace {

using Operands = std::span<const TensorType>;

TypeError error(ErrorKind kind, std::string problem, Operands operands, std::string_view fix) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    problem += i > 0 ? " and " : "; given ";
    problem += operands[i].to_string();
  }
  return {kind, problem.append("; ").append(fix)};
}

TypeError error(const rules::Violation& violation, Operands operands) {
  std::string problem;
  for (const std::string_view piece : violation.problem) problem += piece;
  return error(violation.kind, std::move(problem), operands, violation.fix);
}

rules::Names names_of(std::span<const Dim> dims) {
  rules::Names names;
  for (const Dim& dim : dims) names.push_back(dim.name);
  return names;
}

// Those of x but the ones `removed`, and then those `added`.
std::vector<Dim> dims_of(const TensorType& x, const rules::Names& removed, std::span<const Dim> added) {
  std::vector<Dim> dims = x.dims;
  std::erase_if(dims, [&](const Dim& dim) { return removed.contains(dim.name); });
  dims.insert(dims.end(), added.begin(), added.end());
  return dims;
}

std::optional<TypeError> check_dim(const Dim& dim) {
  if (auto failure = check_identifier("axis", dim.name)) return failure;
  if (dim.size() < 0) {
    return error(ErrorKind::InvalidExtent, to_string(dim) + " is negative", {}, "give an extent of 0 or more");
  }
  if (dim.size() > limits::extent) {
    return error(ErrorKind::LimitExceeded,
                 to_string(dim) + " is past the extent limit of " + std::to_string(limits::extent), {},
                 "use several axes");
  }
  return std::nullopt;
}

Inferred within_limits(TensorType type) {
  // A double holds every product up to the limit exactly, and 16 extents cannot overflow it.
  auto bytes = static_cast<double>(size_of(type.dtype));
  for (const Dim& dim : type.dims) {
    if (auto failure = check_dim(dim)) return *std::move(failure);
    bytes *= static_cast<double>(dim.size());
  }
  if (bytes > static_cast<double>(limits::tensor_bytes)) {
    return error(ErrorKind::LimitExceeded,
                 type.to_string() + " is past the limit of " + std::to_string(limits::tensor_bytes) + " tensor bytes",
                 {}, "use smaller extents or bounds");
  }
  return type;
}

// Each axis of the result takes its extent from the `dims` of its name, which must all agree.
Inferred with_extents(const rules::Verdict& verdict, Operands operands, std::span<const Dim> dims) {
  if (verdict.violation) return error(*verdict.violation, operands);
  const auto first = [&](std::string_view name) -> const Dim& { return *std::ranges::find(dims, name, &Dim::name); };
  for (const Dim& dim : dims) {
    const Extent& expected = first(dim.name).extent;
    if (dim.extent == expected) continue;
    return error(ErrorKind::ShapeMismatch,
                 "axis '" + dim.name + "' has the extents " + expected.to_string() + " and " + dim.extent.to_string(),
                 operands,
                 expected.is_static() && dim.extent.is_static()
                     ? "make them equal or rename one; an extent of 1 never stretches, so leave that axis out"
                     : "dynamic extents are equal only by origin, so take one from the other with x.dim(axis)");
  }
  TensorType type = {verdict.result.dtype, {}};
  for (const std::string_view name : verdict.result.axes) type.dims.push_back(first(name));
  return within_limits(std::move(type));
}

}  // namespace

rules::Signature signature_of(const TensorType& type) { return {type.dtype, names_of(type.dims)}; }

Inferred infer_by_name(const rules::Verdict& verdict, Operands operands) {
  std::vector<Dim> dims;
  for (const TensorType& x : operands) dims.insert(dims.end(), x.dims.begin(), x.dims.end());
  return with_extents(verdict, operands, dims);
}

Inferred infer_leaf(const TensorType& type) {
  return infer_by_name(rules::leaf(type.dtype, names_of(type.dims)), {&type, 1});
}

Inferred infer_map(ScalarOp op, Operands operands) {
  std::vector<rules::Signature> signatures;
  for (const TensorType& x : operands) signatures.push_back(signature_of(x));
  return infer_by_name(rules::map(op, signatures), operands);
}

Inferred infer_cast(const TensorType& x, DType to) { return infer_by_name(rules::cast(signature_of(x), to), {&x, 1}); }

Inferred infer_reduce(Reduction reduction, const TensorType& x, std::span<const std::string_view> axes) {
  const rules::Verdict verdict = rules::reduce(reduction, signature_of(x), axes);
  if (!verdict.violation && gives_position(reduction) && x.find(axes[0])->extent == 0) {
    return error(ErrorKind::InvalidExtent, "axis '" + std::string(axes[0]) + "' is empty, so it has no position",
                 {&x, 1}, "give it an extent of 1 or more");
  }
  return infer_by_name(verdict, {&x, 1});
}

Inferred infer_dot(const TensorType& a, const TensorType& b, std::span<const std::string_view> axes, DType to) {
  const std::array operands = {a, b};
  Inferred type = infer_by_name(rules::dot_as(signature_of(a), signature_of(b), axes, to), operands);
  if (std::holds_alternative<TypeError>(type) || a.dtype != DType::i8) return type;
  Extent length = 1;
  for (const std::string_view axis : axes) length = length * a.find(axis)->extent;
  if (length.bound() <= limits::int8_dot_length) return type;
  return error(ErrorKind::LimitExceeded,
               "a sum of " + std::to_string(length.bound()) + " products is past the int8 dot length limit of " +
                   std::to_string(limits::int8_dot_length),
               operands, "sum shorter parts, or cast the operands to a wider type");
}

Inferred infer_gather(const TensorType& table, const TensorType& ids, std::string_view axis) {
  return with_extents(rules::gather(signature_of(table), signature_of(ids), axis), std::array{table, ids},
                      dims_of(table, {axis}, ids.dims));
}

Inferred infer_at(const TensorType& x, std::string_view axis, const TensorType& index) {
  return with_extents(rules::at(signature_of(x), axis, signature_of(index)), std::array{x, index},
                      dims_of(x, {axis}, index.dims));
}

Inferred infer_slice(const TensorType& x, const Dim& part, const TensorType& start) {
  std::vector<Dim> dims = dims_of(x, {part.name}, start.dims);
  dims.push_back(part);
  Inferred type =
      with_extents(rules::slice(signature_of(x), part.name, signature_of(start)), std::array{x, start}, dims);
  if (std::holds_alternative<TypeError>(type) || part.extent.least() <= x.find(part.name)->size()) return type;
  return error(ErrorKind::IndexOutOfRange, "the slice " + to_string(part) + " is longer than its axis", {&x, 1},
               "take a shorter one");
}

Inferred infer_split(const TensorType& x, std::string_view axis, std::span<const Dim> parts) {
  Inferred type =
      with_extents(rules::split(signature_of(x), axis, names_of(parts)), {&x, 1}, dims_of(x, {axis}, parts));
  if (std::holds_alternative<TypeError>(type)) return type;
  const Extent product = TensorType{x.dtype, {parts.begin(), parts.end()}}.element_count();
  if (product == x.find(axis)->extent) return type;
  return error(ErrorKind::ShapeMismatch,
               "the parts of axis '" + std::string(axis) + "' multiply to " + product.to_string(), {&x, 1},
               x.find(axis)->extent.is_static()
                   ? "make them multiply to its extent"
                   : "a dynamic axis splits only into the extents that were merged into it");
}

Inferred infer_merge(const TensorType& x, std::string_view axis, std::span<const std::string_view> parts) {
  const rules::Names names = parts;
  Dim whole = {std::string(axis), 1};
  for (const Dim& dim : x.dims) {
    if (names.contains(dim.name)) whole.extent = whole.extent * dim.extent;
  }
  return with_extents(rules::merge(signature_of(x), axis, names), {&x, 1}, dims_of(x, names, {&whole, 1}));
}

Inferred infer_scatter(bool adds, const TensorType& base, const TensorType& ids, const TensorType& updates,
                       std::string_view axis) {
  const auto rule = adds ? rules::scatter_add : rules::scatter;
  rules::Verdict verdict = rule(signature_of(base), signature_of(ids), signature_of(updates), axis);
  // An axis of the ids that has the indexed name need not have its extent, so compare the axes of the updates.
  verdict.result = signature_of(updates);
  std::vector<Dim> dims = base.dims;
  std::erase_if(dims, [&](const Dim& dim) { return dim.name == axis; });
  for (const TensorType* x : {&ids, &updates}) dims.insert(dims.end(), x->dims.begin(), x->dims.end());
  const Inferred picked = with_extents(verdict, std::array{base, ids, updates}, dims);
  return std::holds_alternative<TypeError>(picked) ? picked : base;
}

Inferred infer_cumsum(const TensorType& x, std::string_view axis) {
  return infer_by_name(rules::cumsum(signature_of(x), axis), {&x, 1});
}

Inferred infer_top_k(const TensorType& x, std::string_view axis, const Dim& best) {
  const rules::Verdict verdict = rules::top_k(signature_of(x), axis, best.name);
  if (!verdict.violation && best.extent.least() > x.find(axis)->size()) {
    return error(ErrorKind::InvalidExtent, to_string(best) + " is more than axis '" + std::string(axis) + "' holds",
                 {&x, 1}, "take at most " + std::to_string(x.find(axis)->size()));
  }
  std::vector<Dim> dims = x.dims;
  std::ranges::replace_if(dims, [&](const Dim& dim) { return dim.name == axis; }, best);
  return with_extents(verdict, {&x, 1}, dims);
}

Inferred infer_rename(const TensorType& x, std::string_view from, std::string_view to) {
  std::vector<Dim> dims = x.dims;
  for (Dim& dim : dims) {
    if (dim.name == from) dim.name = to;
  }
  return with_extents(rules::rename(signature_of(x), from, to), {&x, 1}, dims);
}

Inferred infer_order(const TensorType& x, std::span<const std::string_view> axes) {
  return infer_by_name(rules::order(signature_of(x), axes), {&x, 1});
}

Inferred infer_broadcast(const TensorType& x, std::span<const Dim> dims) {
  return with_extents(rules::broadcast(signature_of(x), names_of(dims)), {&x, 1}, dims_of(x, {}, dims));
}

Inferred infer_write(const TensorType& x, const TensorType& part, std::string_view axis, const TensorType& start) {
  const std::array operands = {x, part, start};
  std::vector<Dim> dims = x.dims;
  std::ranges::copy_if(part.dims, std::back_inserter(dims), [&](const Dim& dim) { return dim.name != axis; });
  dims.insert(dims.end(), start.dims.begin(), start.dims.end());
  return with_extents(rules::write(signature_of(x), signature_of(part), axis, signature_of(start)), operands, dims);
}

Inferred infer_concat(std::string_view axis, Operands parts) {
  std::vector<rules::Signature> signatures;
  std::vector<Dim> dims = {{std::string(axis), 0}};
  for (const TensorType& part : parts) {
    signatures.push_back(signature_of(part));
    for (const Dim& dim : part.dims) {
      if (dim.name == axis) {
        dims[0].extent = dims[0].extent + dim.extent;
      } else {
        dims.push_back(dim);
      }
    }
  }
  return with_extents(rules::concat(axis, signatures), parts, dims);
}

Extent window_count(const Extent& length, std::int64_t taps, const Slide& slide) {
  return Extent::ceil_div(Extent::excess(length + slide.before + slide.after + 1, slide.span(taps)), slide.stride);
}

Inferred infer_window(const TensorType& x, std::string_view axis, const Dim& tap, const Slide& slide) {
  const rules::Verdict verdict = rules::window(signature_of(x), axis, tap.name);
  if (verdict.violation) return error(*verdict.violation, {&x, 1});
  if (!tap.extent.is_static() || tap.size() < 1) {
    return error(ErrorKind::InvalidExtent, "the taps are " + to_string(tap), {}, "give a static extent of 1 or more");
  }
  if (auto failure = check_dim(tap)) return *std::move(failure);
  for (const auto& [name, value, least] : {std::tuple{"stride", slide.stride, 1},
                                           {"dilation", slide.dilation, 1},
                                           {"padding", slide.before, 0},
                                           {"padding_after", slide.after, 0}}) {
    if (value >= least && value <= limits::extent) continue;
    return error(ErrorKind::InvalidArgument, std::string(name) + " is " + std::to_string(value), {},
                 "give a number from " + std::to_string(least) + " to " + std::to_string(limits::extent));
  }
  TensorType type = x;
  Extent& extent = std::ranges::find(type.dims, axis, &Dim::name)->extent;
  extent = extent + slide.before + slide.after;
  if (Inferred padded = within_limits(type); std::holds_alternative<TypeError>(padded)) return padded;
  extent = window_count(x.find(axis)->extent, tap.size(), slide);
  type.dims.push_back(tap);
  return within_limits(std::move(type));
}

Inferred infer_scan_step(const TensorType& xs, const Dim& along) {
  return with_extents(rules::scan_step(signature_of(xs), along.name), {&xs, 1}, dims_of(xs, {}, {&along, 1}));
}

Inferred infer_scan_carry(const TensorType& carry, const TensorType& next) {
  return infer_by_name(rules::alike(signature_of(carry), signature_of(next)), std::array{carry, next});
}

Inferred infer_scan_stack(const TensorType& y, const Dim& along) {
  return with_extents(rules::scan_stack(signature_of(y), along.name), {&y, 1}, dims_of(y, {}, {&along, 1}));
}

Inferred infer_grad(const TensorType& loss, const TensorType& x) {
  return infer_by_name(rules::grad(signature_of(loss), signature_of(x)), std::array{loss, x});
}

Inferred infer_update(const TensorType& x, const TensorType& value) {
  const std::array operands = {x, value};
  std::vector<Dim> dims = value.dims;
  for (const Dim& dim : x.dims) {
    const Dim* given = value.find(dim.name);
    if (dim.extent.is_static()) {
      dims.push_back(dim);
    } else if (given != nullptr && given->extent.least() > dim.size()) {
      return error(ErrorKind::IndexOutOfRange, to_string(*given) + " is past the bound " + std::to_string(dim.size()),
                   operands, "give the state a greater bound");
    }
  }
  return with_extents(rules::alike(signature_of(x), signature_of(value)), operands, dims);
}

std::optional<TypeError> check_name_length(std::string_view role, std::string_view name) {
  if (std::ssize(name) <= limits::name_bytes) return std::nullopt;
  return error(ErrorKind::LimitExceeded,
               "the " + std::string(role) + " name has " + std::to_string(name.size()) + " bytes, past the limit of " +
                   std::to_string(limits::name_bytes),
               {}, "shorten it");
}

std::optional<TypeError> check_identifier(std::string_view role, std::string_view name) {
  if (is_identifier(name)) return std::nullopt;
  if (auto failure = check_name_length(role, name)) return failure;
  return error(ErrorKind::InvalidName,
               "the " + std::string(role) + " name '" + std::string(name) + "' is no C identifier", {},
               "use ASCII letters, digits and underscores, and do not start with a digit");
}

bool is_identifier(std::string_view name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; };
  return !name.empty() && std::ssize(name) <= limits::name_bytes && !is_digit(name[0]) &&
         std::ranges::all_of(name, [&](char c) { return is_letter(c) || is_digit(c); });
}

}  // namespace axle
