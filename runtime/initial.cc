#include "runtime/initial.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <span>
#include <string_view>

#include <axle/philox.h>

#include "runtime/files/convert.h"
#include "runtime/float_environment.h"
#include "runtime/shape.h"

namespace axle::runtime {
namespace {

// FNV-1a.
std::uint64_t hash_of(std::string_view name) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : name) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

// Four elements, one for each word.
void draw(const AxleInitial& initial, const std::array<std::uint32_t, 4>& words, double* out) {
  for (int i = 0; i < 4; ++i) out[i] = (words[i] + 0.5) * 0x1p-32;
  if (initial.kind == AXLE_INITIAL_UNIFORM) {
    for (int i = 0; i < 4; ++i) out[i] = initial.first + (initial.second - initial.first) * out[i];
    return;
  }
  for (int i = 0; i < 4; i += 2) {
    const double radius = initial.second * std::sqrt(-2 * std::log(out[i]));
    const double angle = 2 * std::numbers::pi * out[i + 1];
    out[i] = initial.first + radius * std::cos(angle);
    out[i + 1] = initial.first + radius * std::sin(angle);
  }
}

}  // namespace

void initialise(const AxleTensorInfo& weight, std::uint64_t seed, std::byte* out) {
  const DefaultFloatEnvironment environment;
  const AxleInitial& initial = weight.initial;
  const DType dtype = dtype_in(weight);
  const i64 count = bytes_of(weight) / size_of(dtype);
  const std::uint64_t name = hash_of(weight.name);
  constexpr i64 piece = 1024;
  std::array<double, piece> reals{};
  std::array<i64, piece> integers{};
  reals.fill(initial.first);
  if (!is_float(dtype))
    integers.fill(initial.kind == AXLE_INITIAL_SEED ? static_cast<i64>(seed) : static_cast<i64>(initial.first));
  const bool is_random = initial.kind == AXLE_INITIAL_NORMAL || initial.kind == AXLE_INITIAL_UNIFORM;
  for (i64 done = 0; done < count; done += piece) {
    const i64 length = std::min(piece, count - done);
    for (i64 i = 0; is_random && i < length; i += 4)
      draw(initial, philox::block(seed, (done + i) / 4, name), &reals[i]);
    const auto from = is_float(dtype) ? std::as_bytes(std::span(reals)) : std::as_bytes(std::span(integers));
    convert_elements(is_float(dtype) ? DType::f64 : DType::i64, from.data(),
                     dtype == DType::boolean ? DType::u8 : dtype, out + done * size_of(dtype), length, weight.name);
  }
}

}  // namespace axle::runtime
