#include "lower/fusion/loop_space.h"

#include <bit>

namespace axle::lower {
namespace {

// Splitting leaves the other half of a LoopSet to reductions.
constexpr std::size_t max_split_loops = 32;

// a / b, if that is whole in every call as far as their factors show.
std::optional<Extent> exact_quotient(const Extent& a, const Extent& b) {
  if (a == 0) return a;
  std::vector<Extent> factors = a.factors();
  const std::vector<Extent> divisors = b.factors();
  if (b == 0 || !factors[0].is_multiple_of(divisors[0].constant())) return std::nullopt;
  for (const Extent& divisor : llvm::drop_begin(divisors)) {
    const auto found = llvm::find(factors, divisor);
    if (found == factors.end()) return std::nullopt;
    factors.erase(found);
  }
  return llvm::product_of(llvm::drop_begin(factors), Extent(factors[0].constant() / divisors[0].constant()));
}

}  // namespace

void add_multiple(Index& sum, const Index& part, const Extent& factor) {
  for (const Index::Term& term : part.terms) sum.terms.push_back({term.variable, term.stride * factor});
  sum.offset = sum.offset + part.offset * factor;
}

bool is_multiple_of(const Index& index, std::int64_t n) {
  return index.offset.is_multiple_of(n) &&
         llvm::all_of(index.terms, [&](const Index::Term& term) { return term.stride.is_multiple_of(n); });
}

LoopSpace::LoopSpace(const std::vector<Dim>& dims) {
  for (const Dim& dim : dims) root |= loops_of(Position{loop_index(dim, root)});
  innermost = std::bit_floor(root);
}

LoopSet LoopSpace::loops_of(const Index& index) const {
  LoopSet set = 0;
  for (const Index::Term& term : index.terms) set |= variables[term.variable].loops;
  return set;
}

LoopSet LoopSpace::loops_of(const Position& position) const {
  LoopSet set = 0;
  for (const int index : position) set |= loops_of(indices[index]);
  return set;
}

std::optional<Position> LoopSpace::covering(const std::vector<Dim>& dims) const {
  Position position;
  for (const Dim& dim : dims) {
    const std::optional<int> index = find_loop(dim, loops_of(position));
    if (!index) return std::nullopt;
    position.push_back(*index);
  }
  return position;
}

bool LoopSpace::is_plain(const Position& position) const {
  LoopSet seen = 0;
  for (const int index : position) {
    if (!indices[index].is_whole || (seen & loops_of(indices[index])) != 0) return false;
    seen |= loops_of(indices[index]);
  }
  return true;
}

double LoopSpace::points(LoopSet set) const {
  double count = 1;
  for (; set != 0; set &= set - 1) count *= static_cast<double>(loops[std::countr_zero(set)].size());
  return count;
}

std::optional<int> LoopSpace::run_within(Index index, std::int64_t width) const {
  if (index.terms.empty()) return std::nullopt;
  const Index::Term last = index.terms.back();
  const auto* loop = std::get_if<Variable::Loop>(&variables[last.variable].kind);
  if (loop == nullptr || last.stride != 1) return std::nullopt;
  index.terms.pop_back();
  const auto length =
      static_cast<std::int64_t>(llvm::PowerOf2Ceil(std::max<std::int64_t>(loops[loop->number].size(), 1)));
  return is_multiple_of(index, std::min(length, width)) ? std::optional(last.variable) : std::nullopt;
}

Index LoopSpace::row_major(const Position& position, const std::vector<Dim>& dims) const {
  Index sum;
  for (const auto [index, dim] : llvm::zip(position, dims)) {
    add_multiple(sum, std::exchange(sum, {}), dim.extent);
    add_multiple(sum, indices[index], 1);
  }
  while (rejoin_digits(sum)) continue;
  sum.is_whole = is_plain(position);
  return sum;
}

// Replaces one i / n * n + i % n by i, if there is any.
bool LoopSpace::rejoin_digits(Index& index) const {
  for (const Index::Term& low : index.terms) {
    const auto* digit = std::get_if<Variable::Digit>(&variables[low.variable].kind);
    if (digit == nullptr || digit->op != ScalarOp::remainder) continue;
    const Variable::Kind quotient = Variable::Digit{ScalarOp::divide, digit->index, digit->divisor};
    const auto high = llvm::find_if(index.terms, [&](const Index::Term& term) {
      return variables[term.variable].kind == quotient && term.stride == low.stride * digit->divisor;
    });
    if (high == index.terms.end()) continue;
    Index joined = {.offset = index.offset};
    for (const Index::Term& term : index.terms) {
      if (&term == &low) {
        add_multiple(joined, indices[digit->index], low.stride);
      } else if (&term != &*high) {
        joined.terms.push_back(term);
      }
    }
    index = std::move(joined);
    return true;
  }
  return false;
}

std::optional<int> LoopSpace::find_loop(const Dim& dim, LoopSet taken) const {
  if (dim.extent == 1) return zero_index;
  for (const auto [number, index] : llvm::enumerate(indices)) {
    if (llvm::is_contained(index.axes, dim) && (loops_of(index) & taken) == 0) return static_cast<int>(number);
  }
  return std::nullopt;
}

int LoopSpace::loop_index(const Dim& dim, LoopSet taken) {
  if (const std::optional<int> found = find_loop(dim, taken)) return *found;
  return add_index({.terms = {{add_loop(dim), 1}}, .is_whole = true}, dim);
}

int LoopSpace::add_loop(const Dim& dim) {
  const auto number = static_cast<int>(loops.size());
  loops.push_back(dim);
  return add_variable(Variable::Loop{number}, LoopSet{1} << number);
}

int LoopSpace::add_variable(const Variable::Kind& kind, LoopSet depends_on) {
  const auto number = static_cast<int>(std::ranges::find(variables, kind, &Variable::kind) - variables.begin());
  if (number == std::ssize(variables)) variables.push_back({kind, depends_on});
  return number;
}

int LoopSpace::add_index(Index index, const std::optional<Dim>& axis) {
  const auto found = llvm::find_if(indices, [&](const Index& other) {
    return other.terms == index.terms && other.offset == index.offset && other.is_whole == index.is_whole;
  });
  const auto number = static_cast<int>(found - indices.begin());
  Index& entry = found == indices.end() ? indices.emplace_back(std::move(index)) : *found;
  if (axis && entry.is_whole && !llvm::is_contained(entry.axes, *axis)) entry.axes.push_back(*axis);
  return number;
}

// The loop becomes the inner one, and every index keeps its meaning.
void LoopSpace::split_loop(int variable, const Extent& outer, const Dim& inner) {
  const LoopSet old = variables[variable].loops;
  const int added = add_loop({std::exchange(loops[std::countr_zero(old)], inner).name, outer});
  const auto extend = [old, bit = variables[added].loops](LoopSet& set) { set |= (set & old) != 0 ? bit : 0; };
  for (Variable& other : variables) {
    if (!std::holds_alternative<Variable::Loop>(other.kind)) extend(other.loops);
  }
  extend(root);
  if (rows) extend(*rows);
  for (Index& index : indices) {
    for (const Index::Term& term : std::exchange(index.terms, {})) {
      if (term.variable == variable) index.terms.push_back({added, term.stride * inner.extent});
      index.terms.push_back(term);
    }
  }
}

std::optional<std::pair<Index, Index>> LoopSpace::divide_terms(int dividend, const Dim& divisor) {
  // A copy, since splitting a loop rewrites the indices.
  const Index index = indices[dividend];
  const Extent& n = divisor.extent;
  if (n == 0) return std::nullopt;
  Index high = {.is_whole = index.is_whole};
  Index low = {.offset = index.offset, .is_whole = index.is_whole};
  if (n.is_static() && index.offset.is_static()) {
    high.offset = index.offset.constant() / n.constant();
    low.offset = index.offset.constant() % n.constant();
  }
  // The remainder stays below n if reach <= room.
  Extent reach = low.offset + 1;
  Extent room = n;
  bool may_be_empty = false;
  for (const Index::Term& term : index.terms) {
    if (const std::optional<Extent> stride = exact_quotient(term.stride, n)) {
      high.terms.push_back({term.variable, *stride});
      continue;
    }
    if (!std::holds_alternative<Variable::Loop>(variables[term.variable].kind)) return std::nullopt;
    const int loop = std::countr_zero(variables[term.variable].loops);
    const std::optional<Extent> inner = exact_quotient(n, term.stride);
    const std::optional<Extent> outer = inner ? exact_quotient(loops[loop].extent, *inner) : std::nullopt;
    if (inner && outer && *outer != 1 && !keeps_loops && loops.size() < max_split_loops) {
      split_loop(term.variable, *outer, {divisor.name, *inner});
      high.terms.push_back({static_cast<int>(variables.size()) - 1, 1});
    }
    low.terms.push_back(term);
    reach = reach + term.stride * loops[loop].extent;
    room = room + term.stride;
    may_be_empty = may_be_empty || loops[loop].extent.least() == 0;
  }
  // What the quotient reads may be read outside an empty loop of the remainder's, where no check has vouched for it.
  if ((index.is_whole && reach == room) || (!may_be_empty && reach.bound() <= room.least())) return {{high, low}};
  return std::nullopt;
}

Position LoopSpace::take_apart(int index, const std::vector<Dim>& parts) {
  Position position(parts.size());
  for (std::size_t i = parts.size() - 1; i > 0; --i) {
    std::optional<std::pair<Index, Index>> digits = divide_terms(index, parts[i]);
    if (!digits) {
      const auto digit = [&](ScalarOp op) {
        return Index{{{add_variable(Variable::Digit{op, index, parts[i].extent}, loops_of(indices[index])), 1}}};
      };
      digits = {digit(ScalarOp::divide), digit(ScalarOp::remainder)};
    }
    position[i] = add_index(digits->second, parts[i]);
    index = add_index(digits->first);
  }
  position[0] = add_index(indices[index], parts[0]);
  return position;
}

}  // namespace axle::lower
