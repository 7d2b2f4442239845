// --precision, and dots of narrow types, on every target and every CPU variant that this machine runs.
#include <cmath>

#include <gmock/gmock.h>

#include "tests/conformance/random.h"
#include "tests/conformance/session_fixture.h"

namespace axle::conformance {
namespace {

using enum DType;

std::vector<Target> all_targets() {
  std::vector<Target> all;
  std::ranges::copy_if(targets(), std::back_inserter(all),
                       [](const Target& target) { return target.target != AXLE_CPU || target.name == "aarch64"; });
  for (const std::string& variant : lower::all_cpu_variants()) {
    std::string name = variant;
    std::ranges::replace(name, '-', '_');
    all.push_back({name, AXLE_CPU, {variant}});
  }
  return all;
}

Array smooth_noise(const std::vector<Dim>& dims, std::uint64_t seed = 0) {
  Random random(seed);
  return Array::tabulate(f32, dims, [&](std::int64_t) { return random.between(-1, 1); });
}

class Precision : public InSession {
 protected:
  static absl::StatusOr<Executable> build_on(Target target, DType precision, const std::function<void(Builder)>& body,
                                             const Weights& weights) {
    target.precision = precision;
    const auto module = trace_module(body);
    return module.ok() ? Executable::build(*module, target, weights) : module.status();
  }

  void load(DType precision, const std::function<void(Builder)>& body, const Weights& weights) {
    executable_ = build_on(GetParam(), precision, body, weights);
    AXLE_ASSERT_OK(executable_);
  }

  // Relative to the largest element, each output is near the reference's, and a little off what f32 gives.
  void expect_near(DType precision, const std::function<void(Builder)>& body, const Weights& weights,
                   const std::vector<std::vector<Array>>& calls, Real rounding) {
    load(precision, body, weights);
    for (const auto& [other, tolerance] : {std::pair(precision, Real{1e-4}), std::pair(f32, rounding)}) {
      auto reference = build_on(targets().front(), other, body, weights);
      AXLE_ASSERT_OK(reference);
      for (const std::vector<Array>& inputs : calls) {
        const auto found = executable_->call(inputs);
        const auto expected = reference->call_plainly(inputs);
        AXLE_ASSERT_OK(found);
        AXLE_ASSERT_OK(expected);
        for (std::size_t i = 0; i < found->size(); ++i) {
          Real largest = 0;
          for (std::int64_t j = 0; j < (*expected)[i].size(); ++j)
            largest = std::max(largest, std::abs((*expected)[i][j]));
          EXPECT_TRUE(
              matches((*found)[i], (*expected)[i], [&, share = tolerance](std::int64_t) { return share * largest; }))
              << "output " << i << " against " << name_of(other);
        }
        if (other == f32) {
          EXPECT_NE(found->front().bytes, expected->front().bytes);
        }
      }
    }
  }
};

void linear(Builder b, const std::vector<Dim>& dims) {
  const Value w = b.param("w", f32, dims);
  b.output("y", dot(b.input("x", f32, {{"token", up_to(64)}, w.dim("in")}), w, "in"));
}

TEST_P(Precision, Int8HasAScaleForEachRowAndEachToken) {
  const Array w(f32, {{"out", 2}, {"in", 3}}, {1, -2, 0.5, 0, 0, 0});
  const Array x(f32, {{"token", 2}, {"in", 3}}, {0.5, 1, -4, 0, 0, 0});
  const auto body = [&](Builder b) { linear(b, w.type.dims); };
  const auto expect_values = [&] {
    const Reals y = call({x});
    EXPECT_THAT(std::vector<double>(y.begin(), y.end()),
                testing::ElementsAre(testing::DoubleNear(-3.523591, 2e-6), 0, 0, 0));
  };
  load(i8, body, {{"w", w}});
  expect_values();
  const Array levels(i8, w.type.dims, {64, -127, 32, 0, 0, 0});
  load(i8, body, {{"w", levels}, {"w_scale", Array(f32, {{"out", 2}}, {63.5, 1})}});
  expect_values();
  EXPECT_THAT(build_on(GetParam(), i8, body, {{"w", levels}}).status().message(), testing::HasSubstr("'w_scale'"));
  EXPECT_THAT(build_on(GetParam(), i8, body, {{"w", Array(f32, w.type.dims, {1, nan})}}).status().message(),
              testing::HasSubstr("param 'w' holds an infinity or a NaN"));
}

TEST_P(Precision, ServesThinAndFatDotsAndATiedTable) {
  for (const auto& [precision, rounding] : {std::pair(bf16, 1e-2), std::pair(f16, 1e-3), std::pair(i8, 2e-2)}) {
    for (const Dim& depth : {Dim{"in", 320}, Dim{"in", 36}}) {
      SCOPED_TRACE(std::string(name_of(precision)) + " " + to_string(depth));
      const Dim out = {"out", depth.size() == 36 ? 111 : 259};
      const Array table = smooth_noise(depth.size() == 36 ? std::vector{depth, out} : std::vector{out, depth});
      const auto body = [&](Builder b) {
        linear(b, table.type.dims);
        b.output("rows",
                 gather(b.param("w", f32, table.type.dims), b.constant<axle::i32>({0, 70, 110}, {{"i", 3}}), "out"));
      };
      const std::vector<Array> one = {smooth_noise({{"token", 1}, depth}, 1)};
      expect_near(precision, body, {{"w", table}}, {one, {smooth_noise({{"token", 19}, depth}, 2)}}, rounding);
      const Reals before = call(one);
      save_and_load();
      EXPECT_EQ(call(one), before);
    }
  }
}

TEST_P(Precision, Int8KeepsItsAccuracyBesideAnOutlyingChannel) {
  const Dim depth{"in", 384};
  Array w = smooth_noise({depth, {"out", 256}});
  Array x = smooth_noise({{"token", 3}, depth}, 1);
  for (int i = 0; i < 256; ++i) w.set(i, w[i] / 300);
  for (int i = 0; i < 3; ++i) x.set(i * depth.size(), 300);
  expect_near(i8, [&](Builder b) { linear(b, w.type.dims); }, {{"w", w}}, {{x}}, 1e-2);
}

TEST_P(Precision, Int8WorksWithAShortlist) {
  const Weights weights = {{"d.weight", smooth_noise({{"out", 100}, {"in", 32}})},
                           {"d.bias", smooth_noise({{"out", 100}})}};
  const auto body = [](Builder b) {
    const Value w = b.param("d.weight", f32, {{"out", 100}, {"in", 32}});
    const Value x = b.input("x", f32, {{"in", 32}});
    b.output("all", dot(x, w, "in"));
    b.output("some", dot(x, gather(w, b.input("index", i32, {{"i", up_to(9)}}), "out"), "in"));
  };
  expect_near(i8, body, weights, {{smooth_noise({{"in", 32}}, 1), list(i32, {99, 3, 64})}}, 2e-2);
}

TEST_P(Precision, Int8TakesPickedTokensOfAResult) {
  const Array w = smooth_noise({{"out", 48}, {"in", 320}});
  const auto body = [&](Builder b) {
    const Value x = b.input("x", f32, {{"token", up_to(64)}, {"in", 320}});
    const Value y = dot(x, b.param("w", f32, w.type.dims), "in");
    b.output("picked", gather(y, b.input("index", i32, {{"i", 17}}), "token"));
  };
  expect_near(i8, body, {{"w", w}},
              {{smooth_noise({{"token", 40}, {"in", 320}}, 1), Array(i32, {{"i", 17}}, {39, 0, 7})}}, 2e-2);
}

TEST_P(Precision, GivesLogProbabilitiesOfALinearLayer) {
  const Array w = smooth_noise({{"out", 259}, {"in", 320}});
  const auto body = [&](Builder b) {
    const Value x = b.input("x", f32, {{"batch", up_to(8)}, {"beam", up_to(4)}, {"in", 320}});
    b.output("y", nn::log_softmax(dot(x, b.param("w", f32, w.type.dims), "in"), "out"));
  };
  for (const DType precision : {bf16, i8}) {
    expect_near(precision, body, {{"w", w}},
                {{smooth_noise({{"batch", 1}, {"beam", 1}, {"in", 320}}, 1)},
                 {smooth_noise({{"batch", 7}, {"beam", 3}, {"in", 320}}, 2)}},
                2e-2);
  }
}

TEST_P(Precision, Bf16TrainsF32Params) {
  const Dim token{"token", 130};
  const Array w = smooth_noise({{"in", 132}, {"out", 128}});
  const auto body = [&](Builder b) {
    const Value param = b.param("w", f32, w.type.dims);
    const Value x = b.input("x", f32, {token, param.dim("in")});
    const Value loss = sum(dot(x, param, "in") * b.input("t", f32, {token, param.dim("out")}));
    b.output("dx", grad(loss, x));
    b.output("dw", grad(loss, param));
    b.output("w", param);
    b.update(param, param + 0);
  };
  expect_near(bf16, body, {{"w", w}}, {{smooth_noise({token, {"in", 132}}, 1), smooth_noise({token, {"out", 128}}, 2)}},
              1e-2);
  EXPECT_EQ(executable_->program().weights[0].dtype, AXLE_F32);
}

TEST_P(Precision, OnlyAGpuNarrowsItsCaches) {
  load(bf16,
       [](Builder b) {
         const Value cache = b.state("cache", f32, {{"head", 2}, {"key", 40}});
         const Value x = b.input("x", f32, {{"head", 2}});
         const Value written = write(cache, x, "key", b.input("start", i32, {}));
         b.update(cache, written);
         b.output("y", dot(written, b.full<float>(1, written.type().dims), "key"));
       },
       {});
  const bool is_gpu = GetParam().target == AXLE_CUDA || GetParam().target == AXLE_CUDA_EMULATED;
  const Array x(f32, {{"head", 2}}, {257, 3});
  call({x, scalar(i32, 0)});
  EXPECT_THAT(call({x, scalar(i32, 39)}), testing::ElementsAre(is_gpu ? 512 : 514, 6));
  EXPECT_EQ(executable_->program().weights[0].dtype, is_gpu ? AXLE_BF16 : AXLE_F32);
}

TEST_P(Precision, ProductsOfTheExtremeBytesAreExact) {
  const Dim depth{"in", 64};
  for (const auto& [value, sum] : {std::pair(127, 1032256), std::pair(-128, 1048576)}) {
    const Array w(i8, {{"out", 64}, depth}, {static_cast<Real>(value)});
    load(f32,
         [&](Builder b) {
           b.output("y", dot<axle::i32>(b.input("x", i8, {{"token", up_to(20)}, depth}), b.param("w", i8, w.type.dims),
                                        "in"));
         },
         {{"w", w}});
    for (const int tokens : {1, 17})
      EXPECT_EQ(call({Array(i8, {{"token", tokens}, depth}, {static_cast<Real>(value)})}),
                Reals(std::size_t{64} * tokens, sum));
  }
}

INSTANTIATE_TEST_SUITE_P(, Precision, testing::ValuesIn(all_targets()), testing::PrintToStringParamName());

}  // namespace
}  // namespace axle::conformance
