// Windows, and the convolutions and poolings that are made of them.
#include <cstdlib>
#include <limits>

#include <absl/strings/str_format.h>

#include "tests/conformance/fixture.h"
#include "tests/conformance/random.h"

namespace axle::conformance {
namespace {

using enum DType;
using Slider = std::function<Value(Value x, const std::string& axis, const Dim& tap, const WindowOptions& options)>;
using WithWindows = std::function<Values(const Values& x, const Slider& slide)>;

// The same by other ops, whose gradients share nothing with a window's. The axis must be static.
Value gathered(Builder b, Value x, const std::string& axis, const Dim& tap, const WindowOptions& options) {
  const std::int64_t length = x.dim(axis).size();
  const std::int64_t padded = length + options.padding + options.padding_after.value_or(options.padding);
  const Dim windows = {axis, (padded - (tap.size() - 1) * options.dilation - 1) / options.stride + 1};
  const Value ids = broadcast(b.iota(windows) * options.stride - options.padding, tap) + b.iota(tap) * options.dilation;
  const Value picked = gather(x, minimum(maximum(ids, 0), length - 1), axis);
  const Value filled = where(ids >= 0 && ids < length, picked, b.full(options.fill, x.type().dtype, {}));
  const TensorType type = x.type();
  std::vector<std::string_view> axes;
  axes.reserve(type.dims.size() + 1);
  for (const Dim& dim : type.dims) axes.emplace_back(dim.name);
  axes.emplace_back(tap.name);
  return order(filled, axes);
}

class Windows : public OnTarget {
 protected:
  void expect_as_gathered(const std::vector<Array>& inputs, const WithWindows& formula, Real tolerance = 2e-5) {
    const auto by_gather = [&](Builder b, const Values& x) { return formula(x, std::bind_front(gathered, b)); };
    auto reference = build(targets().front(), inputs, by_gather, /*dynamic=*/false);
    AXLE_ASSERT_OK(reference);
    const auto expected = reference->call_plainly(inputs);
    AXLE_ASSERT_OK(expected);
    const Slider slide = [](const auto&... arguments) { return window(arguments...); };
    expect_outputs(inputs, [&](Builder, const Values& x) { return formula(x, slide); }, *expected, tolerance);
  }
};

// With static extents along these axes, whatever the input's are.
Value fixed(Value x, const std::vector<Dim>& dims) {
  for (const Dim& dim : dims) x = slice(x, dim, 0);
  return x;
}

Values with_gradients(Value y, const Values& x) {
  Values results = grad(sum(y * y), x);
  results.push_back(y);
  return results;
}

TEST_P(Windows, TakeTheirOptions) {
  const Dim tap = {"tap", 2};
  const auto rows = [&](const std::vector<Real>& values) {
    return Array(i32, {{"i", std::ssize(values) / 2}, tap}, values);
  };
  expect_outputs(
      {list(i32, {1, 2, 3, 4, 5})},
      [&](Builder, const Values& x) {
        return Values{window(x[0], "i", tap), window(x[0], "i", tap, {.stride = 2, .padding = 1, .fill = -7}),
                      window(x[0], "i", tap, {.padding = 3, .padding_after = 0, .dilation = 3}),
                      window(x[0], "i", tap, {.stride = 1000})};
      },
      {rows({1, 2, 2, 3, 3, 4, 4, 5}), rows({-7, 1, 2, 3, 4, 5}), rows({0, 1, 0, 2, 0, 3, 1, 4, 2, 5}), rows({1, 2})});
}

TEST_P(Windows, AreAsManyAsFitInEachCall) {
  const auto module = trace_module([](Builder b) {
    const Value x = b.input("x", f32, {{"i", up_to(9)}});
    const Value y = dot(window(x, "i", {"tap", 4}, {.stride = 2, .padding_after = 1}),
                        b.constant<float>({1, 2, 4, 8}, {{"tap", 4}}), "tap");
    b.output("y", y);
    b.output("slope", grad(sum(y), x));
  });
  AXLE_ASSERT_OK(module);
  auto executable = Executable::build(*module, GetParam());
  AXLE_ASSERT_OK(executable);
  using Reals = std::vector<Real>;
  for (const auto& [y, slope] : std::vector<std::pair<Reals, Reals>>{
           {{}, {}}, {{}, {0, 0}}, {{7}, {1, 2, 4}}, {{15}, {1, 2, 4, 8}}, {{15, 7}, {1, 2, 5, 10, 4}}}) {
    const auto found = executable->call({list(f32, Reals(slope.size(), 1))});
    AXLE_ASSERT_OK(found);
    EXPECT_TRUE(matches((*found)[0], list(f32, y), [](std::int64_t) { return 0; }));
    EXPECT_TRUE(matches((*found)[1], list(f32, slope), [](std::int64_t) { return 0; }));
  }
}

TEST_P(Windows, EachAxisHasItsOwnFill) {
  expect_as_gathered({noise({{"h", 3}, {"w", 4}})}, [](const Values& x, const Slider& slide) {
    const Value rows = slide(x[0], "h", {"r", 2}, {.padding = 1, .fill = 5});
    return Values{slide(rows, "w", {"c", 3}, {.padding = 2, .fill = 9}), slide(rows, "h", {"c", 2}, {.padding = 1}),
                  slide(rows, "r", {"c", 2}, {.padding = 1, .fill = 5})};
  });
}

TEST_P(Windows, Pool) {
  expect_as_gathered({noise({{"h", 9}, {"w", 12}, {"channel", 11}})}, [](const Values& x, const Slider& slide) {
    const auto patches = [&](std::int64_t size, const WindowOptions& options) {
      return slide(slide(x[0], "h", {"r", size}, options), "w", {"c", size}, options);
    };
    const Value peaks =
        max(patches(3, {.stride = 2, .padding = 1, .fill = -std::numeric_limits<float>::infinity()}), "r", "c");
    const Value means = mean(patches(2, {.stride = 2}), "r", "c");
    return Values{peaks, means, grad(sum(peaks * peaks), x[0]), grad(sum(means * means), x[0])};
  });
}

TEST_P(Windows, GradientsComposeAndStopWhereAsked) {
  const Dim tap = {"tap", 3};
  expect_as_gathered({noise({{"token", 10}, {"channel", 2}}), noise({{"out", 3}, {"channel", 2}, tap})},
                     [&](const Values& x, const Slider& slide) {
                       const Value w = rename(rename(fixed(x[1], {tap}), "channel", "in"), "out", "channel");
                       const Value patches = slide(x[0], "token", tap, {.stride = 2});
                       const Value y = dot(rename(patches, "channel", "in"), w, "in", "tap");
                       const Value by_w = grad(sum(y * y), x[1]);
                       return Values{grad(sum(by_w * by_w), x[0]), grad(sum(y), patches)};
                     });
}

TEST_P(Windows, ConvolveNarrowTypes) {
  const Dim tap = {"tap", 3};
  const Dim in = {"in", 16};
  for (const DType dtype : {bf16, i8}) {
    const auto numbers = [&](const std::vector<Dim>& dims) {
      return Array::tabulate(dtype, dims, [](std::int64_t i) { return i * 7 % 11 - 5; });
    };
    expect_as_gathered(
        {numbers({{"token", 37}, in}), numbers({{"out", 20}, in, tap})}, [&](const Values& x, const Slider& slide) {
          const Value patches = slide(x[0], "token", tap, {.padding = 1, .fill = 2});
          const Value w = fixed(x[1], {tap});
          return Values{dtype == i8 ? dot<std::int32_t>(patches, w, "in", "tap") : dot<float>(patches, w, "in", "tap")};
        });
  }
}

TEST_P(Windows, ConvolveDeepFiltersOnSmallImages) {
  const std::vector<Dim> taps = {{"r", 3}, {"c", 3}};
  expect_as_gathered({noise({{"in", 131}, {"h", 5}, {"w", 4}}), noise({{"out", 16}, {"in", 131}, taps[0], taps[1]})},
                     [&](const Values& x, const Slider& slide) {
                       const Value patches = slide(slide(x[0], "h", taps[0], {}), "w", taps[1], {.padding = 1});
                       return Values{dot(patches, fixed(x[1], taps), "in", "r", "c")};
                     });
}

// AXLE_WINDOW_CASES asks for more of these.
TEST_P(Windows, ConvolveWithRandomShapesAndLayouts) {
  const char* wanted = std::getenv("AXLE_WINDOW_CASES");
  for (int seed = 0; seed < (wanted != nullptr ? std::stoi(wanted) : 3); ++seed) {
    Random random(seed);
    std::vector<Dim> image = {{"in", random.pick({1, 3, 8, 17})}};
    std::vector<Dim> filter = image;
    if (!random.one_in(5)) filter.push_back({"out", random.pick({2, 16, 21, 50})});
    if (random.one_in(3)) image.push_back({"batch", 2});
    std::vector<std::tuple<std::string, Dim, WindowOptions>> slides;
    std::vector<Dim> taps;
    std::vector<std::string> summed = {"in"};
    std::string description = absl::StrFormat("seed %d", seed);
    if (random.one_in(5)) summed.clear();
    for (const std::string axis : {"h", "w"}) {
      const Dim tap = {axis + "_tap", random.pick({1, 2, 3, 3})};
      const WindowOptions options = {random.pick({1, 1, 2, 3}), random.below(4), random.below(3),
                                     random.pick({1, 1, 2})};
      image.push_back({axis, 5 + random.below(axis == "h" ? 4 : 16)});
      filter.push_back(taps.emplace_back(tap));
      summed.push_back(tap.name);
      slides.emplace_back(axis, tap, options);
      absl::StrAppendFormat(&description, "; %s by %d, padding %d and %d, dilation %d", axis, options.stride,
                            options.padding, *options.padding_after, options.dilation);
    }
    const std::vector<Array> inputs = {noise(random.shuffled(image)), noise(random.shuffled(filter))};
    SCOPED_TRACE(description + "; " + inputs[0].type.to_string() + " and " + inputs[1].type.to_string());
    expect_as_gathered(inputs, [&](const Values& x, const Slider& slide) {
      Value patches = seed % 2 == 0 ? x[0] : abs(x[0]);
      for (const auto& [axis, tap, options] : slides) patches = slide(patches, axis, tap, options);
      return with_gradients(dot(patches, fixed(x[1], taps), summed), x);
    });
  }
}

AXLE_ON_EVERY_TARGET(Windows);

}  // namespace
}  // namespace axle::conformance
