/* The ranks of an MPI job, from the library axle_mpi. Messages in host memory go by MPI, and those on GPUs by NCCL. */
#ifndef AXLE_MPI_H
#define AXLE_MPI_H

#include <axle/ranks.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Zero is the default of every field. */
typedef struct AxleMpiOptions {
  const void* communicator; /* the address of an MPI_Comm; MPI_COMM_WORLD by default */
  /* Opened at the first message on a GPU; libnccl.so.2 by default. If it is named, cuda-emulated uses it too. */
  const char* nccl_library;
} AxleMpiOptions;

/* All ranks call this. It starts MPI unless the application has. The result is null, or the text of a failure.
 * `options` may be null. One thread at a time may use the ranks and the sessions that have them. */
const char* axle_mpi_join(const AxleMpiOptions* options, AxleRanks** ranks);
/* Waits until all ranks have left, failing the calls that they make meanwhile. It ends MPI if joining started it.
 * It accepts null. */
void axle_mpi_leave(AxleRanks* ranks);

#ifdef __cplusplus
}
#endif

#endif /* AXLE_MPI_H */
