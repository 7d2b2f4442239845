// Changes the element type and the axis order of tensor data.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <axle/dtype.h>

#include "runtime/shape.h"

namespace axle::runtime {

// By the rules of `convert` in <axle/runtime/tensor_file.h>. The data may have any alignment.
void convert_elements(DType from, const std::byte* in, DType to, std::byte* out, i64 count, std::string_view label);

// Where each of `axes` is in `shape`, or nothing if the shape has another rank or other names. A shape without names is
// taken to be in order.
std::optional<std::vector<int>> axis_order(const Shape& shape, std::span<const std::string> axes);

std::vector<i64> permuted(std::span<const i64> values, std::span<const int> order);

// Makes `out` a dense copy of a tensor whose strides are given in bytes.
void copy_strided(const std::byte* in, std::span<const i64> extents, std::span<const i64> strides, i64 element_size,
                  std::byte* out);

// Axis i of `out` is axis order[i] of `in`.
void transpose(const std::byte* in, std::span<const i64> extents, std::span<const int> order, i64 element_size,
               std::byte* out);

// Copies the elements whose indices both row-major tensors have.
void copy_corner(const std::byte* in, std::span<const i64> in_extents, std::byte* out, std::span<const i64> out_extents,
                 i64 element_size);

}  // namespace axle::runtime
