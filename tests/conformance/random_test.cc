// Every target against the reference, on seeded random programs.
#include <absl/flags/flag.h>
#include <absl/flags/parse.h>

#include "tests/conformance/fixture.h"
#include "tests/conformance/random_program.h"

ABSL_FLAG(std::int64_t, first_seed, 0, "the seed of the first random program");
ABSL_FLAG(std::int64_t, seeds, 0, "how many random programs each target runs; 0 gives each its usual share");

namespace axle::conformance {
namespace {

// Seeds are dealt out to this many tests, so that shards of the suite take about the same time.
constexpr int group_count = 4;

i64 seed_count(const Target& target) {
  if (const i64 seeds = absl::GetFlag(FLAGS_seeds); seeds > 0) return seeds;
  if (target.target == AXLE_REFERENCE || !target.cpu_variants.empty()) return 60;
  return target.target == AXLE_CPU ? 200 : 100;
}

class RandomPrograms : public testing::TestWithParam<std::tuple<int, Target>> {
 protected:
  static const Target& target() { return std::get<Target>(GetParam()); }

  void compare(const RandomProgram& program, const lower::Module& module) {
    const auto bounded = lower::Module::from_graph(program.with_bounds);
    AXLE_ASSERT_OK(bounded);
    auto reference = Executable::build(*bounded, targets().front(), program.weights);
    AXLE_ASSERT_OK(reference);
    auto executable = Executable::build(module, target(), program.weights);
    AXLE_ASSERT_OK(executable);
    for (const std::vector<Array>& inputs : program.calls) {
      std::string call = "called on";
      for (const Array& input : inputs) call += " " + input.type.to_string();
      SCOPED_TRACE(call);
      const auto expected = reference->call_plainly(inputs);
      AXLE_ASSERT_OK(expected);
      const auto found = executable->call(inputs);
      AXLE_ASSERT_OK(found);
      for (std::size_t i = 0; i < found->size(); ++i) {
        const std::optional<std::size_t> position = program.bounds[i];
        const Array* bound = position && target().target != AXLE_REFERENCE ? &(*expected)[*position] : nullptr;
        ASSERT_TRUE(matches((*found)[i], (*expected)[i], [&](i64 j) { return bound ? (*bound)[j] : 0; })) << "y" << i;
        if (bound != nullptr) tally(*bound);
      }
    }
  }

  void tally(const Array& bound) {
    i64 unbounded = 0;
    for (i64 i = 0, count = bound.size(); i < count; ++i) unbounded += bound[i] == infinity ? 1 : 0;
    inexact_outputs_ += 1;
    unchecked_outputs_ += static_cast<double>(unbounded) / static_cast<double>(std::max<i64>(bound.size(), 1));
  }

  double inexact_outputs_ = 0;
  double unchecked_outputs_ = 0;
};

// On the reference itself this tests that the text of a module means exactly what the module does.
TEST_P(RandomPrograms, AgreeWithTheReference) {
  if (const std::string reason = why_unavailable(target()); !reason.empty()) GTEST_SKIP() << reason;
  const i64 first = absl::GetFlag(FLAGS_first_seed);
  for (i64 seed = first + std::get<int>(GetParam()); seed < first + seed_count(target()); seed += group_count) {
    SCOPED_TRACE("--first_seed=" + std::to_string(seed) + " --seeds=1");
    const auto program = random_program(seed);
    AXLE_ASSERT_OK(program);
    auto module = lower::Module::from_graph(program->graph);
    AXLE_ASSERT_OK(module);
    const auto text = module->dump(lower::Stage::axle, {});
    AXLE_ASSERT_OK(text);
    if (target().target == AXLE_REFERENCE) module = lower::Module::parse(*text, "model.mlir");
    AXLE_ASSERT_OK(module) << "\n" << *text;

    const testing::TestResult& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
    const int earlier_failures = result.total_part_count();
    compare(*program, *module);
    EXPECT_TRUE(result.total_part_count() == earlier_failures) << "seed " << seed << " is this program:\n" << *text;
  }
  EXPECT_LE(unchecked_outputs_, 4 + inexact_outputs_ / 10) << "too many bounds are infinite for the test to mean much";
}

INSTANTIATE_TEST_SUITE_P(, RandomPrograms,
                         testing::Combine(testing::Range(0, group_count), testing::ValuesIn(targets())),
                         [](const auto& info) {
                           return std::to_string(std::get<int>(info.param)) + "_" + std::get<Target>(info.param).name;
                         });

}  // namespace
}  // namespace axle::conformance

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  absl::ParseCommandLine(argc, argv);
  return RUN_ALL_TESTS();
}
