// Seeded random programs that update state, against the reference. They compute in integers, so any difference is an
// overwrite that came too early or after a failed check.
#include "tests/conformance/fixture.h"
#include "tests/conformance/random.h"

namespace axle::conformance {
namespace {

// Every value is a square matrix, so that any may follow any.
class UpdateGenerator {
 public:
  UpdateGenerator(Builder b, Random& random, i64 side) : b_(b), random_(random), dims_{{"i", side}, {"j", side}} {}

  void generate() {
    terms_.push_back(b_.input("x", DType::i32, dims_));
    ids_ = b_.input("ids", DType::i32, {dims_[0]});
    Values states;
    const Builder peek = b_.function("peek");
    for (const char* name : {"a", "b", "c"}) {
      states.push_back(b_.state(name, DType::i32, random_.shuffled(dims_)));
      peek.output(name, terms_.emplace_back(states.back()));
    }
    for (const Value& state : states) {
      Value value = random_.one_in(5) ? any() : state;
      for (i64 moves = random_.below(4); moves > 0; --moves) value = terms_.emplace_back(move(value));
      b_.update(state, value);
    }
    for (i64 i = random_.below(3); i > 0; --i)
      b_.output("y" + std::to_string(i), random_.one_in(2) ? any() : move(any()));
  }

 private:
  Value any() { return random_.pick(terms_); }

  Value move(const Value& x) {
    const Value other = random_.one_in(3) ? terms_[0] : any();
    const std::string axis = random_.pick(dims_).name;
    switch (random_.below(13)) {
      case 0:
        return x + sum(other, axis);
      case 1:
        return rename(rename(rename(x, "i", "k"), "j", "i"), "k", "j") + other;
      case 2:
        return gather(x, ids_, "i");
      case 3:
        return write(x, max(other, "j"), "j", ids_);
      case 4:
        return write(x, max(other, axis) + 1, axis, 1);
      case 5:
        return gather(concat(axis, x, other), 2 * b_.iota(x.dim(axis)), axis);
      case 6:
        return scatter_add(x, ids_, other, "i");
      case 7:
        return cumsum(x, axis);
      case 8:
        return x - dot(rename(other, "j", "k"), rename(any(), "i", "k"), "k");
      case 9:
        return write(x, dot(other, ids_, "i"), "i", max(ids_));
      case 10:
        // It fails for some data.
        return other + 1000 / (sum(x) % 7 + 1);
      default:
        return 3 * x + other;
    }
  }

  Builder b_;
  Random& random_;
  std::vector<Dim> dims_;
  Values terms_;
  Value ids_;
};

using RandomUpdates = OnTarget;

TEST_P(RandomUpdates, AgreeWithTheReference) {
  const int seeds = GetParam().name == "cpu" ? 40 : 12;
  for (int seed = 0; seed < seeds; ++seed) {
    Random random(seed);
    const i64 side = random.pick<i64>({3, 37, 70});
    auto module = trace_module([&](Builder b) { UpdateGenerator(b, random, side).generate(); });
    AXLE_ASSERT_OK(module);
    const auto text = module->dump(lower::Stage::axle, {});
    AXLE_ASSERT_OK(text);
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + *text);
    auto reference = Executable::build(*module, targets().front());
    AXLE_ASSERT_OK(reference);
    module = lower::Module::parse(*text, "model.mlir");
    AXLE_ASSERT_OK(module);
    auto executable = Executable::build(*module, GetParam());
    AXLE_ASSERT_OK(executable);
    const auto compare = [&](const std::vector<Array>& inputs, i64 function) {
      const auto expected = reference->call(inputs, function);
      const auto found = executable->call(inputs, function);
      ASSERT_EQ(found.ok(), expected.ok()) << found.status() << ", not " << expected.status();
      for (std::size_t i = 0; found.ok() && i < found->size(); ++i) {
        ASSERT_TRUE(matches((*found)[i], (*expected)[i], [](i64) { return 0; }))
            << "function " << function << ", output " << i;
      }
    };
    for (int call = 0; call < 4; ++call) {
      const auto below = [&](i64 bound) { return [&random, bound](i64) { return random.below(bound); }; };
      Array ids = Array::tabulate(DType::i32, {{"i", side}}, below(side));
      if (call == 2) ids.set(1, side);
      ASSERT_NO_FATAL_FAILURE(compare({Array::tabulate(DType::i32, {{"i", side}, {"j", side}}, below(100)), ids}, 0));
      ASSERT_NO_FATAL_FAILURE(compare({}, 1));
    }
  }
}

AXLE_ON_EVERY_TARGET(RandomUpdates);

}  // namespace
}  // namespace axle::conformance
