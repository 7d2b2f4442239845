#include "tests/conformance/thread_job.h"

#include <algorithm>
#include <numeric>
#include <thread>

namespace axle::conformance {
namespace {

// The bytes from one position of an axis to the next, and how many times the axis is run through.
std::pair<i64, i64> stride_and_runs(const TensorType& type, std::size_t axis) {
  i64 stride = size_of(type.dtype);
  i64 runs = 1;
  for (std::size_t i = 0; i < type.dims.size(); ++i) {
    if (i != axis) (i < axis ? runs : stride) *= type.dims[i].size();
  }
  return {stride, runs};
}

Array part_of(const Array& whole, std::size_t axis, i64 start, i64 length) {
  TensorType type = whole.type;
  type.dims[axis].extent = length;
  Array part(type);
  const auto [stride, runs] = stride_and_runs(type, axis);
  for (i64 run = 0; run < runs; ++run) {
    std::copy_n(whole.bytes.begin() + (run * whole.type.dims[axis].size() + start) * stride, length * stride,
                part.bytes.begin() + run * length * stride);
  }
  return part;
}

Array joined(const std::vector<Array>& parts, std::size_t axis) {
  TensorType type = parts.front().type;
  type.dims[axis].extent = 0;
  for (const Array& part : parts) type.dims[axis].extent = type.dims[axis].extent + part.type.dims[axis].extent;
  Array whole(type);
  const auto [stride, runs] = stride_and_runs(type, axis);
  auto next = whole.bytes.begin();
  for (i64 run = 0; run < runs; ++run) {
    for (const Array& part : parts) {
      const i64 bytes = part.type.dims[axis].size() * stride;
      next = std::copy_n(part.bytes.begin() + run * bytes, bytes, next);
    }
  }
  return whole;
}

}  // namespace

ThreadJob::ThreadJob() : members_{} {
  for (int rank = 0; rank < size; ++rank) {
    const auto all_gather = [](void* context, const void* own, void* all, i64 bytes) -> const char* {
      Member& member = *static_cast<Member*>(context);
      member.job->exchange(member, own, [&] {
        auto* next = static_cast<char*>(all);
        for (const Member& other : member.job->members_)
          next = std::copy_n(static_cast<const char*>(other.data), bytes, next);
      });
      return nullptr;
    };
    const auto all_reduce = [](void* context, const AxleMessage* message) -> const char* {
      Member& member = *static_cast<Member*>(context);
      member.job->all_reduce(member, *message);
      return nullptr;
    };
    members_[rank] = {this, {rank, size, 0, 1, &members_[rank], all_gather, all_reduce, nullptr}, nullptr};
  }
}

void ThreadJob::exchange(Member& member, const void* data, const std::function<void()>& read) {
  member.data = data;
  barrier_.arrive_and_wait();
  read();
  barrier_.arrive_and_wait();
}

// The first rank does the work of all. Integers wrap.
void ThreadJob::all_reduce(Member& member, const AxleMessage& message) {
  const auto combine = [&]<class T, class Wrapping>(T* total, Wrapping) {
    for (const Member& other : std::span(members_).subspan(1)) {
      std::transform(total, total + message.count, static_cast<const T*>(other.data), total, [&](T a, T b) {
        return message.combine == AXLE_MAX ? std::max(a, b)
                                           : static_cast<T>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
      });
    }
    for (const Member& other : std::span(members_).subspan(1))
      std::copy_n(total, message.count, static_cast<T*>(const_cast<void*>(other.data)));
  };
  exchange(member, message.data, [&] {
    if (member.ranks.rank != 0) return;
    messages.push_back(message.count);
    if (message.dtype == AXLE_F32) combine(static_cast<float*>(message.data), float{});
    if (message.dtype == AXLE_F64) combine(static_cast<double*>(message.data), double{});
    if (message.dtype == AXLE_I32) combine(static_cast<std::int32_t*>(message.data), std::uint32_t{});
    if (message.dtype == AXLE_I64) combine(static_cast<std::int64_t*>(message.data), std::uint64_t{});
  });
}

absl::StatusOr<std::unique_ptr<ThreadJob>> ThreadJob::build(const lower::Module& module, const Target& target,
                                                            const std::string& axis, const Weights& weights) {
  lower::Options options;
  options.target = target.target;
  options.precision = target.precision;
  options.shard = axis;
  options.verify_each = true;
  const auto program = module.load(options);
  if (!program.ok()) return program.status();
  std::unique_ptr<ThreadJob> job(new ThreadJob);
  job->axis_ = axis;
  job->program_ = *program;
  absl::Status status = job->on_all([&](int rank) {
    auto executable = Executable::open(*program, weights, &job->ranks(rank));
    if (!executable.ok()) return executable.status();
    job->executables_[rank] = std::make_unique<Executable>(*std::move(executable));
    return absl::OkStatus();
  });
  if (!status.ok()) return status;
  return job;
}

absl::Status ThreadJob::on_all(const std::function<absl::Status(int)>& body) {
  std::array<absl::Status, size> statuses;
  {
    std::array<std::jthread, size> threads;
    for (int rank = 0; rank < size; ++rank) threads[rank] = std::jthread([&, rank] { statuses[rank] = body(rank); });
  }
  for (const absl::Status& status : statuses) EXPECT_EQ(status, statuses.front());
  return statuses.front();
}

absl::StatusOr<std::vector<Array>> ThreadJob::call(const std::vector<Array>& inputs, std::optional<Parts> parts,
                                                   i64 function) {
  std::array<std::vector<Array>, size> outputs;
  messages.clear();
  absl::Status status = on_all([&](int rank) {
    std::vector<Array> own = inputs;
    for (Array& input : own) {
      const Dim* dim = input.type.find(axis_);
      if (dim == nullptr) continue;
      const i64 whole = dim->size();
      const Parts lengths = parts.value_or(Parts{(whole + 2) / size, (whole + 1) / size, whole / size});
      input = part_of(input, dim - input.type.dims.data(), std::reduce(lengths.begin(), lengths.begin() + rank),
                      lengths[rank]);
    }
    const auto results = executable(rank).call(own, function);
    outputs[rank] = results.value_or(std::vector<Array>());
    return results.status();
  });
  if (!status.ok()) return status;
  // Each call is made twice.
  messages.resize(messages.size() / 2);

  const AxleFunctionInfo& info = program_->functions[function];
  std::vector<Array> wholes;
  for (i64 i = 0; i < info.output_count; ++i) {
    std::vector<Array> all;
    all.reserve(outputs.size());
    for (const std::vector<Array>& own : outputs) all.push_back(own[i]);
    const i64 axis = axle_sharded_axis(program_.get(), function, info.input_count + i);
    wholes.push_back(axis < 0 ? all.front() : joined(all, axis));
    for (const Array& own : all)
      EXPECT_TRUE(axis >= 0 || own.bytes == all.front().bytes) << "ranks differ in output " << i;
  }
  return wholes;
}

}  // namespace axle::conformance
