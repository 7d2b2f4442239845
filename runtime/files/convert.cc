// Changes the element type and the axis order of tensor data.
#include "runtime/files/convert.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <axle/narrow_float.h>

#include "runtime/error.h"
#include "runtime/float_environment.h"

namespace axle::runtime {
namespace {

// Every conversion passes through a block of doubles or of i64, so each type needs only one loop in and one out.
constexpr i64 block = 512;

template <class T>
T element(const std::byte* data, i64 index) {
  T value;
  std::memcpy(&value, data + index * sizeof value, sizeof value);
  return value;
}

// Calls `body` with a value of the type. `Wide` selects between the floats and the others.
template <class Wide>
void with_type(DType dtype, const auto& body) {
  if constexpr (std::is_floating_point_v<Wide>) {
    if (dtype == DType::f64) body(f64{});
    if (dtype == DType::f32) body(f32{});
    if (dtype == DType::f16) body(f16{});
    if (dtype == DType::bf16) body(bf16{});
  } else {
    if (dtype == DType::i64) body(i64{});
    if (dtype == DType::i32) body(i32{});
    if (dtype == DType::i8) body(i8{});
    if (dtype == DType::u8) body(u8{});
    if (dtype == DType::boolean) body(bool{});
  }
}

template <class Wide>
void load(DType dtype, const std::byte* in, i64 count, Wide* out) {
  with_type<Wide>(dtype, [&]<class T>(T) {
    for (i64 i = 0; i < count; ++i) {
      if constexpr (NarrowFloat<T>) {
        out[i] = widen(element<T>(in, i));
      } else if constexpr (std::is_same_v<T, bool>) {
        out[i] = in[i] != std::byte{0};
      } else {
        out[i] = element<T>(in, i);  // NOLINT(bugprone-signed-char-misuse): i8 is a number
      }
    }
  });
}

template <class Wide>
void store(DType dtype, const Wide* in, i64 count, std::byte* out) {
  with_type<Wide>(dtype, [&]<class T>(T value) {
    for (i64 i = 0; i < count; ++i) {
      if constexpr (NarrowFloat<T>) {
        value = narrow<T>(in[i]);
      } else {
        value = static_cast<T>(in[i]);
      }
      std::memcpy(out + i * sizeof value, &value, sizeof value);
    }
  });
}

// Stores integers, and returns the position of the first that does not read back as itself, or `count`.
template <class Wide>
i64 store_exactly(DType dtype, const i64* in, i64 count, std::byte* out) {
  std::array<Wide, block> values{};
  std::copy_n(in, count, values.begin());
  store(dtype, values.data(), count, out);
  load(dtype, out, count, values.data());
  const auto same = [](i64 original, Wide stored) {
    if constexpr (std::is_floating_point_v<Wide>) {
      if (stored < -0x1p63 || stored >= 0x1p63) return false;
    }
    return static_cast<i64>(stored) == original;
  };
  return std::mismatch(in, in + count, values.begin(), same).first - in;
}

// Most checkpoints are stored as bf16, and this loop runs at the speed of memory.
void widen_bf16(const std::byte* in, std::byte* out, i64 count) {
  for (i64 i = 0; i < count; ++i) {
    const std::uint32_t bits = std::uint32_t{element<bf16>(in, i).bits} << 16;
    std::memcpy(out + i * sizeof bits, &bits, sizeof bits);
  }
}

}  // namespace

void convert_elements(DType from, const std::byte* in, DType to, std::byte* out, i64 count, std::string_view label) {
  if (from == to) {
    std::copy_n(in, count * size_of(from), out);
    return;
  }
  if (from == DType::bf16 && to == DType::f32) return widen_bf16(in, out, count);
  if (is_float(from) && !is_float(to) && count > 0) {
    fail(AXLE_DTYPE_MISMATCH, {label, " is ", name_of(from), ", but must be ", name_of(to)});
  }
  const DefaultFloatEnvironment environment;
  std::array<double, block> floats{};
  std::array<i64, block> integers{};
  for (i64 done = 0; done < count; done += block, in += block * size_of(from), out += block * size_of(to)) {
    const i64 length = std::min(block, count - done);
    if (is_float(from)) {
      load(from, in, length, floats.data());
      store(to, floats.data(), length, out);
      continue;
    }
    load(from, in, length, integers.data());
    const i64 misfit = (is_float(to) ? store_exactly<double> : store_exactly<i64>)(to, integers.data(), length, out);
    if (misfit < length) {
      fail(AXLE_DTYPE_MISMATCH,
           {label, " holds ", integers[misfit], " at element ", done + misfit, ", which does not fit ", name_of(to)});
    }
  }
}

std::optional<std::vector<int>> axis_order(const Shape& shape, std::span<const std::string> axes) {
  if (shape.extents.size() != axes.size()) return std::nullopt;
  const std::span<const std::string> names = shape.axes.empty() ? axes : shape.axes;
  std::vector<int> order;
  for (const std::string& axis : axes) {
    const auto found = std::ranges::find(names, axis);
    if (found == names.end()) return std::nullopt;
    order.push_back(static_cast<int>(found - names.begin()));
  }
  return order;
}

std::vector<i64> permuted(std::span<const i64> values, std::span<const int> order) {
  std::vector<i64> result(order.size());
  std::ranges::transform(order, result.begin(), [&](int position) { return values[position]; });
  return result;
}

void copy_strided(const std::byte* in, std::span<const i64> extents, std::span<const i64> strides, i64 element_size,
                  std::byte* out) {
  if (std::ranges::find(extents, 0) != extents.end()) return;
  // The last axes, as far as they are dense, go in one piece.
  i64 rank = std::ssize(extents);
  i64 piece = element_size;
  while (rank > 0 && (extents[rank - 1] == 1 || strides[rank - 1] == piece)) piece *= extents[--rank];
  std::vector<i64> index(rank);
  for (i64 source = 0, axis = 0; axis >= 0; out += piece) {
    std::memcpy(out, in + source, piece);
    for (axis = rank - 1; axis >= 0 && ++index[axis] == extents[axis]; --axis) {
      source -= strides[axis] * (extents[axis] - 1);
      index[axis] = 0;
    }
    if (axis >= 0) source += strides[axis];
  }
}

void transpose(const std::byte* in, std::span<const i64> extents, std::span<const int> order, i64 element_size,
               std::byte* out) {
  if (std::ranges::find(extents, 0) != extents.end()) return;
  std::vector<i64> strides(extents.size());
  i64 bytes = element_size;
  for (i64 axis = std::ssize(extents) - 1; axis >= 0; --axis) {
    strides[axis] = bytes;
    bytes *= extents[axis];
  }
  copy_strided(in, permuted(extents, order), permuted(strides, order), element_size, out);
}

void copy_corner(const std::byte* in, std::span<const i64> in_extents, std::byte* out, std::span<const i64> out_extents,
                 i64 element_size) {
  const auto bytes_in = [&](std::span<const i64> extents) { return checked_bytes(extents, element_size, "a tensor"); };
  if (std::ranges::equal(in_extents, out_extents)) {
    std::copy_n(in, bytes_in(in_extents), out);
    return;
  }
  const i64 in_stride = bytes_in(in_extents.subspan(1));
  const i64 out_stride = bytes_in(out_extents.subspan(1));
  for (i64 i = 0; i < std::min(in_extents[0], out_extents[0]); ++i) {
    copy_corner(in + i * in_stride, in_extents.subspan(1), out + i * out_stride, out_extents.subspan(1), element_size);
  }
}

}  // namespace axle::runtime
