// The full type of a tensor, as tracing and the compiler see it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <axle/dtype.h>
#include <axle/extent.h>

namespace axle {

// A named axis with its extent.
struct Dim {
  std::string name;
  Extent extent;

  // The static extent; for a dynamic one, its bound.
  std::int64_t size() const { return extent.bound(); }
  bool operator==(const Dim&) const = default;
};

struct TensorType {
  DType dtype = DType::f32;
  std::vector<Dim> dims;

  // Null if there is no such axis.
  const Dim* find(std::string_view axis) const;
  Extent element_count() const;
  // As in `f32[batch = up_to(64), key = up_to(token, 512), next = 256]`.
  std::string to_string() const;
  bool operator==(const TensorType&) const = default;
};

// As in `next = 256`, `batch = up_to(64)` or, under another name than its origin's, `key = up_to(token, 512)`.
std::string to_string(const Dim& dim);

}  // namespace axle
