// Tensors in host memory, as tests write and read them.
#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <vector>

#include <axle/tensor_type.h>
#include <gtest/gtest.h>

namespace axle::conformance {

// Holds every element of every type exactly.
using Real = long double;

inline constexpr Real infinity = std::numeric_limits<Real>::infinity();
inline constexpr Real nan = std::numeric_limits<Real>::quiet_NaN();

struct FloatFormat {
  int precision;
  int max_exponent;

  Real epsilon() const;
  Real least_positive() const;
  Real least_normal() const;
  Real greatest() const;
  // The distance between neighbours of this format around x.
  Real ulp(Real x) const;
};

FloatFormat format_of(DType dtype);
// The nearest value of a float type.
Real rounded(DType dtype, Real x);

// Row-major, with static extents. Floats are rounded to the type and integers wrap; a bool keeps its whole byte.
struct Array {
  explicit Array(TensorType array_type);
  // The values repeat until the array is full.
  Array(DType dtype, std::vector<Dim> dims, const std::vector<Real>& values);
  static Array tabulate(DType dtype, std::vector<Dim> dims, const std::function<Real(i64)>& element);

  i64 size() const { return std::ssize(bytes) / size_of(type.dtype); }
  Real operator[](i64 index) const;
  void set(i64 index, Real value);

  TensorType type;
  std::vector<std::byte> bytes;
};

// Whether the types are equal and each element is within tolerance(index) of the expected one. A NaN matches only a
// NaN, and an infinity itself, unless the tolerance is infinite.
testing::AssertionResult matches(const Array& found, const Array& expected, const std::function<Real(i64)>& tolerance);

}  // namespace axle::conformance
