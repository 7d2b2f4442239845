// Builds and checks the small programs of the tests that state their results.
#include "tests/conformance/fixture.h"

#include <algorithm>
#include <cmath>

#include "tests/conformance/random.h"

namespace axle::conformance {
namespace {

// Followed by each array again, repeated over several vectors and a tail.
std::vector<Array> with_repeated(const std::vector<Array>& arrays) {
  std::vector<Array> all = arrays;
  for (const Array& array : arrays) {
    all.push_back(
        Array::tabulate(array.type.dtype, {{"repeated", 331}}, [&](i64 i) { return array[i % array.size()]; }));
  }
  return all;
}

absl::StatusOr<Executable> build_within(const Target& target, const std::vector<Array>& inputs, const Formula& formula,
                                        const Bounds& bounds) {
  const auto module = trace_module([&](Builder b) {
    Values x;
    for (const Array& input : inputs) {
      std::vector<Dim> dims = input.type.dims;
      for (Dim& dim : dims) {
        if (bounds.contains(dim.name)) dim.extent = Extent::dynamic(dim.name, bounds.at(dim.name));
      }
      x.push_back(b.input("x" + std::to_string(x.size()), input.type.dtype, dims));
    }
    int position = 0;
    for (const Value& y : formula(b, x)) b.output("y" + std::to_string(position++), y);
  });
  if (!module.ok()) return module.status();
  return Executable::build(*module, target);
}

void expect_results(absl::StatusOr<Executable> executable, const std::vector<Array>& inputs,
                    const std::vector<Array>& expected, const Allowance& allowance) {
  AXLE_ASSERT_OK(executable);
  const auto outputs = executable->call(inputs);
  AXLE_ASSERT_OK(outputs);
  ASSERT_EQ(outputs->size(), expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto allowed = [&](i64 j) { return std::isfinite(expected[i][j]) ? allowance(expected[i][j]) : 0; };
    EXPECT_TRUE(matches((*outputs)[i], expected[i], allowed)) << "output " << i;
  }
}

absl::StatusOr<std::vector<Array>> on_reference(const std::vector<Array>& inputs, const Formula& formula) {
  auto reference = build_within(targets().front(), inputs, formula, {});
  return reference.ok() ? reference->call_plainly(inputs) : reference.status();
}

}  // namespace

absl::StatusOr<Executable> build(const Target& target, const std::vector<Array>& inputs, const Formula& formula,
                                 bool dynamic) {
  Bounds bounds;
  for (const Array& input : inputs) {
    for (const Dim& dim : input.type.dims) bounds[dim.name] = 2 * dim.size() + 100;
  }
  return build_within(target, inputs, formula, dynamic ? bounds : Bounds());
}

Allowance relative_allowance(Real tolerance) {
  return [=](Real expected) { return tolerance * std::max<Real>(1, std::abs(expected)); };
}

void OnTarget::SetUp() {
  if (const std::string reason = why_unavailable(GetParam()); !reason.empty()) GTEST_SKIP() << reason;
}

void OnTarget::expect_outputs(const std::vector<Array>& inputs, const Formula& formula,
                              const std::vector<Array>& expected, Real tolerance) {
  for (const bool dynamic : {false, true}) {
    SCOPED_TRACE(dynamic ? "dynamic extents" : "static extents");
    ASSERT_NO_FATAL_FAILURE(
        expect_results(build(GetParam(), inputs, formula, dynamic), inputs, expected, relative_allowance(tolerance)));
  }
}

void OnTarget::expect_as_reference(const std::vector<Array>& inputs, const Formula& formula, Real tolerance) {
  const auto expected = on_reference(inputs, formula);
  AXLE_ASSERT_OK(expected);
  expect_outputs(inputs, formula, *expected, tolerance);
}

void OnTarget::expect_within(const Bounds& bounds, const std::vector<Array>& inputs, const Formula& formula,
                             const Formula& reference, const Allowance& allowance) {
  const auto expected = on_reference(inputs, reference);
  AXLE_ASSERT_OK(expected);
  expect_results(build_within(GetParam(), inputs, formula, bounds), inputs, *expected, allowance);
}

void OnTarget::expect_in_body_and_tail(const std::vector<Array>& inputs, const Formula& formula,
                                       const std::vector<Array>& expected, Real tolerance) {
  const auto twice = [&](Builder b, const Values& x) {
    const auto middle = x.begin() + std::ssize(inputs);
    Values y = formula(b, {x.begin(), middle});
    for (const Value& repeated : formula(b, {middle, x.end()})) y.push_back(repeated);
    return y;
  };
  expect_outputs(with_repeated(inputs), twice, with_repeated(expected), tolerance);
}

Array list(DType dtype, const std::vector<Real>& values) { return {dtype, {{"i", std::ssize(values)}}, values}; }

Array noise(const std::vector<Dim>& dims, DType dtype, std::uint64_t seed) {
  Random random(seed + (dims.empty() ? 0 : dims.front().size() + 31 * dims.back().size()));
  return Array::tabulate(dtype, dims, [&](std::int64_t) { return static_cast<Real>(random.below(17) - 8) / 8; });
}

Array scalar(DType dtype, Real value) { return {dtype, {}, {value}}; }

}  // namespace axle::conformance
