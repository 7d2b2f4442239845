// NCCL's functions, as its own header declares them, done by MPI on the emulator's memory. It prints what it is asked.
#include <mpi.h>
#include <nccl.h>

#include <cstdio>
#include <cstring>
#include <type_traits>

#include "runtime/mpi/nccl.h"

namespace {

namespace ours = axle::runtime::nccl;

static_assert(sizeof(ours::UniqueId) == sizeof(ncclUniqueId) && std::is_trivially_copyable_v<ours::UniqueId>);
static_assert(ours::success == ncclSuccess && ours::sum == ncclSum && ours::max == ncclMax);
static_assert(ours::int32 == ncclInt32 && ours::int64 == ncclInt64);
static_assert(ours::float32 == ncclFloat32 && ours::float64 == ncclFloat64);

constexpr ncclUniqueId the_id = {"only rank 0 is told this"};
int connections = 0;

}  // namespace

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "the stand-in was called wrongly"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  *uniqueId = the_id;
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
  int size = 0;
  int place = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm_rank(MPI_COMM_WORLD, &place);
  *comm = reinterpret_cast<ncclComm_t>(&connections);
  const bool has_id = std::memcmp(&commId, &the_id, sizeof the_id) == 0;
  return has_id && nranks == size && rank == place && ++connections == 1 ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t /*stream*/) {
  const bool is_known = (datatype == ncclFloat32 || datatype == ncclInt32) && (op == ncclSum || op == ncclMax);
  if (!is_known || sendbuff != recvbuff || comm != reinterpret_cast<ncclComm_t>(&connections))
    return ncclInvalidArgument;
  std::printf("NCCL %s\n", op == ncclSum ? "sum" : "max");
  MPI_Allreduce(MPI_IN_PLACE, recvbuff, static_cast<int>(count), datatype == ncclFloat32 ? MPI_FLOAT : MPI_INT32_T,
                op == ncclSum ? MPI_SUM : MPI_MAX, MPI_COMM_WORLD);
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t /*comm*/) {
  std::puts("NCCL closed");
  return ncclSuccess;
}
