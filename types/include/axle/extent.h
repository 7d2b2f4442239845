// Sizes that may be unknown until a call.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace axle {

// A number that is never negative: a polynomial in the dynamic extents of a function, kept in a normal form so that
// equal formulas compare equal. Axes have extents; so do the strides, task counts and workspace offsets derived from
// them.
class Extent {
 public:
  struct Factor;
  struct Term {
    std::int64_t coefficient = 0;
    std::vector<std::shared_ptr<const Factor>> factors;
  };

  Extent(std::int64_t value = 0) : constant_(value) {}

  // The extent of the input axes called `origin`, from 0 to `bound`.
  static Extent dynamic(std::string_view origin, std::int64_t bound);

  bool is_static() const { return terms_.empty(); }
  // The least and the greatest value over all calls. Both are the value itself for a static extent; both saturate.
  std::int64_t least() const;
  std::int64_t bound() const;
  // The value when each dynamic extent has the one that `given` gives; it saturates.
  std::int64_t value(const std::function<std::int64_t(const Factor&)>& given) const;
  // The origin if this is exactly one dynamic extent, else empty.
  std::string_view origin() const;
  // The dynamic extents that this depends on, however deeply.
  std::vector<Extent> variables() const;
  // Extents whose product this is: a static one, and then those that cannot be taken apart.
  std::vector<Extent> factors() const;

  // The value is constant() plus the sum of the terms.
  std::int64_t constant() const { return constant_; }
  std::span<const Term> terms() const { return terms_; }

  // As in `256`, `up_to(token, 512)` or `4 * up_to(token, 512) + 64`.
  std::string to_string() const;

  friend bool operator==(const Extent& a, const Extent& b);
  friend Extent operator+(const Extent& a, const Extent& b);
  friend Extent operator*(const Extent& a, const Extent& b);
  // The divisor must be positive in every call.
  static Extent ceil_div(const Extent& a, const Extent& b);
  static Extent min(const Extent& a, const Extent& b);
  static Extent max(const Extent& a, const Extent& b);
  // a - b, or 0 where b is greater.
  static Extent excess(const Extent& a, const Extent& b);
  // What a factor stands for.
  explicit Extent(Factor factor);

  // Whether it is at least `other` in every call, as far as the coefficients show.
  bool covers(const Extent& other) const;
  // Whether every value is a multiple of n, as far as the coefficients show.
  bool is_multiple_of(std::int64_t n) const;

 private:
  void add(Term term);

  std::int64_t constant_ = 0;
  std::vector<Term> terms_;
};

// What a polynomial cannot take apart.
struct Extent::Factor {
  enum class Kind : std::uint8_t { dynamic, ceil_div, min, max, excess };

  Kind kind = Kind::dynamic;
  std::string origin;
  Extent left;
  Extent right;
  std::int64_t least = 0;
  std::int64_t bound = 0;
  std::string text;
};

}  // namespace axle
