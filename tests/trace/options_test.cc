// Options from --set and from a config.
#include <string>

#include <axle/axle.h>
#include <axle/tracing.h>
#include <gmock/gmock.h>

namespace axle {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

// The option's value as text, or the error.
template <class T>
std::string read(const std::string& key, const T& fallback, const Settings& settings) {
  std::string text;
  const auto body = [&](Builder b) {
    text = testing::PrintToString(b.scope("ignored").option(key, fallback));
    b.output("y", b.full<f32>(0));
  };
  const absl::Status status = trace("m", body, settings).status();
  return status.ok() ? text : std::string(status.message());
}

const std::string config =
    R"({"n": 12, "big": 9007199254740993, "whole": 2.0, "eps": 1e-05, "tied": true, "act": "gelu",
                               "none": null, "text": {"layers": [3, 5], "a.b": 7}})";

TEST(Weights, AreFoundByWholeParts) {
  const auto body = [](Builder b) {
    for (const char* name : {"layer_10", "layer_10.up", "layer_10.up.weight", "layer_2", "bias"}) {
      EXPECT_TRUE(b.has_weight(name)) << name;
    }
    for (const char* name : {"layer_1", "layer_10.u", "up", "bias.x"}) EXPECT_FALSE(b.has_weight(name)) << name;
    EXPECT_TRUE(b.scope("layer_10").has_weight("up"));
    EXPECT_FALSE(b.scope("layer_10").has_weight("bias"));
    b.output("y", b.full<f32>(0));
  };
  const std::vector<std::string> names = {"layer_10.up.weight", "layer_2-x", "layer_2.w", "bias"};
  EXPECT_TRUE(trace("m", body, {.weights = names}).ok());
}

TEST(Options, ComeFromTheConfig) {
  const Settings settings = {.config = config};
  EXPECT_EQ(read("n", 1, settings), "12");
  EXPECT_EQ(read("n", 1.5, settings), "12");
  EXPECT_EQ(read("whole", 1, settings), "2");
  EXPECT_EQ(read("big", i64{1}, settings), "9007199254740993");
  EXPECT_EQ(read("eps", 1.0F, settings), "1e-05");
  EXPECT_EQ(read("tied", false, settings), "true");
  EXPECT_EQ(read("act", std::string(), settings), "\"gelu\"");
  EXPECT_EQ(read("text.layers.1", 1, settings), "5");
  EXPECT_EQ(read("text.a.b", 1, settings), "7");
  for (const char* key : {"none", "missing", "n.deeper", "text.layers.2"})
    EXPECT_EQ(read(key, 1, settings), "1") << key;
  EXPECT_EQ(read("n", 1, {.config = "\xef\xbb\xbf{\r\n\"n\": 2}\r\n"}), "2");
}

TEST(Options, SetOverrides) {
  EXPECT_EQ(read("n", 1, {.set = {{"n", "3"}, {"n", "-4"}}, .config = config}), "-4");
  EXPECT_EQ(read("a.b", 1, {.set = {{"a.b", "1e3"}}}), "1000");
  EXPECT_EQ(read("eps", 1.0, {.set = {{"eps", "0.25"}}}), "0.25");
  EXPECT_EQ(read("tied", true, {.set = {{"tied", "false"}}}), "false");
  EXPECT_EQ(read("act", std::string(), {.set = {{"act", "12"}}}), "\"12\"");
}

TEST(Options, WrongValuesAreErrors) {
  EXPECT_THAT(read("n", u8{1}, {.set = {{"n", "256"}}}),
              EndsWith("InvalidOption in option: 'n' is '256' in --set; give an integer from 0 to 255"));
  EXPECT_THAT(read("n", std::size_t{1}, {.set = {{"n", "-1"}}}), HasSubstr("give an integer from 0 to"));
  EXPECT_THAT(read("n", 1, {.set = {{"n", "12x"}}}), HasSubstr("'n' is '12x' in --set"));
  EXPECT_THAT(read("x", 1.0F, {.set = {{"x", "1e39"}}}), EndsWith("give a number that fits f32"));
  EXPECT_THAT(read("eps", 1, {.config = config}), HasSubstr("'eps' is 1e-05 in the config; give an integer"));
  EXPECT_THAT(read("act", true, {.config = config}), EndsWith("'act' is \"gelu\" in the config; give true or false"));
  EXPECT_THAT(read("text", std::string(), {.config = config}), EndsWith("is an object in the config; give a string"));
}

TEST(Options, ASetKeyMustBeRead) {
  EXPECT_THAT(read("layers", 1, {.set = {{"layer", "2"}}}),
              EndsWith("InvalidOption in model m: --set gives 'layer', which the model never reads; it reads layers"));
}

TEST(Options, TheConfigIsAJsonObjectOfLimitedDepth) {
  const auto nested = [](int depth) {
    return "{\"a\":" + std::string(depth - 1, '[') + std::string(depth - 1, ']') + "}";
  };
  EXPECT_THAT(read("n", 1, {.config = "{\n\"n\": }"}),
              testing::AllOf(HasSubstr("InvalidOption in the config"), HasSubstr("line 2")));
  EXPECT_EQ(read("n", 1, {.config = "[1]"}), "InvalidOption in the config: expected a JSON object, found array");
  EXPECT_EQ(read("n", 1, {.config = nested(64)}), "1");
  EXPECT_EQ(read("n", 1, {.config = nested(65)}), "LimitExceeded in the config: the nesting is past the limit of 64");
}

}  // namespace
}  // namespace axle
