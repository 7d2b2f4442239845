// Keeps the sessions of a sharded model in step. Before a call starts, the ranks meet twice: to learn one another's
// parts, and to tell that they are ready. After that only a check can fail, and all ranks compute the same checks.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <axle/ranks.h>

#include "runtime/device.h"
#include "runtime/error.h"

namespace axle::runtime {

class Team {
 public:
  // Null for a program that is not sharded. Fails unless there are ranks just for one that is.
  static std::unique_ptr<Team> make(const AxleProgram& program, const AxleRanks* ranks);
  Team(const AxleProgram& program, const AxleRanks& ranks);

  // By default, ranks that run on the same processors divide them.
  AxleSessionOptions share_processors(AxleSessionOptions options) const;
  // Fails on all ranks unless their new sessions are alike.
  void compare_weights(void* const* weights, Executor& executor, const char* variant);

  // The first meeting. Nothing if the function has no input with the axis.
  std::optional<Placement> place(i64 function, const AxleTensor* arguments, i64 count);
  // The inputs without the axis, which the second meeting compares. `device` is null if they are in host memory.
  void note_shared_inputs(const Arguments& arguments, Executor* device);
  // The second meeting.
  void start();
  // Runs the rest of a call, or a wait for earlier ones, and sees to it that no rank is left waiting if it fails.
  void run(const auto& body) {
    const Status status(guarded(body));
    if (!status.ok()) pass_on(status);
  }

  void all_reduce(const AxleLaunch& launch, void* stream) const;
  void abandon() const;

  // Since the session was made or reset. Sessions that differ in this hold different weights.
  struct History {
    i64 calls = 0;
    i64 reported_checks = 0;

    bool operator==(const History&) const = default;
  };
  History history;

 private:
  // What a rank brings to a meeting.
  struct Vote {
    i64 failure;  // AxleStatusKind
    i64 fingerprint;
    i64 function;
    History history;
    i64 part;
    i64 facts;  // their hash
  };
  // The first of the facts in which a rank differs from rank 0.
  struct Difference {
    i64 fact;
    i64 rank;
    i64 value;
    i64 first_value;
  };

  // Fails on all ranks if any has failed or is out of step. Otherwise it compares `facts_`.
  std::optional<Difference> meet(const Status& own, i64 part = 0);
  [[noreturn]] void fail_together(const Status& own, i64 rank);
  [[noreturn]] void pass_on(const Status& status);
  void all_gather(const void* own, void* all, i64 bytes) const;
  i64 hash_on_device(const void* data, i64 bytes, Executor& executor);
  std::string activity(i64 function) const;

  const AxleProgram& program_;
  const AxleRanks& ranks_;
  std::vector<Vote> votes_;
  std::vector<i64> facts_;
  std::vector<char> downloaded_;
  Arguments inputs_;
  i64 function_ = -1;
  // Before, at and after the second meeting. What fails at a meeting fails on all ranks.
  enum class Phase { awaited, meeting, under_way } phase_ = Phase::under_way;
};

}  // namespace axle::runtime
