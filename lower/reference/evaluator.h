// Evaluates a function one whole tensor at a time.
#pragma once

#include <cstdint>
#include <optional>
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

// The steps after it, up to the one at `end`, are the body of a scan. From there on stand the scan's results.
struct Loop {
  Extent extent;
  bool reverse = false;
  std::size_t end = 0;
  // Steps of the body. The operand of a carry is its first value.
  std::vector<std::size_t> positions = {};
  std::vector<std::size_t> carries = {};
  std::vector<std::size_t> nexts = {};
  std::vector<std::size_t> stacked = {};
};
// A position, a carry or a result, which its loop sets.
struct OfLoop {};

struct Step {
  using Op = std::variant<Argument, Weight, graph::Full, graph::Constant, graph::Iota, graph::ExtentOf, graph::Map,
                          graph::Reduce, graph::Dot, graph::Gather, graph::Scatter, graph::Cumsum, graph::TopK,
                          graph::Write, graph::Concat, graph::Slice, graph::Split, graph::Merge, graph::Window,
                          graph::Rename, Arrange, Loop, OfLoop>;

  Op op;
  // Positions of earlier steps.
  std::vector<std::size_t> operands;
  TensorType type;
  // If the step can fail, the AxleFault.check that reports it.
  std::int64_t check = 0;
};

// Whether it is a gather, slice, scatter or write, an integer division or remainder, an argmax or argmin, or a top_k.
bool can_fail(const Step& step);

struct Update {
  std::int64_t weight;
  TensorType type;  // the weight's
  std::size_t step;
};

struct Function {
  std::vector<Step> steps;
  std::int64_t input_count = 0;
  // The step of each output.
  std::vector<std::size_t> outputs;
  // In the order of AxleFrame.extents.
  std::vector<Extent> dynamic_extents;
  std::vector<Update> updates;
  // The weight that is AXLE_STATE_EXTENTS, and the extents that the function sets in it.
  std::int64_t extents_weight = 0;
  std::vector<std::optional<Extent>> state_extents;
};

// Writes the outputs and the updates, or else the frame's fault.
void evaluate(const Function& function, const AxleFrame& frame);

}  // namespace axle::lower::reference
