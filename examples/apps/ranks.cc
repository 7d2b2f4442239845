#include "apps/ranks.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string_view>
#include <vector>

#include <axle/mpi.h>

namespace app {
namespace {

void require_no(const char* failure) {
  if (failure != nullptr) throw std::runtime_error(failure);
}

}  // namespace

Ranks::Ranks() {
#ifdef SHARDED
  AxleRanks* job = nullptr;
  require_no(axle_mpi_join(nullptr, &job));
  job_ = {job, axle_mpi_leave};
  if (!is_first() && std::freopen("/dev/null", "w", stdout) == nullptr) require_no("cannot open /dev/null");
#else
  const char* size = std::getenv("OMPI_COMM_WORLD_SIZE");
  if (size != nullptr && std::string_view(size) != "1") require_no("train is one process; give mpirun train_sharded");
#endif
}

Batch Ranks::share_of(const Batch& whole) const {
  if (!job_) return whole;
  const auto [rows, length] = whole.ids.extents();
  const std::int64_t begin = rows * job_->rank / count();
  const decltype(Batch::ids) zeros(rows * (job_->rank + 1) / count() - begin, length);
  Batch part = {zeros, zeros};
  for (const auto array : {&Batch::ids, &Batch::targets}) {
    std::copy_n((whole.*array).elements().begin() + begin * length, zeros.elements().size(),
                (part.*array).elements().begin());
  }
  return part;
}

int Ranks::greatest(int own) const {
  std::vector<int> all(count(), own);
  if (job_) require_no(job_->all_gather(job_->context, &own, all.data(), sizeof own));
  return std::ranges::max(all);
}

}  // namespace app
