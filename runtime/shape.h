// The shapes of tensors: their sizes, their limits and how messages spell them.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <axle/dtype.h>
#include <axle/runtime.h>

namespace axle::runtime {

struct Shape {
  std::vector<i64> extents;
  std::vector<std::string> axes;  // one name for each extent, or none
};

// A dynamic axis has its bound as its extent.
Shape shape_of(const AxleTensorInfo& info);
inline DType dtype_in(const AxleTensorInfo& info) { return static_cast<DType>(info.dtype); }
i64 bytes_of(const AxleTensorInfo& info);

// "[vocab 256, next 256]", or "[256, 256]" without names.
std::string describe(const Shape& shape);

// Fails past the limits on rank, extents and bytes, naming the tensor as `label`.
i64 checked_bytes(std::span<const i64> extents, i64 element_size, std::string_view label);

// Fails unless `bytes` is the size of such a tensor.
void check_data_size(std::span<const i64> extents, DType dtype, i64 bytes, std::string_view label);

// Fails unless a tensor from the host has a type, a rank and a pointer to its extents that can be read.
void check_description(const AxleTensor& tensor, const char* role, const char* name);

}  // namespace axle::runtime
