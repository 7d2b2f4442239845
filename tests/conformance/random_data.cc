// Draws extents around the widths of vectors and warps, and data with ties and edge values.
#include "tests/conformance/random_data.h"

#include <algorithm>
#include <cmath>

namespace axle::conformance {
namespace {

constexpr i64 shortest_long_axis = 1500;
constexpr i64 longest_axis = 300'000;
constexpr i64 usual_element_limit = 20'000;

Real random_float(Random& random, bool is_wild) {
  if (is_wild && random.one_in(24)) return random.pick<Real>({nan, infinity, -infinity, -infinity, -0.0L, 300});
  return random.one_in(3) ? static_cast<double>(random.below(13) - 6) / 2 : random.between(-3, 3);
}

Real random_integer(Random& random, DType dtype, bool is_wild) {
  if (dtype == DType::boolean) return random.pick<Real>({0, 0, 0, 1, 2, 255});
  if (!is_wild || random.one_in(2)) return random.below(15) - (dtype == DType::u8 ? 0 : 7);
  const Real half_range = std::ldexp(1.0L, 8 * size_of(dtype) - 1);
  return random.pick<Real>({-half_range, half_range - 1, -1, static_cast<Real>(static_cast<i64>(random.bits()))});
}

}  // namespace

Array random_array(Random& random, const InputSpec& spec, const Extents& extents) {
  const auto value_of = [&](const Extent& extent) {
    return extent.is_static() ? extent.constant() : extents.at(std::string(extent.origin()));
  };
  std::vector<Dim> dims = spec.type.dims;
  for (Dim& dim : dims) dim.extent = value_of(dim.extent);
  const i64 index_count = spec.indexes ? value_of(*spec.indexes) : 0;
  return Array::tabulate(spec.type.dtype, dims, [&](i64) -> Real {
    if (spec.has_ignored_targets && random.one_in(4)) return ignored_target;
    if (spec.indexes) return random.one_in(8) ? index_count - 1 : random.below(index_count);
    return is_float(spec.type.dtype) ? random_float(random, spec.is_wild)
                                     : random_integer(random, spec.type.dtype, spec.is_wild);
  });
}

AxisPool::AxisPool(Random& random) {
  const bool is_long = random.one_in(7);
  const bool are_equal = !is_long && random.one_in(5);
  const bool some_are_dynamic = random.one_in(2);
  const i64 common_size = random.pick<i64>({2, 3, 8, 16, 17});
  for (const char* name : {"a", "b", "c", "d"}) {
    i64 size = are_equal ? common_size
                         : random.pick<i64>({1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 31, 32, 33, 64, 77, 129, 256, 1000});
    if (is_long && dims_.empty()) {
      size = std::lround(std::exp(random.between(std::log(shortest_long_axis), std::log(longest_axis))));
    } else if (is_long && dims_.size() == 1) {
      size = 2 + random.below(2);
    }
    const bool is_dynamic = some_are_dynamic && random.one_in(2);
    dims_.push_back({name, is_dynamic ? Extent::dynamic(name, size) : Extent(size)});
    if (is_dynamic) least_[name] = random.below(2);
  }
}

Dim AxisPool::twin_of(const Dim& dim) {
  return {dim.name.starts_with("twin_") ? dim.name.substr(5) : "twin_" + dim.name, dim.extent};
}

bool AxisPool::has_long_axis() const { return dims_.front().size() >= shortest_long_axis; }

bool AxisPool::may_be_empty(const Dim& dim) const {
  return !dim.extent.is_static() && least_.at(std::string(dim.extent.origin())) == 0;
}

bool AxisPool::fits(const std::vector<Dim>& dims) const {
  const i64 limit =
      has_long_axis() ? std::clamp<i64>(3 * dims_.front().size(), 60'000, longest_axis) : usual_element_limit;
  return TensorType{DType::f32, dims}.element_count().bound() <= limit;
}

std::vector<Extents> AxisPool::calls(Random& random) const {
  std::vector<Extents> calls(least_.empty() ? 1 : 4);
  for (const Dim& dim : dims_) {
    if (dim.extent.is_static()) continue;
    const i64 odd = 2 * random.below((dim.size() + 1) / 2) + 1;
    calls[0][dim.name] = odd;
    calls[1][dim.name] = least_.at(dim.name);
    calls[2][dim.name] = dim.size();
    calls[3][dim.name] = random.pick<i64>({least_.at(dim.name), 1, std::min<i64>(dim.size(), 70)});
  }
  return calls;
}

}  // namespace axle::conformance
