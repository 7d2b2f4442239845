// The part of DLPack 1.x that the runtime uses. Many systems have an older dlpack.h or none, so it is declared here.
#pragma once

#include <cstdint>

namespace axle::runtime::dlpack {

inline constexpr std::uint32_t major_version = 1;
inline constexpr std::uint64_t read_only = 1;

enum DeviceType : std::int32_t { cpu = 1, cuda = 2, cuda_pinned = 3, cuda_managed = 13 };
enum TypeCode : std::uint8_t { integer = 0, natural = 1, ieee_float = 2, brain_float = 4, complex = 5, boolean = 6 };

struct Place {
  DeviceType type;
  std::int32_t number;
};

struct ElementType {
  TypeCode code;
  std::uint8_t bits;
  std::uint16_t lanes;

  bool operator==(const ElementType&) const = default;
};

// DLTensor
struct Tensor {
  void* data;
  Place place;
  std::int32_t rank;
  ElementType element;
  std::int64_t* extents;
  std::int64_t* strides;  // in elements; null means dense and row-major
  std::uint64_t byte_offset;
};

// DLManagedTensor
struct Unversioned {
  Tensor tensor;
  void* owner;
  void (*deleter)(Unversioned* self);
};

// DLManagedTensorVersioned. In another major version, only the deleter may be used.
struct Versioned {
  std::uint32_t major;
  std::uint32_t minor;
  void* owner;
  void (*deleter)(Versioned* self);
  std::uint64_t flags;
  Tensor tensor;
};

}  // namespace axle::runtime::dlpack
