#include "tools/command/ranks.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>

#include <axle/mpi.h>

#include "tools/command/call.h"
#include "tools/command/failure.h"
#include "tools/command/system.h"

namespace axle::command {
namespace {

using runtime::HostTensor;

// Copies `length` positions along an axis, in which alone the two tensors differ.
void copy_rows(const HostTensor& from, i64 from_start, HostTensor& to, i64 to_start, i64 axis, i64 length) {
  const auto middle = from.extents.begin() + axis;
  const i64 outer = std::accumulate(from.extents.begin(), middle, i64{1}, std::multiplies());
  const i64 row = std::accumulate(middle + 1, from.extents.end(), size_of(from.dtype), std::multiplies());
  for (i64 i = 0; i < outer; ++i) {
    std::copy_n(from.data.begin() + (i * from.extents[axis] + from_start) * row, length * row,
                to.data.begin() + (i * to.extents[axis] + to_start) * row);
  }
}

HostTensor zeros_like(const HostTensor& tensor, i64 axis, i64 extent) {
  HostTensor zeros = {tensor.dtype, tensor.extents, tensor.axes, {}};
  zeros.extents[axis] = extent;
  zeros.data.resize(
      std::accumulate(zeros.extents.begin(), zeros.extents.end(), size_of(zeros.dtype), std::multiplies()));
  return zeros;
}

void require_sent(const char* failure) {
  if (failure != nullptr) fail(failure);
}

}  // namespace

std::filesystem::path mpi_library() { return axle_prefix() / "lib/libaxle_mpi.so"; }

Ranks::Ranks(const AxleProgram& program) : program_(program) {
  if (program.sharding == nullptr) return;
  // Open MPI's plugins look for its symbols among the global ones.
  void* library = dlopen(mpi_library().c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) {
    fail("a sharded model needs MPI to run: ", dlerror(),
         "; install Open MPI (libopenmpi-dev), and build Axle with it");
  }
  AxleRanks* job = nullptr;
  require_sent(reinterpret_cast<decltype(&axle_mpi_join)>(dlsym(library, "axle_mpi_join"))(nullptr, &job));
  job_ = {job, reinterpret_cast<decltype(&axle_mpi_leave)>(dlsym(library, "axle_mpi_leave"))};
}

bool Ranks::agree(bool own) const { return job_ ? from_all(own ? 1 : 0).front() != 0 : own; }

void Ranks::share_out(i64 function, std::vector<HostTensor>& inputs) const {
  if (!job_) return;
  // Mistakes are best told in the extents that the files have.
  require(runtime::check_inputs(program_, function, views_of(inputs)));
  for (i64 i = 0; i < std::ssize(inputs); ++i) {
    const i64 axis = axle_sharded_axis(&program_, function, i);
    if (axis < 0) continue;
    const auto [least, odd] = std::div(inputs[i].extents[axis], job_->count);
    HostTensor part = zeros_like(inputs[i], axis, least + (job_->rank < odd ? 1 : 0));
    copy_rows(inputs[i], job_->rank * least + std::min(job_->rank, odd), part, 0, axis, part.extents[axis]);
    inputs[i] = std::move(part);
  }
}

void Ranks::collect(i64 function, std::vector<HostTensor>& arguments) const {
  for (i64 i = program_.functions[function].input_count; i < std::ssize(arguments); ++i) {
    const i64 axis = axle_sharded_axis(&program_, function, i);
    if (axis < 0) continue;
    const HostTensor& part = arguments[i];
    const std::vector<i64> lengths = from_all(part.extents[axis]);
    HostTensor whole = zeros_like(part, axis, std::reduce(lengths.begin(), lengths.end()));
    copy_rows(part, 0, whole, std::reduce(lengths.begin(), lengths.begin() + job_->rank), axis, part.extents[axis]);
    // Each byte is zero on all ranks but one, so a sum of words joins the parts whatever their type.
    const i64 bytes = std::ssize(whole.data);
    const i64 words = bytes / i64{sizeof(i64)} + 1;
    whole.data.resize(words * sizeof(i64));
    // A rank that has run out of memory has left by now, which only this tells the others.
    from_all(words);
    const AxleMessage message = {whole.data.data(), words, AXLE_I64, AXLE_SUM, AXLE_CPU, nullptr};
    require_sent(job_->all_reduce(job_->context, &message));
    whole.data.resize(bytes);
    arguments[i] = std::move(whole);
  }
}

std::vector<i64> Ranks::from_all(i64 own) const {
  std::vector<i64> all(job_->count);
  require_sent(job_->all_gather(job_->context, &own, all.data(), sizeof own));
  return all;
}

}  // namespace axle::command
