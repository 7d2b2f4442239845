// A sharded model whose ranks are threads of this process.
#pragma once

#include <array>
#include <barrier>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <axle/ranks.h>

#include "tests/conformance/executable.h"

namespace axle::conformance {

class ThreadJob {
 public:
  static constexpr int size = 3;
  using Parts = std::array<i64, size>;

  static absl::StatusOr<std::unique_ptr<ThreadJob>> build(const lower::Module& module, const Target& target,
                                                          const std::string& axis, const Weights& weights = {});

  // Runs `body` on all ranks at once, which must all come to the same status.
  absl::Status on_all(const std::function<absl::Status(int rank)>& body);
  // Gives each rank its part of the inputs, by default an even one, and puts the parts of the outputs together.
  // An output that is not made of parts must have the same bits on all ranks.
  absl::StatusOr<std::vector<Array>> call(const std::vector<Array>& inputs, std::optional<Parts> parts = std::nullopt,
                                          i64 function = 0);

  Executable& executable(int rank) { return *executables_[rank]; }
  const AxleRanks& ranks(int rank) const { return members_[rank].ranks; }
  const std::shared_ptr<const AxleProgram>& program() const { return program_; }

  // The elements of each all-reduce in the last call.
  std::vector<i64> messages;

 private:
  struct Member {
    ThreadJob* job;
    AxleRanks ranks;
    // What it brings to the exchange that is under way.
    const void* data;
  };

  ThreadJob();
  // `read` sees the data of all members.
  void exchange(Member& member, const void* data, const std::function<void()>& read);
  void all_reduce(Member& member, const AxleMessage& message);

  std::string axis_;
  std::shared_ptr<const AxleProgram> program_;
  std::barrier<> barrier_{size};
  std::array<Member, size> members_;
  std::array<std::unique_ptr<Executable>, size> executables_;
};

}  // namespace axle::conformance
