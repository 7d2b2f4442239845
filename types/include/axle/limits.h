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

}  // namespace axle::limits
