// The subcommands, and the flags that they read.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <axle/abi.h>

#include "lower/compiler.h"

namespace axle::command {

enum class Format { text, dot, html };

struct Flags {
  // Several only if all are C++ sources.
  std::vector<std::string> files;
  std::string model;
  std::string weights;
  std::vector<std::string> allow_missing;
  std::string config;
  std::vector<std::string> settings;
  std::optional<AxleTarget> target;
  std::optional<DType> precision;
  std::vector<std::string> cpu_variants;
  std::string shard;
  std::string gpu_variant;
  std::int64_t threads = 0;
  bool verify_each = false;
  bool time_passes = false;

  // dump. The trace comes before all of the compiler's stages.
  std::optional<lower::Stage> stage = lower::Stage::axle;
  Format format = Format::text;

  // compile
  std::string out;
  std::string name;
  std::string depfile;
  bool shared = false;
  bool no_runtime = false;

  // dump, run and bench
  std::string function;

  // run and bench
  std::string inputs;
  std::string outputs;
  std::string save;
  std::optional<std::int64_t> repeat;
  std::uint64_t seed = 0;
  bool json = false;
};

void check(const Flags& flags);
void dump(const Flags& flags);
void compile(const Flags& flags);
void run(const Flags& flags);
void bench(const Flags& flags);

}  // namespace axle::command
