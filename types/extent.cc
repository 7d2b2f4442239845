#include <axle/extent.h>

#include <algorithm>
#include <compare>
#include <iterator>
#include <limits>
#include <utility>

namespace axle {
namespace {

using Factor = Extent::Factor;
constexpr std::int64_t largest = std::numeric_limits<std::int64_t>::max();

std::int64_t saturating_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? largest : sum;
}

std::int64_t saturating_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? largest : product;
}

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

std::strong_ordering compare_factors(const Extent::Term& a, const Extent::Term& b) {
  return std::lexicographical_compare_three_way(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                                                [](const auto& x, const auto& y) { return x->text <=> y->text; });
}

Factor combine(Factor::Kind kind, const std::string& name, const Extent& a, const Extent& b, std::int64_t least,
               std::int64_t bound) {
  return {kind, "", a, b, least, bound, name + "(" + a.to_string() + ", " + b.to_string() + ")"};
}

// The factor that is all of an extent, if it has this kind and a static right side.
const Factor* sole_factor(const Extent& extent, Factor::Kind kind) {
  if (extent.constant() != 0 || extent.terms().size() != 1) return nullptr;
  const auto& [coefficient, factors] = extent.terms()[0];
  const bool is_sole = coefficient == 1 && factors.size() == 1;
  return is_sole && factors[0]->kind == kind && factors[0]->right.is_static() ? factors[0].get() : nullptr;
}

std::int64_t evaluate(const Extent& extent, const auto& value_of_factor) {
  std::int64_t sum = extent.constant();
  for (const Extent::Term& term : extent.terms()) {
    std::int64_t product = term.coefficient;
    for (const auto& factor : term.factors)
      product = saturating_multiply(product, std::invoke(value_of_factor, *factor));
    sum = saturating_add(sum, product);
  }
  return sum;
}

}  // namespace

Extent::Extent(Factor factor) { terms_.push_back({1, {std::make_shared<const Factor>(std::move(factor))}}); }

Extent Extent::dynamic(std::string_view origin, std::int64_t bound) {
  const std::string name(origin);
  return Extent(
      Factor{Factor::Kind::dynamic, name, 0, 0, 0, bound, "up_to(" + name + ", " + std::to_string(bound) + ")"});
}

std::int64_t Extent::least() const { return evaluate(*this, &Factor::least); }
std::int64_t Extent::bound() const { return evaluate(*this, &Factor::bound); }

std::int64_t Extent::value(const std::function<std::int64_t(const Factor&)>& given) const {
  return evaluate(*this, [&](const Factor& factor) {
    if (factor.kind == Factor::Kind::dynamic) return given(factor);
    const std::int64_t left = factor.left.value(given);
    const std::int64_t right = factor.right.value(given);
    if (factor.kind == Factor::Kind::ceil_div) return divide_up(left, right);
    if (factor.kind == Factor::Kind::excess) return std::max<std::int64_t>(left - right, 0);
    return factor.kind == Factor::Kind::min ? std::min(left, right) : std::max(left, right);
  });
}

std::string_view Extent::origin() const {
  if (constant_ != 0 || terms_.size() != 1 || terms_[0].coefficient != 1 || terms_[0].factors.size() != 1) return {};
  return terms_[0].factors[0]->origin;
}

std::vector<Extent> Extent::factors() const {
  if (is_static()) return {*this};
  if (constant_ != 0 || terms_.size() != 1) return {1, *this};
  std::vector<Extent> factors = {terms_[0].coefficient};
  for (const auto& factor : terms_[0].factors) factors.emplace_back(*factor);
  return factors;
}

std::vector<Extent> Extent::variables() const {
  std::vector<Extent> all;
  for (const Term& term : terms_) {
    for (const auto& factor : term.factors) {
      if (factor->kind == Factor::Kind::dynamic) all.emplace_back(*factor);
      for (const Extent* side : {&factor->left, &factor->right})
        std::ranges::copy(side->variables(), std::back_inserter(all));
    }
  }
  return all;
}

std::string Extent::to_string() const {
  std::string text;
  for (const Term& term : terms_) {
    if (!text.empty()) text += " + ";
    if (term.coefficient != 1) text += std::to_string(term.coefficient) + " * ";
    for (const auto& factor : term.factors) text += (&factor == term.factors.data() ? "" : " * ") + factor->text;
  }
  if (text.empty()) return std::to_string(constant_);
  return constant_ == 0 ? text : text + " + " + std::to_string(constant_);
}

bool Extent::is_multiple_of(std::int64_t n) const {
  return constant_ % n == 0 && std::ranges::all_of(terms_, [n](const Term& term) { return term.coefficient % n == 0; });
}

bool Extent::covers(const Extent& other) const {
  const auto is_covered = [&](const Term& theirs) {
    return std::ranges::any_of(terms_, [&](const Term& ours) {
      return ours.coefficient >= theirs.coefficient && std::is_eq(compare_factors(ours, theirs));
    });
  };
  return least() >= other.bound() || (constant_ >= other.constant_ && std::ranges::all_of(other.terms_, is_covered));
}

void Extent::add(Term term) {
  if (term.coefficient == 0) return;
  std::ranges::sort(term.factors, {}, [](const auto& factor) -> const std::string& { return factor->text; });
  const auto place =
      std::ranges::find_if(terms_, [&](const Term& other) { return std::is_gteq(compare_factors(other, term)); });
  if (place != terms_.end() && std::is_eq(compare_factors(*place, term))) {
    place->coefficient = saturating_add(place->coefficient, term.coefficient);
  } else {
    terms_.insert(place, std::move(term));
  }
}

bool operator==(const Extent& a, const Extent& b) {
  return a.constant_ == b.constant_ && std::ranges::equal(a.terms_, b.terms_, [](const auto& x, const auto& y) {
           return x.coefficient == y.coefficient && std::is_eq(compare_factors(x, y));
         });
}

Extent operator+(const Extent& a, const Extent& b) {
  Extent sum = a;
  sum.constant_ = saturating_add(a.constant_, b.constant_);
  for (const Extent::Term& term : b.terms_) sum.add(term);
  return sum;
}

Extent operator*(const Extent& a, const Extent& b) {
  Extent product = saturating_multiply(a.constant_, b.constant_);
  for (const Extent::Term& y : b.terms_) product.add({saturating_multiply(a.constant_, y.coefficient), y.factors});
  for (const Extent::Term& x : a.terms_) {
    product.add({saturating_multiply(x.coefficient, b.constant_), x.factors});
    for (const Extent::Term& y : b.terms_) {
      Extent::Term term = {saturating_multiply(x.coefficient, y.coefficient), x.factors};
      term.factors.insert(term.factors.end(), y.factors.begin(), y.factors.end());
      product.add(std::move(term));
    }
  }
  return product;
}

Extent Extent::ceil_div(const Extent& a, const Extent& b) {
  const std::int64_t least = divide_up(a.least(), b.bound());
  const std::int64_t bound = divide_up(a.bound(), b.least());
  if (least == bound) return least;
  if (b.is_static() && a.is_multiple_of(b.constant_)) {
    Extent quotient = a;
    quotient.constant_ /= b.constant_;
    for (Term& term : quotient.terms_) term.coefficient /= b.constant_;
    return quotient;
  }
  if (const Factor* inner = sole_factor(a, Factor::Kind::ceil_div); inner != nullptr && b.is_static())
    return ceil_div(inner->left, inner->right * b);
  return Extent(combine(Factor::Kind::ceil_div, "ceil_div", a, b, least, bound));
}

Extent Extent::min(const Extent& a, const Extent& b) {
  if (a == b || a.bound() <= b.least()) return a;
  if (b.bound() <= a.least()) return b;
  return Extent(
      combine(Factor::Kind::min, "min", a, b, std::min(a.least(), b.least()), std::min(a.bound(), b.bound())));
}

Extent Extent::max(const Extent& a, const Extent& b) {
  if (a.covers(b)) return a;
  if (b.covers(a)) return b;
  return Extent(
      combine(Factor::Kind::max, "max", a, b, std::max(a.least(), b.least()), std::max(a.bound(), b.bound())));
}

Extent Extent::excess(const Extent& a, const Extent& b) {
  if (a == b || a.bound() <= b.least()) return 0;
  if (b == 0) return a;
  if (const std::int64_t common = std::min(a.constant_, b.constant_); common > 0) {
    Extent left = a;
    Extent right = b;
    left.constant_ -= common;
    right.constant_ -= common;
    return excess(left, right);
  }
  if (const Factor* inner = sole_factor(a, Factor::Kind::excess)) return excess(inner->left, inner->right + b);
  return Extent(combine(Factor::Kind::excess, "excess", a, b, std::max<std::int64_t>(a.least() - b.bound(), 0),
                        a.bound() - b.least()));
}

}  // namespace axle
