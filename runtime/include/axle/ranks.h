/* How the sessions of a sharded model reach one another. <axle/mpi.h> provides this; so may an application. */
#ifndef AXLE_RANKS_H
#define AXLE_RANKS_H

#include <stdint.h>

#include <axle/abi.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Elements that are to be combined with those of all other ranks, in place. */
typedef struct AxleMessage {
  void* data;
  int64_t count;
  AxleDType dtype; /* f32, f64, i32 or i64 */
  AxleCombine combine;
  /* On the CUDA targets, the data is in the memory of the current context, and the work belongs on the stream. */
  AxleTarget target;
  void* cuda_stream;
} AxleMessage;

/* All ranks call the first two functions in the same order. Those give null, or the text of a failure, which lasts
 * until the next call. */
typedef struct AxleRanks {
  int64_t rank;
  int64_t count;
  int64_t cuda_device; /* the GPU that is this rank's to take */
  int64_t sharers;     /* how many ranks run on this one's processors, itself included */
  void* context;
  /* Gives each rank the `bytes` of every rank, in order. Both buffers are in host memory. */
  const char* (*all_gather)(void* context, const void* own, void* all, int64_t bytes);
  /* It must leave the same bits on every rank. */
  const char* (*all_reduce)(void* context, const AxleMessage* message);
  /* This rank has failed where the others may be waiting for it, and must not wait for them in turn. May be null. */
  void (*abandon)(void* context);
} AxleRanks;

/* The position of the axis along which an argument is one rank's part, or -1 if every rank has all of it.
 * `argument` counts the function's inputs, and then its outputs. */
int64_t axle_sharded_axis(const AxleProgram* program, int64_t function, int64_t argument);

#ifdef __cplusplus
}
#endif

#endif /* AXLE_RANKS_H */
