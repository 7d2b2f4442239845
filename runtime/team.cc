#include "runtime/team.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <string_view>
#include <utility>

#include "runtime/cpu/machine.h"
#include "runtime/panels.h"
#include "runtime/shape.h"

namespace axle::runtime {
namespace {

constexpr i64 no_function = -1;
// Memory is hashed in blocks, so that a device's can pass through a small buffer.
constexpr i64 block_bytes = 1 << 20;

i64 hash_of(const void* data, i64 bytes) {
  return static_cast<i64>(
      std::hash<std::string_view>()({static_cast<const char*>(data), static_cast<std::size_t>(bytes)}));
}

i64 hash_in_blocks(const void* data, i64 bytes, const auto& to_host) {
  std::uint64_t hash = 0;
  for (i64 done = 0; done < bytes; done += block_bytes) {
    const i64 size = std::min(block_bytes, bytes - done);
    hash = hash * 31 + hash_of(to_host(static_cast<const char*>(data) + done, size), size);
  }
  return static_cast<i64>(hash);
}

// The first axis of an input with this dynamic extent, and that input.
std::string axis_with(const AxleFunctionInfo& function, i64 dynamic) {
  for (const AxleTensorInfo& input : std::span(function.arguments, function.input_count)) {
    for (const AxleAxisInfo& axis : std::span(input.axes, input.rank)) {
      if (axis.dynamic == dynamic) return join({"axis '", axis.name, "' of input '", input.name, "'"});
    }
  }
  return "";
}

// Whether one of the function's extents is computed from another, or is that one.
bool follows(const AxleFunctionInfo& function, i64 extent, i64 source) {
  if (extent < function.dynamic_count) return extent == source;
  const AxleFormula& formula = function.formulas[extent - function.dynamic_count];
  return formula.kind != AXLE_FORMULA_CONSTANT &&
         (follows(function, formula.left, source) || follows(function, formula.right, source));
}

bool is_failed_check(AxleStatusKind kind) {
  return kind == AXLE_INDEX_OUT_OF_RANGE || kind == AXLE_DIVISION_BY_ZERO || kind == AXLE_EMPTY_AXIS ||
         kind == AXLE_SHAPE_MISMATCH;
}

}  // namespace

std::unique_ptr<Team> Team::make(const AxleProgram& program, const AxleRanks* ranks) {
  if (program.sharding == nullptr && ranks == nullptr) return nullptr;
  if (program.sharding == nullptr) {
    fail(AXLE_INVALID_ARGUMENT, {"model '", program.name, "' is given 'ranks', but was compiled without --shard"});
  }
  if (ranks == nullptr) {
    fail(AXLE_INVALID_ARGUMENT, {"model '", program.name, "' is sharded along '", program.sharding->axis,
                                 "', so a session needs 'ranks', as from axle_mpi_join"});
  }
  if (ranks->rank < 0 || ranks->rank >= ranks->count || ranks->all_gather == nullptr || ranks->all_reduce == nullptr) {
    fail(AXLE_INVALID_ARGUMENT, {"'ranks' needs a rank from 0 to below its count, an all_gather and an all_reduce"});
  }
  return std::make_unique<Team>(program, *ranks);
}

Team::Team(const AxleProgram& program, const AxleRanks& ranks)
    : program_(program), ranks_(ranks), votes_(ranks.count) {}

AxleSessionOptions Team::share_processors(AxleSessionOptions options) const {
  if (options.threads == 0 && ranks_.sharers > 1) options.threads = std::max<i64>(thread_count(0) / ranks_.sharers, 1);
  return options;
}

void Team::compare_weights(void* const* weights, Executor& executor, const char* variant) {
  function_ = no_function;
  facts_ = {hash_of(variant, std::ssize(std::string_view(variant)))};
  for (const AxleTensorInfo& weight : std::span(program_.weights, program_.weight_count)) {
    const i64 bytes = weight.paneled == 0 ? bytes_of(weight) : packed_bytes(weight);
    facts_.push_back(hash_on_device(weights[&weight - program_.weights], bytes, executor));
  }
  const std::optional<Difference> difference = meet({});
  if (!difference) return;
  if (difference->fact == 0) {
    fail(AXLE_UNSUPPORTED, {"ranks 0 and ", difference->rank, " run different CPU variants, which round differently; ",
                            "compile for one that all have, with --cpu"});
  }
  fail(AXLE_INVALID_ARGUMENT,
       {"weight '", program_.weights[difference->fact - 1].name, "' differs between ranks 0 and ", difference->rank,
        "; give all ranks the same weights and seed"});
}

std::optional<Placement> Team::place(i64 function, const AxleTensor* arguments, i64 count) {
  function_ = function;
  i64 part = 0;
  const Status own(guarded([&] {
    const AxleFunctionInfo& info = function_at(program_, function);
    check_argument_count(info, arguments, count);
    inputs_.bind_inputs(info, arguments, info.input_count, {});
    facts_.assign(inputs_.extents(), inputs_.extents() + info.dynamic_count);
    if (const i64 position = program_.sharding->functions[function].part; position >= 0)
      std::swap(part, facts_[position]);
  }));
  const std::optional<Difference> difference = meet(own, part);
  const AxleFunctionInfo& info = program_.functions[function];
  const AxleShard& shard = program_.sharding->functions[function];
  const char* axis = program_.sharding->axis;
  if (difference) {
    fail(AXLE_SHAPE_MISMATCH,
         {axis_with(info, difference->fact), " has extent ", difference->first_value, " on rank 0 and ",
          difference->value, " on rank ", difference->rank, ", but only '", axis, "' may differ between ranks"});
  }
  Placement placement = {shard, 0, 0};
  for (i64 rank = 0; rank < ranks_.count; ++rank) {
    if (rank == ranks_.rank) placement.start = placement.whole;
    placement.whole += votes_[rank].part;
  }
  // An input may have the whole extent under another name.
  const i64 expected = shard.whole < 0 ? shard.size : facts_[shard.whole];
  if (expected == unbound ? placement.whole > shard.size : placement.whole != expected) {
    const std::string rule = expected == unbound ? "its bound is"
                             : shard.whole < 0   ? "its extent is"
                                                 : axis_with(info, shard.whole) + " has extent";
    fail(AXLE_SHAPE_MISMATCH, {"the ranks' parts of axis '", axis, "' add up to ", placement.whole, ", but ", rule, " ",
                               expected == unbound ? shard.size : expected});
  }
  phase_ = Phase::awaited;
  return shard.part < 0 ? std::nullopt : std::optional(placement);
}

void Team::note_shared_inputs(const Arguments& arguments, Executor* device) {
  const AxleFunctionInfo& info = program_.functions[function_];
  facts_.assign(info.input_count, 0);
  for (i64 i = 0; i < info.input_count; ++i) {
    if (axle_sharded_axis(&program_, function_, i) >= 0) continue;
    const void* data = arguments.data()[i];
    facts_[i] = device != nullptr && program_.target != AXLE_CPU
                    ? hash_on_device(data, arguments.bytes()[i], *device)
                    : hash_in_blocks(data, arguments.bytes()[i], [](const char* block, i64) { return block; });
  }
}

void Team::start() {
  phase_ = Phase::meeting;
  if (const std::optional<Difference> difference = meet({})) {
    fail(AXLE_INVALID_ARGUMENT,
         {"input '", program_.functions[function_].arguments[difference->fact].name, "' differs between ranks 0 and ",
          difference->rank, ", but has no axis '", program_.sharding->axis, "'; give all ranks the same"});
  }
  ++history.calls;
  phase_ = Phase::under_way;
}

void Team::pass_on(const Status& status) {
  const Phase phase = std::exchange(phase_, Phase::under_way);
  if (phase == Phase::awaited) meet(status);
  if (phase == Phase::under_way) {
    if (is_failed_check(status.kind())) {
      ++history.reported_checks;
    } else if (status.kind() != AXLE_INVALID_ARGUMENT) {
      abandon();
    }
  }
  throw AxleStatus{status.kind(), status.message()};
}

std::optional<Team::Difference> Team::meet(const Status& own, i64 part) {
  const i64 fact_bytes = std::ssize(facts_) * i64{sizeof(i64)};
  const Vote vote = {own.kind(), program_.sharding->fingerprint,    function_, history,
                     part,       hash_of(facts_.data(), fact_bytes)};
  all_gather(&vote, votes_.data(), sizeof vote);
  const auto first_rank = [&](const auto& condition) -> i64 {
    return std::ranges::find_if(votes_, condition) - votes_.begin();
  };
  const auto first_other = [&](auto Vote::* field) {
    return first_rank([&](const Vote& other) { return other.*field != votes_[0].*field; });
  };
  if (const i64 rank = first_rank([](const Vote& other) { return other.failure != AXLE_OK; }); rank < ranks_.count)
    fail_together(own, rank);
  if (const i64 rank = first_other(&Vote::fingerprint); rank < ranks_.count)
    fail(AXLE_INVALID_ARGUMENT, {"ranks 0 and ", rank, " have different models, or compiled theirs differently"});
  if (const i64 rank = first_other(&Vote::function); rank < ranks_.count) {
    fail(AXLE_INVALID_ARGUMENT,
         {"rank 0 ", activity(votes_[0].function), ", but rank ", rank, " ", activity(votes_[rank].function)});
  }
  if (const i64 rank = first_other(&Vote::history); rank < ranks_.count) {
    fail(AXLE_INVALID_ARGUMENT,
         {"the sessions of ranks 0 and ", rank, " are out of step; call, sync and reset on all ranks alike"});
  }
  const i64 rank = first_other(&Vote::facts);
  if (rank == ranks_.count) return std::nullopt;
  std::vector<i64> all(facts_.size() * ranks_.count);
  all_gather(facts_.data(), all.data(), fact_bytes);
  const std::span theirs = std::span(all).subspan(rank * facts_.size(), facts_.size());
  const auto [value, first_value] = std::ranges::mismatch(theirs, all);
  return Difference{value - theirs.begin(), rank, *value, *first_value};
}

void Team::fail_together(const Status& own, i64 rank) {
  constexpr std::size_t longest = 2048;
  std::string text = own.message();
  text.resize(longest);
  std::string all(longest * ranks_.count, '\0');
  all_gather(text.data(), all.data(), longest);
  text = all.substr(rank * longest, longest);
  throw AxleStatus{static_cast<AxleStatusKind>(votes_[rank].failure), join({text.c_str(), " (on rank ", rank, ")"})};
}

void Team::all_gather(const void* own, void* all, i64 bytes) const {
  if (const char* failure = ranks_.all_gather(ranks_.context, own, all, bytes)) fail(AXLE_IO_ERROR, {failure});
}

void Team::all_reduce(const AxleLaunch& launch, void* stream) const {
  const AxleMessage message = {
      std::bit_cast<void*>(launch.arguments[0]),   launch.arguments[1],
      static_cast<AxleDType>(launch.arguments[2]), static_cast<AxleCombine>(launch.arguments[3]),
      static_cast<AxleTarget>(program_.target),    stream};
  if (const char* failure = ranks_.all_reduce(ranks_.context, &message)) fail(AXLE_IO_ERROR, {failure});
}

void Team::abandon() const {
  if (ranks_.abandon != nullptr) ranks_.abandon(ranks_.context);
}

i64 Team::hash_on_device(const void* data, i64 bytes, Executor& executor) {
  return hash_in_blocks(data, bytes, [&](const char* block, i64 size) {
    downloaded_.resize(std::max<i64>(std::ssize(downloaded_), size));
    executor.copy_to_host(downloaded_.data(), block, size);
    return downloaded_.data();
  });
}

std::string Team::activity(i64 function) const {
  return function == no_function ? "makes a session" : join({"calls '", program_.functions[function].name, "'"});
}

}  // namespace axle::runtime

int64_t axle_sharded_axis(const AxleProgram* program, int64_t function, int64_t argument) {
  if (program == nullptr || program->abi_version != AXLE_ABI_VERSION || program->sharding == nullptr) return -1;
  if (function < 0 || function >= program->function_count) return -1;
  const AxleFunctionInfo& info = program->functions[function];
  const int64_t part = program->sharding->functions[function].part;
  if (part < 0 || argument < 0 || argument >= info.input_count + info.output_count) return -1;
  const AxleTensorInfo& tensor = info.arguments[argument];
  for (int64_t axis = 0; axis < tensor.rank; ++axis) {
    if (axle::runtime::follows(info, tensor.axes[axis].dynamic, part)) return axis;
  }
  return -1;
}
