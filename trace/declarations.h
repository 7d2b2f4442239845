// What a model declares through its builders: functions, their arguments, scopes, params and state.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <axle/builder.h>

#include "recorder.h"

namespace axle::detail {

// A declaration with a bad name is reported and then made all the same, so that the program runs on with true types.
class Declarations {
 public:
  explicit Declarations(Recorder& recorder);

  // For the default function, in no scope.
  Builder root() const { return {recorder_.number(), 0, 0}; }
  // Whether the builder is of this trace, which every other method needs.
  bool accepts(const Call& call, Builder builder);

  // The name with the builder's scopes before it.
  std::string full_name(Builder builder, std::string_view name) const {
    return scopes_[builder.scope_].prefix + std::string(name);
  }

  bool is_declared(Builder builder, std::string_view name) const {
    return builder.trace_ == recorder_.number() && params_.contains(full_name(builder, name));
  }

  Builder function(const Call& call, Builder builder, std::string_view name);
  Builder scope(const Call& call, Builder builder, std::string_view name);
  Value input(const Call& call, Builder builder, std::string_view name, const TensorType& type);
  void output(const Call& call, Builder builder, std::string_view name, Value x);
  Value param(const Call& call, Builder builder, std::string_view name, const TensorType& type, bool is_state,
              const AxleInitial& initial);
  void update(const Call& call, Builder builder, Value x, Value value);
  std::vector<NamedValue> params() const;

  // For the same function.
  Builder unscoped(Builder builder) const { return {builder.trace_, builder.function_, 0}; }
  // The seed, and an i64 that no other random op has in any call.
  std::array<Value, 2> next_random_stream(const Call& call, Builder builder);
  // The number of the counters for an optimiser of these params. Functions that train the same params share one.
  std::size_t choose_optimiser(Builder builder, const std::vector<graph::NodeId>& params);

  // Checks what only the whole model shows, and drops the default function if it is unused.
  void finish(const Call& call);

 private:
  struct Function {
    // Empty while the default function is unused.
    std::optional<Source> source;
    bool is_named = false;
    std::set<std::string> arguments = {};
    // The inputs' dynamic extents, under their axis names and under their origins.
    std::map<std::string, Dim> dynamic = {};
    std::set<graph::NodeId> updated = {};
    std::int64_t random_ops = 0;
    std::set<std::size_t> optimisers = {};
  };
  struct Scope {
    std::string prefix;
    std::int64_t depth = 0;
  };

  void add_argument(const Call& call, Builder builder, std::string_view name);
  void add_dynamic(const Call& call, Function& function, const Dim& dim);
  void check_extents(const graph::Function& function, const Function& declared);

  Recorder& recorder_;
  // The first optimiser of each trained param.
  std::map<graph::NodeId, std::size_t> optimiser_of_;
  std::size_t optimiser_count_ = 0;
  // As in Graph::functions.
  std::vector<Function> functions_;
  std::map<std::string, std::size_t> function_positions_;
  std::vector<Scope> scopes_;
  std::map<std::string, Value> params_;
  std::vector<Extent> state_extents_;
};

Declarations& current_declarations();

}  // namespace axle::detail
