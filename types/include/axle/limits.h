// The limits past which Axle refuses a program or a file.
#pragma once

#include <cstdint>

namespace axle::limits {

inline constexpr std::int64_t rank = 16;
inline constexpr std::int64_t extent = (std::int64_t{1} << 31) - 1;
inline constexpr std::int64_t tensor_bytes = std::int64_t{1} << 48;
inline constexpr std::int64_t graph_nodes = std::int64_t{1} << 22;
inline constexpr std::int64_t name_bytes = 1024;
inline constexpr std::int64_t safetensors_header_bytes = 100'000'000;
inline constexpr std::int64_t nesting = 64;
// The products that one element of a dot of i8 sums.
inline constexpr std::int64_t int8_dot_length = 131'072;

}  // namespace axle::limits
