// The reference target's tensors, whose elements are found by axis name.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <axle/tensor_type.h>

#include "lower/reference/number.h"

namespace axle::lower::reference {

struct Axis {
  std::string_view name;
  i64 size = 0;
  i64 stride = 0;
};
using Shape = std::vector<Axis>;

// The axis of that name, or one that has no stride.
inline Axis axis_of(const Shape& shape, std::string_view name) {
  const auto found = std::ranges::find(shape, name, &Axis::name);
  return found != shape.end() ? *found : Axis{};
}

inline Shape axes_of(const Shape& shape, const std::vector<std::string>& names) {
  Shape axes;
  for (const std::string& name : names) axes.push_back(axis_of(shape, name));
  return axes;
}

inline Shape joined(Shape outer, const Shape& inner) {
  outer.insert(outer.end(), inner.begin(), inner.end());
  return outer;
}

inline Shape replacing(Shape shape, std::string_view name, const Shape& parts) {
  shape.insert(shape.erase(std::ranges::find(shape, name, &Axis::name)), parts.begin(), parts.end());
  return shape;
}

// With row-major strides, of which the last is `stride`.
inline Shape row_major(Shape shape, i64 stride = 1) {
  for (i64 i = std::ssize(shape) - 1; i >= 0; stride *= shape[i--].size) shape[i].stride = stride;
  return shape;
}

inline i64 count_of(const Shape& shape) {
  i64 count = 1;
  for (const Axis& axis : shape) count *= axis.size;
  return count;
}

// `shape`, with the strides that its axes have in `layout`.
inline Shape laid_over(Shape shape, const Shape& layout) {
  for (Axis& axis : shape) axis.stride = axis_of(layout, axis.name).stride;
  return shape;
}

inline Shape with_last(Shape shape, std::string_view name) {
  std::iter_swap(std::ranges::find(shape, name, &Axis::name), shape.end() - 1);
  return shape;
}

// How a weight lies in memory: row-major, with each axis at its bound.
inline Shape layout_of(const TensorType& type) {
  Shape layout;
  for (const Dim& dim : type.dims) layout.push_back({dim.name, dim.size()});
  return row_major(layout);
}

// Where the element with this row-major number lies.
inline i64 offset_of(const Shape& shape, i64 number) {
  i64 offset = 0;
  for (std::size_t i = shape.size(); i-- > 0; number /= shape[i].size)
    offset += number % shape[i].size * shape[i].stride;
  return offset;
}

struct Array {
  DType dtype = DType::f32;
  Shape shape;
  std::shared_ptr<const std::vector<Number>> data;
};

// Reads an array in the row-major order of a shape, over and over.
class Reader {
 public:
  Reader(const Array& array, const Shape& shape)
      : data_(array.data->data()), shape_(laid_over(shape, array.shape)), position_(shape.size()) {}

  Number next(i64 displacement = 0) {
    const Number number = data_[offset_ + displacement];
    for (std::size_t i = shape_.size(); i-- > 0;) {
      offset_ += shape_[i].stride;
      if (++position_[i] < shape_[i].size) break;
      offset_ -= shape_[i].stride * shape_[i].size;
      position_[i] = 0;
    }
    return number;
  }

 private:
  const Number* data_;
  Shape shape_;
  std::vector<i64> position_;
  i64 offset_ = 0;
};

inline std::vector<Number> elements_of(const Array& array, const Shape& order) {
  std::vector<Number> elements(count_of(order));
  Reader reader(array, order);
  for (Number& element : elements) element = reader.next();
  return elements;
}

}  // namespace axle::lower::reference
