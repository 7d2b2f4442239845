// Philox, random tensors, dropout and initialisers.
#include <algorithm>
#include <cmath>
#include <numbers>

#include <axle/philox.h>
#include <gmock/gmock.h>

#include "tests/conformance/session_fixture.h"

namespace axle::conformance {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using RandomOps = InSession;

// From the known answers of Random123.
TEST(Philox, GivesThePublishedVectors) {
  EXPECT_THAT(philox::block(0, 0, 0), ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(philox::block(-1, -1, -1), ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(philox::block(0x299f31d0a4093822, 0x85a308d3243f6a88, 0x0370734413198a2e),
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST_P(RandomOps, KernelsGiveThePublishedVectors) {
  const auto words = [](std::uint64_t a, std::uint64_t b, std::uint64_t c) {
    const auto real = [](std::uint64_t bits) { return static_cast<Real>(static_cast<i64>(bits)); };
    return list(DType::i64, {real(a), real(b), real(c)});
  };
  expect_in_body_and_tail(
      {words(0, -1, 0x299f31d0a4093822), words(0, -1, 0x85a308d3243f6a88), words(0, -1, 0x0370734413198a2e)},
      [](Builder, const Values& x) { return Values{detail::map<"philox", ScalarOp::philox>({}, x[0], x[1], x[2])}; },
      {words(0xe169c58d6627e8d5, 0x41c83b0e408f276d, 0x94fdccebd16cfe09)});
}

TEST_P(RandomOps, DependOnNeitherTargetNorLayout) {
  expect_as_reference({noise({{"a", 7}, {"b", 37}})}, [](Builder b, const Values& x) {
    const std::vector<Dim> dims = x[0].type().dims;
    return Values{order(b.uniform<f32>(dims), "b", "a"), b.uniform<bf16>(dims), b.uniform<f64>(dims),
                  b.normal<f32>(dims)};
  });
}

// The least, the greatest, the mean and the standard deviation.
void output_statistics(Builder b, const std::string& name, Value x) {
  const nn::Statistics all = nn::statistics(x);
  int number = 0;
  for (const Value one : {all.min, all.max, all.mean, all.stddev}) b.output(name + std::to_string(number++), one);
}

void expect_uniform(const Real* found, double low, double high) {
  const double width = high - low;
  EXPECT_THAT(std::vector<double>(found, found + 4),
              ElementsAre(DoubleNear(low + width / 500, width / 500), DoubleNear(high - width / 400, width / 400),
                          DoubleNear(low + width / 2, width / 100), DoubleNear(width / std::sqrt(12), width / 100)));
}

void expect_normal(const Real* found, double mean, double stddev) {
  EXPECT_THAT(std::vector<double>(found, found + 4),
              ElementsAre(DoubleNear(mean - 4 * stddev, stddev), DoubleNear(mean + 4 * stddev, stddev),
                          DoubleNear(mean, stddev / 30), DoubleNear(stddev, stddev / 40)));
}

TEST_P(RandomOps, HaveTheirDistributionsAndAreFreshAtEachCall) {
  load([](Builder b) {
    const Value x = b.uniform<f32>(Dim{"i", 12000});
    output_statistics(b, "uniform", x);
    output_statistics(b, "narrow", b.uniform<bf16>({x.dim("i")}));
    output_statistics(b, "normal", b.normal<f32>(x.dim("i")));
    output_statistics(b, "drawn", init::draw(b, init::uniform(2, 5), x));
    b.output("covariance", mean((x - 0.5) * (b.uniform<f32>(x.dim("i")) - 0.5)));
  });
  const Reals first = call();
  ASSERT_EQ(first.size(), 17);
  expect_uniform(first.data(), 0, 1);
  EXPECT_EQ(first[5], 255.0 / 256);
  expect_normal(&first[8], 0, 1);
  expect_uniform(&first[12], 2, 5);
  EXPECT_LT(std::abs(first[16]), 0.003);
  const Reals second = call();
  EXPECT_NE(second, first);
  reset();
  EXPECT_EQ(call(), first);
  save_and_load();
  EXPECT_EQ(call(), second);
}

TEST_P(RandomOps, DropoutAndItsGradientHaveOneMask) {
  load([](Builder b) {
    const Value x = b.input("x", DType::f32, {{"i", up_to(5000)}});
    const Value y = nn::dropout(b, x, 0.75);
    b.output("kept", mean(cast<f32>(y == x * 4)));
    b.output("dropped", mean(cast<f32>(y == 0)));
    b.output("difference", max(abs(grad(sum(y), x) * x - y)));
    b.output("none", max(nn::dropout(b, x, 1)));
  });
  const Reals found = call({Array(DType::f32, {{"i", 4000}}, {1, 2, 3})});
  EXPECT_THAT(std::vector<double>(found.begin(), found.end()),
              ElementsAre(DoubleNear(0.25, 0.025), DoubleNear(0.75, 0.025), 0, 0));
}

TEST_P(RandomOps, InitialisersHaveTheirDistributions) {
  load([](Builder b) {
    const std::vector<Dim> dims = {{"out", 300}, {"in", 25}, {"tap", 2}};
    int number = 0;
    for (const init::Initialiser& each :
         {init::uniform(-2, 3), init::kaiming_uniform(), init::kaiming_uniform("in").with_gain(3), init::normal(1, 2),
          init::he("in", "tap"), init::xavier("in", "out"), init::xavier(), init::constant(1.5)}) {
      const std::string name = "w" + std::to_string(number++);
      output_statistics(b, name, b.param("p." + name, DType::f32, each, dims));
    }
    b.output("count", b.state<i32>("count", init::constant(7)));
  });
  const Reals found = call();
  ASSERT_EQ(found.size(), 33);
  expect_uniform(found.data(), -2, 3);
  expect_uniform(&found[4], -std::sqrt(0.02), std::sqrt(0.02));
  expect_uniform(&found[8], -0.6, 0.6);
  expect_normal(&found[12], 1, 2);
  expect_normal(&found[16], 0, 0.2);
  expect_normal(&found[20], 0, std::sqrt(2.0 / 325));
  expect_normal(&found[24], 0, std::sqrt(2.0 / 350));
  EXPECT_THAT(Reals(found.begin() + 28, found.end()), ElementsAre(1.5, 1.5, 1.5, 0, 7));
}

TEST_P(RandomOps, InitialisersFollowSeedAndNameAndNeverHideAMissingWeight) {
  load([](Builder b) {
    for (const char* name : {"head", "header"}) b.output(name, b.scope(name).param<f32>("w", init::normal()));
    b.output("fresh", b.uniform<f32>());
  });
  const auto reload = [&](const AxleModelOptions& options) {
    replace_sessions([&](runtime::Session&) -> runtime::Result<runtime::Session> {
      const auto model = runtime::Model::load(executable_->program(), options);
      return model.ok() ? runtime::Session::create(*model) : model.status();
    });
    return call();
  };
  const Reals first = call();
  EXPECT_NE(first[0], first[1]);
  AxleModelOptions options{};
  EXPECT_EQ(reload(options), first);
  options.seed = 5;
  const Reals seeded = reload(options);
  for (int i = 0; i < 3; ++i) EXPECT_NE(seeded[i], first[i]);

  float value = 9;
  const AxleNamedTensor given = {"head.w", {&value, AXLE_F32, 0, nullptr}};
  const char* allowed = "head";
  options = {nullptr, &given, 1, 0, 0, &allowed, 1, 0};
  EXPECT_THAT(
      std::string(runtime::Model::load(executable_->program(), options).status().message()),
      HasSubstr(
          "param 'header.w' is f32 [], but the given weights have no tensor of that name; to use its initialiser"));
  allowed = "header";
  EXPECT_THAT(reload(options), ElementsAre(9, first[1], first[2]));
}

AXLE_ON_EVERY_TARGET(RandomOps);

}  // namespace
}  // namespace axle::conformance
