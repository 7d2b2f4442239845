// This process as one rank of an MPI job, which takes its part of a call's inputs and collects all parts of the
// outputs.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include <axle/ranks.h>
#include <axle/runtime/tensor_file.h>

namespace axle::command {

std::filesystem::path mpi_library();

// For a program that is not sharded, this is the only rank and does nothing. All ranks call each method alike.
class Ranks {
 public:
  // Opens libaxle_mpi.so, so that only those who shard need MPI.
  explicit Ranks(const AxleProgram& program);

  const AxleRanks* get() const { return job_.get(); }
  bool is_first() const { return !job_ || job_->rank == 0; }
  // What the first rank says.
  bool agree(bool own) const;

  // Leaves of each input that has the sharded axis only this rank's rows. The first ranks take the odd ones.
  void share_out(i64 function, std::vector<runtime::HostTensor>& inputs) const;
  // Makes the outputs among the arguments whole.
  void collect(i64 function, std::vector<runtime::HostTensor>& arguments) const;

 private:
  std::vector<i64> from_all(i64 own) const;

  const AxleProgram& program_;
  std::shared_ptr<const AxleRanks> job_;
};

}  // namespace axle::command
