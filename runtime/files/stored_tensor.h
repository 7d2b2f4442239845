// A tensor that is still in its file.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <axle/dtype.h>
#include <axle/runtime/tensor_file.h>

#include "runtime/files/file.h"
#include "runtime/shape.h"

namespace axle::runtime {

struct StoredType {
  std::string_view safetensors_name;
  std::string_view numpy_name;
  i64 size;
  std::optional<DType> dtype;  // none for the integers that Axle lacks
};

// Those of Axle come first, in the order of DType.
inline constexpr std::array<StoredType, 13> stored_types = {{
    {"F64", "f8", 8, DType::f64},
    {"F32", "f4", 4, DType::f32},
    {"F16", "f2", 2, DType::f16},
    {"BF16", "", 2, DType::bf16},
    {"I64", "i8", 8, DType::i64},
    {"I32", "i4", 4, DType::i32},
    {"I8", "i1", 1, DType::i8},
    {"U8", "u1", 1, DType::u8},
    {"BOOL", "b1", 1, DType::boolean},
    {"I16", "i2", 2, std::nullopt},
    {"U16", "u2", 2, std::nullopt},
    {"U32", "u4", 4, std::nullopt},
    {"U64", "u8", 8, std::nullopt},
}};

// The type whose `spelling` is `name`, or null.
const StoredType* find_stored_type(std::string_view StoredType::* spelling, std::string_view name);

struct StoredTensor {
  std::string label;  // how messages name it
  std::string type_name;
  const StoredType* type = nullptr;  // null if we cannot read it
  Shape shape;
  std::shared_ptr<const InputFile> file;
  i64 offset = 0;
  bool big_endian = false;

  std::optional<DType> dtype() const { return type == nullptr ? std::nullopt : type->dtype; }
  // Copies out `count` elements from `first` on.
  void read(i64 first, i64 count, std::byte* out) const;
  HostTensor read_all() const;
};

}  // namespace axle::runtime
