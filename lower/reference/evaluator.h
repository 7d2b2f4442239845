// Evaluates a function one whole tensor at a time.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include <axle/abi.h>
#include <axle/graph.h>

namespace axle::lower::reference {

// A position in AxleFrame.arguments or in AxleFrame.weights.
struct Argument {
  std::int64_t position;
};
struct Weight {
  std::int64_t position;
};
// An order or a broadcast.
struct Arrange {};

struct Step {
  using Op = std::variant<Argument, Weight, graph::Full, graph::Constant, graph::Iota, graph::ExtentOf, graph::Map,
                          graph::Reduce, graph::Dot, graph::Gather, graph::Slice, graph::Split, graph::Merge,
                          graph::Rename, Arrange>;

  Op op;
  // Positions of earlier steps.
  std::vector<std::size_t> operands;
  TensorType type;
  // If the step can fail, the AxleFault.check that reports it.
  std::int64_t check = 0;
};

// Whether it is a gather, a slice, an integer division or remainder, or an argmax or argmin.
bool can_fail(const Step& step);

struct Function {
  std::vector<Step> steps;
  std::int64_t input_count = 0;
  // The step of each output.
  std::vector<std::size_t> outputs;
  // In the order of AxleFrame.extents.
  std::vector<Extent> dynamic_extents;
};

// Writes the outputs, or else the frame's fault.
void evaluate(const Function& function, const AxleFrame& frame);

}  // namespace axle::lower::reference
