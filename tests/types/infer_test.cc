// The rule of each primitive, through the functions that tracing and the verifier call.
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include <axle/infer.h>
#include <axle/rules.h>
#include <gmock/gmock.h>

namespace axle {
namespace {

using Axes = std::vector<std::string_view>;
using testing::StartsWith;

static_assert(rules::gather({DType::f32, {"vocab", "channel"}}, {DType::i32, {"token"}}, "vocab").result.axes[0] ==
              "token");
static_assert(rules::order({DType::f32, {"a", "b"}}, {"b"}).violation.has_value());

std::string text(const Inferred& inferred) {
  if (const auto* type = std::get_if<TensorType>(&inferred)) return type->to_string();
  const auto& error = std::get<TypeError>(inferred);
  return std::string(name_of(error.kind)) + ": " + error.message;
}

// Each letter is an axis, whose extent is its place in the alphabet.
TensorType type(std::string_view letters, DType dtype = DType::f32) {
  TensorType result = {dtype, {}};
  for (const char letter : letters) result.dims.push_back({{letter}, letter - 'a' + 1});
  return result;
}

std::string map(ScalarOp op, std::initializer_list<TensorType> operands) { return text(infer_map(op, operands)); }

TEST(Infer, MapHasTheOrderOfTheFirstOperandWithAllAxes) {
  EXPECT_EQ(map(ScalarOp::add, {type("ab"), type("ba")}), "f32[a = 1, b = 2]");
  EXPECT_EQ(map(ScalarOp::less, {type("a"), type("ba")}), "bool[b = 2, a = 1]");
  EXPECT_EQ(map(ScalarOp::where, {type("b", DType::boolean), type(""), type("cb")}), "f32[c = 3, b = 2]");
  EXPECT_EQ(map(ScalarOp::add, {type("ab"), type("bc")}),
            "ShapeMismatch: no operand has both axis 'a' and axis 'c'; given f32[a = 1, b = 2] and f32[b = 2, c = 3]; "
            "give one operand all the axes with broadcast");
}

TEST(Infer, MapComparesExtents) {
  EXPECT_EQ(map(ScalarOp::add, {type("b"), {DType::f32, {{"b", 1}}}}),
            "ShapeMismatch: axis 'b' has the extents 2 and 1; given f32[b = 2] and f32[b = 1]; make them equal or "
            "rename one; an extent of 1 never stretches, so leave that axis out");
  const TensorType own = {DType::f32, {{"a", Extent::dynamic("a", 8)}}};
  const TensorType borrowed = {DType::f32, {{"a", Extent::dynamic("b", 8)}}};
  EXPECT_EQ(map(ScalarOp::add, {own, own}), "f32[a = up_to(8)]");
  EXPECT_THAT(map(ScalarOp::add, {own, borrowed}),
              StartsWith("ShapeMismatch: axis 'a' has the extents up_to(a, 8) and up_to(b, 8)"));
}

TEST(Infer, MapChecksElementTypesAndOperandCount) {
  EXPECT_THAT(map(ScalarOp::add, {type("a"), type("a", DType::f16)}),
              StartsWith("DTypeMismatch: element types f32 and f16 differ"));
  EXPECT_THAT(map(ScalarOp::exp, {type("", DType::i32)}), StartsWith("DTypeMismatch: expected floats, found i32"));
  EXPECT_THAT(map(ScalarOp::negate, {type("", DType::boolean)}),
              StartsWith("DTypeMismatch: expected integers or floats"));
  EXPECT_THAT(map(ScalarOp::logical_not, {type("")}), StartsWith("DTypeMismatch: expected bool, found f32"));
  EXPECT_THAT(map(ScalarOp::where, {type(""), type(""), type("")}),
              StartsWith("DTypeMismatch: expected a bool condition"));
  EXPECT_THAT(map(ScalarOp::add, {}), StartsWith("InvalidArgument: the number of operands is wrong for add"));
  EXPECT_EQ(text(infer_cast(type("b"), DType::u8)), "u8[b = 2]");
}

TEST(Infer, Reduce) {
  EXPECT_EQ(text(infer_reduce(Reduction::sum, type("abc"), Axes{"c", "a"})), "f32[b = 2]");
  EXPECT_EQ(text(infer_reduce(Reduction::max, type("b", DType::boolean), {})), "bool[b = 2]");
  EXPECT_EQ(text(infer_reduce(Reduction::argmin, type("bc"), Axes{"b"})), "i32[c = 3]");
  EXPECT_THAT(text(infer_reduce(Reduction::sum, type("a"), Axes{"b"})),
              StartsWith("AxisNotFound: there is no axis 'b'"));
  EXPECT_THAT(text(infer_reduce(Reduction::sum, type("a"), Axes(40, "a"))), StartsWith("DuplicateAxis: axis 'a'"));
  EXPECT_THAT(text(infer_reduce(Reduction::sum, type("a", DType::boolean), {})), StartsWith("DTypeMismatch"));
  EXPECT_THAT(text(infer_reduce(Reduction::argmax, type("ab"), {})), StartsWith("InvalidArgument"));
  EXPECT_THAT(text(infer_reduce(Reduction::argmax, {DType::f32, {{"a", 0}}}, Axes{"a"})),
              StartsWith("InvalidExtent: axis 'a' is empty"));
}

TEST(Infer, Gather) {
  EXPECT_EQ(text(infer_gather(type("abc"), type("ed", DType::i32), "b")), "f32[a = 1, e = 5, d = 4, c = 3]");
  EXPECT_EQ(text(infer_gather(type("abc"), type("cd", DType::i64), "a")), "f32[d = 4, b = 2, c = 3]");
  EXPECT_EQ(text(infer_gather(type("bc"), type("", DType::i32), "b")), "f32[c = 3]");
  EXPECT_EQ(text(infer_gather(type("bc"), {DType::i32, {{"b", 7}}}, "b")), "f32[b = 7, c = 3]");
  EXPECT_THAT(text(infer_gather(type("bc"), {DType::i32, {{"c", 7}}}, "b")),
              StartsWith("ShapeMismatch: axis 'c' has the extents 3 and 7"));
  EXPECT_THAT(text(infer_gather(type("b"), type("c", DType::u8), "b")),
              StartsWith("DTypeMismatch: expected i32 or i64"));
  EXPECT_THAT(text(infer_gather(type("b"), type("c", DType::i32), "c")), StartsWith("AxisNotFound"));
}

TEST(Infer, Views) {
  EXPECT_EQ(text(infer_rename(type("bc"), "b", "z")), "f32[z = 2, c = 3]");
  EXPECT_THAT(text(infer_rename(type("bc"), "b", "c")), StartsWith("DuplicateAxis: axis 'c' would appear twice"));
  EXPECT_THAT(text(infer_rename(type("bc"), "b", "1st")),
              StartsWith("InvalidName: the axis name '1st' is no C identifier"));
  EXPECT_EQ(text(infer_order(type("bc"), Axes{"c", "b"})), "f32[c = 3, b = 2]");
  EXPECT_THAT(text(infer_order(type("bc"), Axes{"c"})),
              StartsWith("ShapeMismatch: axis 'b' is missing from the order"));
  EXPECT_EQ(text(infer_broadcast(type("c"), type("ab").dims)), "f32[c = 3, a = 1, b = 2]");
  EXPECT_THAT(text(infer_broadcast(type("c"), type("c").dims)), StartsWith("DuplicateAxis"));
}

TEST(Infer, LimitsAreExact) {
  const auto leaf = [](const TensorType& type) { return text(infer_leaf(type)); };
  TensorType ones = type("abcdefghijklmnop");
  for (Dim& dim : ones.dims) dim.extent = 1;
  EXPECT_EQ(leaf(ones), ones.to_string());
  EXPECT_THAT(text(infer_broadcast(ones, type("q").dims)),
              StartsWith("LimitExceeded: the rank is past the limit of 16"));
  EXPECT_THAT(text(infer_gather(ones, type("qr", DType::i32), "a")), StartsWith("LimitExceeded: the rank"));

  EXPECT_EQ(leaf({DType::u8, {{"a", 2147483647}}}), "u8[a = 2147483647]");
  EXPECT_THAT(leaf({DType::u8, {{"a", Extent::dynamic("a", 2147483648)}}}),
              StartsWith("LimitExceeded: a = up_to(2147483648) is past the extent limit of 2147483647"));
  EXPECT_THAT(leaf({DType::u8, {{"a", -1}}}), StartsWith("InvalidExtent: a = -1 is negative"));

  const TensorType largest = {DType::u8, {{"a", 1 << 24}, {"b", 1 << 24}}};
  EXPECT_EQ(leaf(largest), largest.to_string());
  EXPECT_THAT(
      text(infer_cast(largest, DType::f16)),
      StartsWith("LimitExceeded: f16[a = 16777216, b = 16777216] is past the limit of 281474976710656 tensor bytes"));

  EXPECT_TRUE(is_identifier(std::string(1024, 'a')));
  EXPECT_THAT(leaf({DType::u8, {{std::string(1025, 'a'), 1}}}),
              StartsWith("LimitExceeded: the axis name has 1025 bytes, past the limit of 1024"));
}

TEST(Infer, Identifiers) {
  for (const char* name : {"a", "_", "Head_2"}) EXPECT_TRUE(is_identifier(name)) << name;
  for (const char* name : {"", "2a", "a b", "a.b", "a-b", "é"}) EXPECT_FALSE(is_identifier(name)) << name;
}

}  // namespace
}  // namespace axle
