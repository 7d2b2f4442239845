// The axes of a random program, their extents in each call, and the data that fills them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/conformance/array.h"
#include "tests/conformance/random.h"

namespace axle::conformance {

inline constexpr i64 ignored_target = -100;

struct InputSpec {
  TensorType type;
  // Whether it holds edge values too: NaN and infinities, or the ends of an integer type.
  bool is_wild = false;
  // If set, it holds indices along an axis of this extent.
  std::optional<Extent> indexes = std::nullopt;
  bool has_ignored_targets = false;
};

// The values of the dynamic extents, by origin.
using Extents = std::map<std::string, i64>;

Array random_array(Random& random, const InputSpec& spec, const Extents& extents = {});

// Throughout a program, a name has one extent. Each axis has a twin, with the same extent under another name.
class AxisPool {
 public:
  explicit AxisPool(Random& random);

  // Without the twins. A long axis comes first.
  const std::vector<Dim>& dims() const { return dims_; }
  static Dim twin_of(const Dim& dim);
  bool has_long_axis() const;
  // Whether some call leaves it empty.
  bool may_be_empty(const Dim& dim) const;
  // Whether a tensor with these axes is small enough.
  bool fits(const std::vector<Dim>& dims) const;
  // The bounds, odd sizes, the least ones, and a mixture.
  std::vector<Extents> calls(Random& random) const;

 private:
  std::vector<Dim> dims_;
  Extents least_;
};

}  // namespace axle::conformance
