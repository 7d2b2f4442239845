// What the compiler made of a model, as plain data for people to look at: its ops, the launches that they became, and
// the code of those. Things refer to one another by position. All text but a file's path is valid UTF-8.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <axle/extent.h>

namespace axle::lower::outline {

inline constexpr int none = -1;

struct File {
  // As the model's locations spell it.
  std::string path;
  std::string name;
};

struct Place {
  int file = none;
  unsigned line = 0;
};

// The ops in the body of another come right after it, and only they have operands.
struct Op {
  std::string name;
  // As in `over channel`, or the name of a weight.
  std::string detail;
  std::string type;
  std::vector<int> operands;
  int parent = none;
  bool has_body = false;
  // The body of any other op is a layer's formula.
  bool is_loop = false;
  Place place;
};

struct Buffer {
  // input, output, param, state, constant or temporary.
  std::string role;
  std::string name;
  std::string type;
  // Of a temporary.
  Extent bytes;
  Extent offset;
};

struct Loop {
  std::string name;
  Extent extent;
  // parallel, reduced or serial.
  std::string role;
};

// Part of a launch program: a launch, or a loop or a branch around the steps that name it as their parent.
struct Step {
  std::string kind;
  int parent = none;
  Place place;
  // What a launch computes, with `$0` for the first of its buffers; a branch's condition; or a loop's description.
  std::string formula;

  // Of a loop. In each round, the dynamic extent called `variable` is at most `length`.
  Extent rounds = 1;
  std::string variable;
  Extent length;

  // Of a launch.
  std::vector<Loop> loops;
  std::vector<int> buffers;
  std::vector<int> reads;
  std::vector<int> writes;
  std::vector<int> ops;
  // From the stage `tiles` on.
  int kernel = none;
  Extent tasks;
  Extent bytes;
  Extent operations;
};

struct Function {
  std::string name;
  std::vector<Op> ops;
  std::vector<Extent> extents;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  Extent workspace;
};

struct Kernel {
  std::string name;
  std::int64_t threads = 1;
  // By the name of the stage.
  std::map<std::string, std::string> code;
};

struct Outline {
  std::string model;
  std::string variant;
  std::vector<File> files;
  std::vector<Function> functions;
  std::vector<Kernel> kernels;
};

}  // namespace axle::lower::outline
