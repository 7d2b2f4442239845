// The part of running a launch program that all targets share.
#include "runtime/device.h"

#include <string>
#include <utility>

#include "runtime/error.h"
#include "runtime/team.h"

namespace axle::runtime {

void Executor::run_program(const Call& call, void* const* arguments, AxleFault* fault_word) {
  const AxleEntry& entry = device_.variant.entries[call.function];
  workspace_bytes_ = entry.workspace_bytes(call.arguments.extents());
  launches_ = 0;
  profiled_ = profiling;
  profile_.clear();
  static_cast<AxleFrame&>(*this) = {.launch = on_launch,
                                    .weights = call.weights,
                                    .arguments = arguments,
                                    .extents = call.arguments.extents(),
                                    .workspace = reserve_workspace(workspace_bytes_),
                                    .fault = fault_word,
                                    .context = entry.context};
  team_ = call.team;
  if (team_ != nullptr) team_->start();
  entry.run(this);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Executor::on_launch(AxleFrame* frame, const AxleLaunch* launch) noexcept {
  auto& self = static_cast<Executor&>(*frame);
  if (launch->tasks <= 0 || self.failure_) return;
  try {
    if (self.profiled_) {
      const char* kernel =
          launch->kernel == AXLE_ALL_REDUCE ? "all_reduce" : self.device_.variant.kernels[launch->kernel].name;
      self.profile_.push_back({kernel, launch->source, 0, launch->bytes, launch->operations});
    }
    ++self.launches_;
    self.submit(*launch);
  } catch (...) {
    self.failure_ = std::current_exception();
  }
}

void Executor::all_reduce(const AxleLaunch& launch, void* stream) const { team_->all_reduce(launch, stream); }

void Executor::raise(const AxleFault& failed) const {
  if (failed.check == 0) return;
  if (failed.check < 0 || failed.check > device_.program.check_count) {
    fail(AXLE_INTERNAL_ERROR, {"a kernel reported check ", failed.check, ", which the program does not have"});
  }
  const AxleCheckInfo& check = device_.program.checks[failed.check - 1];
  const auto subject = [&](const char* unnamed) {
    return *check.argument == '\0' ? unnamed : join({"'", check.argument, "' holds "});
  };
  const std::string source = *check.source == '\0' ? "" : join({" (", check.source, ")"});
  if (check.kind == AXLE_CHECK_INDEX) {
    fail(AXLE_INDEX_OUT_OF_RANGE,
         {subject("an index is "), failed.value, ", but axis '", check.axis, "' has extent ", failed.bound, source});
  }
  if (check.kind == AXLE_CHECK_RANGE) {
    fail(AXLE_INDEX_OUT_OF_RANGE,
         {subject("a start is "), failed.value, ", but the range from there must lie within axis '", check.axis,
          "' of extent ", failed.bound, source});
  }
  if (check.kind == AXLE_CHECK_DIVISOR) {
    fail(AXLE_DIVISION_BY_ZERO, {subject("a divisor is "), "0 in an integer division", source});
  }
  if (check.kind == AXLE_CHECK_TOP_K) {
    fail(AXLE_SHAPE_MISMATCH,
         {"top_k takes ", failed.value, " elements, but axis '", check.axis, "' has extent ", failed.bound, source});
  }
  fail(AXLE_EMPTY_AXIS, {"axis '", check.axis, "' has extent 0, so it has no argmax or argmin", source});
}

}  // namespace axle::runtime
