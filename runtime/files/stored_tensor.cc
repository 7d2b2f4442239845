// Reads a tensor's data out of its file.
#include "runtime/files/stored_tensor.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <vector>

#include "runtime/error.h"

namespace axle::runtime {
namespace {

static_assert(std::endian::native == std::endian::little);

std::vector<std::byte> widen_to_i64(const std::vector<std::byte>& data, const StoredType& type,
                                    const std::string& label) {
  const i64 count = std::ssize(data) / type.size;
  std::vector<std::byte> wide(count * sizeof(i64));
  for (i64 i = 0; i < count; ++i) {
    i64 value = 0;
    std::memcpy(&value, &data[i * type.size], type.size);
    if (value < 0) {
      fail(AXLE_DTYPE_MISMATCH, {label, " holds ", std::to_string(static_cast<std::uint64_t>(value)), " at element ", i,
                                 ", which does not fit i64"});
    }
    if (type.safetensors_name == "I16") value = static_cast<std::int16_t>(value);
    std::memcpy(&wide[i * sizeof value], &value, sizeof value);
  }
  return wide;
}

}  // namespace

const StoredType* find_stored_type(std::string_view StoredType::* spelling, std::string_view name) {
  const auto* found = std::ranges::find(stored_types, name, spelling);
  return name.empty() || found == stored_types.end() ? nullptr : found;
}

void StoredTensor::read(i64 first, i64 count, std::byte* out) const {
  file->read(offset + first * type->size, count * type->size, out);
  for (i64 i = 0; big_endian && i < count; ++i) std::reverse(out + i * type->size, out + (i + 1) * type->size);
}

HostTensor StoredTensor::read_all() const {
  if (type == nullptr) fail(AXLE_DTYPE_MISMATCH, {label, " has type ", type_name, ", which Axle cannot read"});
  const i64 bytes = checked_bytes(shape.extents, type->size, label);
  if (bytes > file->size() - offset) {
    fail(AXLE_INVALID_FILE, {label, " is cut short: ", type_name, " ", describe(shape), " takes ", bytes,
                             " bytes, but there are ", file->size() - offset});
  }
  HostTensor tensor{type->dtype.value_or(DType::i64), shape.extents, shape.axes, std::vector<std::byte>(bytes)};
  read(0, bytes / type->size, tensor.data.data());
  if (!type->dtype) tensor.data = widen_to_i64(tensor.data, *type, label);
  return tensor;
}

}  // namespace axle::runtime
