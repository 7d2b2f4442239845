// Conversions between double and the 16-bit floats.
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include <axle/narrow_float.h>
#include <gtest/gtest.h>

namespace axle {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

TEST(NarrowFloat, HasTheKnownValues) {
  EXPECT_EQ(widen(f16{0x3c00}), 1);
  EXPECT_EQ(widen(f16{0xfbff}), -65504);
  EXPECT_EQ(widen(f16{0x0001}), 0x1p-24);
  EXPECT_EQ(widen(f16{0x7c00}), infinity);
  EXPECT_EQ(narrow<f16>(65519.9).bits, 0x7bff);
  EXPECT_EQ(narrow<f16>(65520).bits, 0x7c00);
  EXPECT_EQ(narrow<f16>(-1e-300).bits, 0x8000);
  EXPECT_EQ(narrow<bf16>(1e300).bits, 0x7f80);
  EXPECT_EQ(narrow<bf16>(std::bit_cast<float>(0x3f808000)).bits, 0x3f80);
  EXPECT_EQ(narrow<bf16>(std::bit_cast<float>(0x3f818000)).bits, 0x3f82);
  EXPECT_TRUE(std::isnan(widen(narrow<bf16>(std::bit_cast<double>(std::uint64_t{0x7ff0000000000001})))));
}

TEST(NarrowFloat, Bf16IsTheUpperHalfOfF32) {
  for (std::uint32_t bits = 0; bits <= 0x7f80; ++bits) {
    ASSERT_EQ(widen(bf16{static_cast<std::uint16_t>(bits)}), std::bit_cast<float>(bits << 16)) << bits;
  }
}

template <class T>
void expect_nearest_even(std::uint16_t greatest) {
  for (std::uint16_t low = 0; low < greatest; ++low) {
    const std::uint16_t high = low + 1;
    const double middle = (widen(T{low}) + widen(T{high})) / 2;
    ASSERT_EQ(narrow<T>(-widen(T{low})).bits, low | 0x8000);
    ASSERT_EQ(narrow<T>(std::nextafter(middle, 0)).bits, low);
    ASSERT_EQ(narrow<T>(middle).bits, low % 2 == 0 ? low : high);
    ASSERT_EQ(narrow<T>(std::nextafter(middle, infinity)).bits, high);
  }
}

TEST(NarrowFloat, RoundsToNearestEvenBetweenAllNeighbours) {
  expect_nearest_even<f16>(0x7bff);
  expect_nearest_even<bf16>(0x7f7f);
}

}  // namespace
}  // namespace axle
