// The shapes of tensors: their sizes, their limits and how messages spell them.
#include "runtime/shape.h"

#include <cstring>

#include <axle/limits.h>

#include "runtime/error.h"

namespace axle::runtime {

Shape shape_of(const AxleTensorInfo& info) {
  Shape shape;
  for (const AxleAxisInfo& axis : std::span(info.axes, info.rank)) {
    shape.extents.push_back(axis.size);
    shape.axes.emplace_back(axis.name);
  }
  return shape;
}

i64 bytes_of(const AxleTensorInfo& info) {
  return checked_bytes(shape_of(info).extents, size_of(dtype_in(info)), info.name);
}

std::string describe(const Shape& shape) {
  std::string text = "[";
  for (std::size_t i = 0; i < shape.extents.size(); ++i) {
    text += join({i == 0 ? "" : ", ", shape.axes.empty() ? "" : shape.axes[i] + " ", shape.extents[i]});
  }
  return text + "]";
}

i64 checked_bytes(std::span<const i64> extents, i64 element_size, std::string_view label) {
  if (std::ssize(extents) > limits::rank) {
    fail(AXLE_LIMIT_EXCEEDED, {label, " has rank ", extents.size(), ", but the limit on rank is ", limits::rank});
  }
  i64 bytes = element_size;
  for (const i64 extent : extents) {
    if (extent < 0) fail(AXLE_SHAPE_MISMATCH, {label, " has the negative extent ", extent});
    if (extent > limits::extent) {
      fail(AXLE_LIMIT_EXCEEDED, {label, " has extent ", extent, ", but the limit on extents is ", limits::extent});
    }
    // Saturates, since a later extent may be zero.
    if (__builtin_mul_overflow(bytes, extent, &bytes)) bytes = limits::tensor_bytes + 1;
  }
  if (bytes > limits::tensor_bytes) {
    fail(AXLE_LIMIT_EXCEEDED, {label, " is larger than the limit of ", limits::tensor_bytes, " bytes for a tensor"});
  }
  return bytes;
}

void check_data_size(std::span<const i64> extents, DType dtype, i64 bytes, std::string_view label) {
  const i64 expected = checked_bytes(extents, size_of(dtype), label);
  if (bytes != expected) {
    fail(AXLE_INVALID_ARGUMENT, {label, " has ", bytes, " bytes of data, but its type and extents take ", expected});
  }
}

void check_description(const AxleTensor& tensor, const char* role, const char* name) {
  // C lets an enum hold any int, and C++ does not.
  int dtype = 0;
  static_assert(sizeof dtype == sizeof tensor.dtype);
  std::memcpy(&dtype, &tensor.dtype, sizeof dtype);
  if (dtype < 0 || dtype > AXLE_BOOL) {
    fail(AXLE_DTYPE_MISMATCH, {role, " '", name, "' has type ", dtype, ", which is no AxleDType"});
  }
  if (tensor.rank < 0 || tensor.rank > limits::rank) {
    fail(AXLE_SHAPE_MISMATCH, {role, " '", name, "' has rank ", tensor.rank, ", outside 0 to ", limits::rank});
  }
  if (tensor.rank > 0 && tensor.extents == nullptr) {
    fail(AXLE_INVALID_ARGUMENT, {role, " '", name, "' has null extents"});
  }
}

}  // namespace axle::runtime
