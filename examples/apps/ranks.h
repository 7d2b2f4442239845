// The processes that train together. With SHARDED they are those of an MPI job, and otherwise there is one.
#pragma once

#include <memory>

#include <axle/ranks.h>

#include "apps/corpus.h"

namespace app {

class Ranks {
 public:
  // Only the first rank goes on printing.
  Ranks();

  // For the sessions of the sharded model, or null.
  const AxleRanks* get() const { return job_.get(); }
  std::int64_t count() const { return job_ ? job_->count : 1; }
  bool is_first() const { return !job_ || job_->rank == 0; }

  // This rank's rows, which may be none.
  Batch share_of(const Batch& whole) const;
  // The greatest of the numbers that the ranks give.
  int greatest(int own) const;

 private:
  std::shared_ptr<const AxleRanks> job_;
};

}  // namespace app
