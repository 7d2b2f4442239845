// Calls two models through their typed interfaces, and prints what they give. Its argument is small's weights file.
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "small.h"
#include "union.h"

namespace {

using axle::f32;
using axle::runtime::View;

#ifdef PERMUTE_AXES
using Matrix = View<const f32, "column", "row">;
#else
using Matrix = View<const f32, "row", "column">;
#endif

static_assert(axle::models::small::extents::column == 3 && axle::models::union_::extents::int_ == 4);

constexpr std::array<f32, 6> x = {1, 2, 3, 4, 5, 6};

void require(const axle::runtime::Status& status) {
  if (status.ok()) return;
  std::puts(status.message());
  std::exit(1);
}

void call_small(const char* weights) {
  const auto model = axle::models::small::Model::load(weights);
  require(model.status());
  auto original = axle::models::small::Session::create(*model);
  require(original.status());
  auto session = original->copy();
  require(session.status());

  std::array<f32, 6> y{};
  f32 total = 0;
  require(session->forward_host(Matrix(x.data(), 2, 3), View<f32, "row", "column">(y.data(), 2, 3), &total));
  std::printf("y %g %g total %g\n", y[0], y[5], total);
  std::puts(session->forward(Matrix(x.data(), 3, 2), View<f32, "row", "column">(y.data(), 3, 2), &total).message());
}

void call_union() {
  const f32 ten = 10;
  const View<const f32> view(&ten);
  const AxleNamedTensor weight = {union_program.weights[0].name, view.tensor()};
  AxleModelOptions options{};
  options.weights = &weight;
  options.weight_count = 1;
  const auto model = axle::models::union_::Model::load(options);
  require(model.status());
  auto session = axle::models::union_::Session::create(*model);
  require(session.status());

  const View<const f32, "int"> pair(x.data(), 2);
  std::array<f32, 3> results{};
  require(session->default_(pair, &x[2], &results[0]));
  require(session->reset_(pair, &x[2], &results[1]));
  require(session->errno_(pair, &x[2], &results[2]));
  require(session->reset());
  std::printf("default %g reset %g errno %g\n", results[0], results[1], results[2]);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  call_small(argv[1]);
  call_union();
}
