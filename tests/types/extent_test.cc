// The algebra of extents.
#include <cstdint>
#include <limits>
#include <vector>

#include <axle/extent.h>
#include <axle/tensor_type.h>
#include <gtest/gtest.h>

namespace axle {
namespace {

const Extent batch = Extent::dynamic("batch", 64);
const Extent token = Extent::dynamic("token", 512);

TEST(Extent, DynamicExtentsAreEqualByOrigin) {
  EXPECT_EQ(token, Extent::dynamic("token", 512));
  EXPECT_NE(token, Extent::dynamic("key", 512));
  EXPECT_NE(token, 512);
  EXPECT_EQ(token.origin(), "token");
  EXPECT_EQ((token * 2).origin(), "");
  EXPECT_EQ((token + 1).origin(), "");
}

TEST(Extent, EqualFormulasCompareEqual) {
  EXPECT_EQ((batch + 2) * (token + 3), token * batch + 6 + 2 * token + batch * 3);
  EXPECT_EQ(token + token, token * 2);
  EXPECT_EQ(token * 0, 0);
  EXPECT_NE(token * token, token * 2);
}

TEST(Extent, KnowsItsRangeAndSaturates) {
  const Extent size = 4 * token + 64;
  EXPECT_EQ(size.least(), 64);
  EXPECT_EQ(size.bound(), 2112);
  EXPECT_TRUE(size.is_multiple_of(4));
  EXPECT_FALSE(size.is_multiple_of(8));
  const Extent huge = Extent::dynamic("n", std::int64_t{1} << 40);
  EXPECT_EQ((huge * huge + 1).bound(), std::numeric_limits<std::int64_t>::max());
}

TEST(Extent, SimplifiesWhereTheRangesDecide) {
  EXPECT_EQ(Extent::ceil_div(7, 2), 4);
  EXPECT_EQ(Extent::ceil_div(8 * token + 4, 4), 2 * token + 1);
  EXPECT_EQ(Extent::ceil_div(token, 100).bound(), 6);
  EXPECT_EQ(Extent::min(token, 512), token);
  EXPECT_EQ(Extent::max(token, 512), 512);
  EXPECT_EQ(Extent::max(3 * token + 1, 4 * token + 1), 4 * token + 1);
  EXPECT_FALSE((4 * token).covers(3 * token + 1));
  const Extent parts = Extent::ceil_div(1000, Extent::max(token, 8)) * Extent::excess(token, 2);
  EXPECT_EQ(parts.value([](const Extent::Factor&) { return 300; }), 4 * 298);
  EXPECT_FALSE((4 * token).covers(Extent::ceil_div(token, 2) * 9));
  EXPECT_EQ(Extent::min(token, 8).bound(), 8);
  EXPECT_EQ(Extent::max(token, 8).least(), 8);
}

TEST(Extent, DifferencesStopAtZero) {
  EXPECT_EQ(Extent::excess(7, 2), 5);
  EXPECT_EQ(Extent::excess(token, 512), 0);
  EXPECT_EQ(Extent::excess(token + 3, 2), token + 1);
  EXPECT_EQ(Extent::excess(token + 1, 3), Extent::excess(Extent::excess(token, 1), 1));
  EXPECT_EQ(Extent::excess(token, 2).least(), 0);
  EXPECT_EQ(Extent::excess(token, 2).bound(), 510);
  EXPECT_EQ(Extent::ceil_div(Extent::ceil_div(token, 2), 3), Extent::ceil_div(token, 6));
  EXPECT_EQ((batch * Extent::ceil_div(Extent::excess(token, 1), 2)).variables(), (std::vector{token, batch}));
}

TEST(Extent, Prints) {
  EXPECT_EQ((4 * token + 64).to_string(), "4 * up_to(token, 512) + 64");
  EXPECT_EQ(Extent::ceil_div(token, 3).to_string(), "ceil_div(up_to(token, 512), 3)");
  EXPECT_EQ((TensorType{DType::bf16, {{"batch", batch}, {"key", token}, {"next", 256}}}.to_string()),
            "bf16[batch = up_to(64), key = up_to(token, 512), next = 256]");
}

}  // namespace
}  // namespace axle
