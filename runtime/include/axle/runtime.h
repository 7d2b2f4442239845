/* The C interface for running compiled models. Nothing here aborts or throws. */
#ifndef AXLE_RUNTIME_H
#define AXLE_RUNTIME_H

#include <stdint.h>

#include <axle/abi.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum AxleStatusKind {
  AXLE_OK,
  AXLE_INVALID_ARGUMENT,
  AXLE_SHAPE_MISMATCH,
  AXLE_DTYPE_MISMATCH,
  AXLE_INDEX_OUT_OF_RANGE,
  AXLE_DIVISION_BY_ZERO,
  AXLE_EMPTY_AXIS,
  AXLE_OVERLAPPING_BUFFERS,
  AXLE_MISSING_WEIGHT,
  AXLE_INVALID_FILE,
  AXLE_IO_ERROR,
  AXLE_LIMIT_EXCEEDED,
  AXLE_BUSY,
  AXLE_UNSUPPORTED,
  AXLE_OUT_OF_MEMORY,
  AXLE_DEVICE_FAULT,
  AXLE_INTERNAL_ERROR
} AxleStatusKind;

/* A function that can fail returns null on success, and otherwise a status that the caller frees. The three functions
 * below accept null. */
typedef struct AxleStatus AxleStatus;

AxleStatusKind axle_status_kind(const AxleStatus* status);
/* Starts with the kind: "IndexOutOfRange: 'ids' holds 300, but ...". It lives as long as the status. */
const char* axle_status_message(const AxleStatus* status);
void axle_status_free(AxleStatus* status);

/* A dense row-major tensor in someone else's memory. Inputs and weights are only read. */
typedef struct AxleTensor {
  void* data;
  AxleDType dtype;
  int64_t rank;
  const int64_t* extents;
} AxleTensor;

typedef struct AxleNamedTensor {
  const char* name;
  AxleTensor tensor;
} AxleNamedTensor;

/* The position of a function in AxleProgram.functions, or -1. */
int64_t axle_find_function(const AxleProgram* program, const char* name);
/* The name of a function's output number `output`, or null past the last. */
const char* axle_output_name(const AxleProgram* program, int64_t function, int64_t output);

/* Checks the types and extents of a function's inputs, whose data may be null, and writes the extents that output
 * number `output` has for them. `extents` has room for that output's rank. It fails if they depend on state. */
AxleStatus* axle_output_extents(const AxleProgram* program, int64_t function, const AxleTensor* inputs,
                                int64_t input_count, int64_t output, int64_t* extents);

/* A program with its read-only weights. Any number of sessions and threads may share one. */
typedef struct AxleModel AxleModel;

/* Zero is the default of every field. */
typedef struct AxleModelOptions {
  const char* path;               /* a safetensors file, a sharded index, or a folder that holds either */
  const AxleNamedTensor* weights; /* in host memory; these take precedence over `path` */
  int64_t weight_count;
  int64_t cuda_device; /* the GPU that holds the weights, and so runs the model's sessions */
  /* Of initialisers and random ops. Unless it is 0, it takes the place of a checkpoint's. */
  uint64_t seed;
  /* With no weights given, every param takes its initialiser. Otherwise only those that are missing and have one of
   * these names, or lie in a scope of that name, do. "" stands for all. */
  const char* const* allow_missing;
  int64_t allow_missing_count;
  int64_t threads; /* that read weights of 16 MiB or more, counted as a session's; they end before loading returns */
} AxleModelOptions;

/* Copies the weights, and any state among them, which sessions then start from.
 * `program` must outlive the model and its sessions. `options` may be null. */
AxleStatus* axle_model_load(const AxleProgram* program, const AxleModelOptions* options, AxleModel** model);
/* The weights stay until the model's last session is destroyed too. */
void axle_model_destroy(AxleModel* model);
/* The name of the AxleVariant that was chosen for this machine. */
const char* axle_model_variant(const AxleModel* model);
/* The name of the index-th given tensor that no param uses, in sorted order, or null past the last. */
const char* axle_model_unused_weight(const AxleModel* model, int64_t index);

/* State, the params that some function updates, workspace, and threads or a CUDA stream.
 * It serves one thread at a time; a second gets AXLE_BUSY. */
typedef struct AxleSession AxleSession;

/* The host's own threads. `run` calls body(closure, i) once for each i below `count`, in any order and on any threads,
 * and returns when all have returned. The calls never wait for one another. */
typedef struct AxlePool {
  void (*run)(void* context, int64_t count, void (*body)(void* closure, int64_t index), void* closure);
  void* context;
} AxlePool;

/* Zero is the default of every field. */
typedef struct AxleSessionOptions {
  int64_t threads;           /* counting the caller; 0 follows the affinity mask and the cgroup's CPU quota */
  AxlePool pool;             /* if `run` is set, the session starts no thread, and `count` is at most `threads` */
  void* cuda_stream;         /* a CUstream or cudaStream_t; null is the default stream */
  int64_t reverse_emulation; /* cuda-emulated: run threads and blocks last to first */
  const struct AxleRanks*
      ranks; /* for a sharded model, and no other; see <axle/ranks.h>. It must outlive the session */
} AxleSessionOptions;

/* `options` may be null. */
AxleStatus* axle_session_create(const AxleModel* model, const AxleSessionOptions* options, AxleSession** session);
/* A session in the same state. With null `options` it has the original's. */
AxleStatus* axle_session_copy(AxleSession* session, const AxleSessionOptions* options, AxleSession** copy);
/* Waits for the session's calls and returns it to its state at creation, dropping a failed check not yet reported. */
AxleStatus* axle_session_reset(AxleSession* session);
void axle_session_destroy(AxleSession* session);
/* Writes the params and the state as safetensors, with their axis names. The file at `path` is replaced whole or not
 * at all. */
AxleStatus* axle_session_save(AxleSession* session, const char* path);
/* As axle_output_extents, for the session's next call. */
AxleStatus* axle_session_output_extents(AxleSession* session, int64_t function, const AxleTensor* inputs,
                                        int64_t input_count, int64_t output, int64_t* extents);

/* Calls a function. `arguments` are its inputs, then its outputs. On the CUDA targets their data is in device memory
 * and the call only enqueues work, so axle_sync reports the checks that depend on data. */
AxleStatus* axle_call(AxleSession* session, int64_t function, const AxleTensor* arguments, int64_t argument_count);
/* The same for data in host memory, on every target. It returns when the outputs are there. */
AxleStatus* axle_call_host(AxleSession* session, int64_t function, const AxleTensor* arguments, int64_t argument_count);
/* Waits for the session's calls. Reports, and clears, the first check that failed on the device. */
AxleStatus* axle_sync(AxleSession* session);

/* Memory where the session's kernels run, which on the CPU is host memory. It is aligned to AXLE_ALIGNMENT, and lasts
 * until it is freed or the session is destroyed. Copies are ordered with the session's calls and done on return. */
AxleStatus* axle_device_allocate(AxleSession* session, int64_t bytes, void** data);
AxleStatus* axle_device_free(AxleSession* session, void* data);
AxleStatus* axle_copy_to_device(AxleSession* session, void* device, const void* host, int64_t bytes);
AxleStatus* axle_copy_to_host(AxleSession* session, void* host, const void* device, int64_t bytes);

typedef struct AxleLaunchProfile {
  const char* kernel;
  const char* source; /* file:line */
  double seconds;
  int64_t bytes;      /* the least memory traffic */
  int64_t operations; /* scalar operations, weighted by cost */
} AxleLaunchProfile;

typedef struct AxleCallReport {
  int64_t workspace_bytes;
  int64_t launches;                 /* those with at least one task */
  const AxleLaunchProfile* profile; /* one for each launch if the call was profiled, else null */
} AxleCallReport;

/* While profiling is on, calls time each launch, and on CUDA they wait for the device. */
AxleStatus* axle_session_set_profiling(AxleSession* session, int enabled);
/* Describes the last call that passed its argument checks. It is valid until the next call. */
AxleCallReport axle_session_last_call(const AxleSession* session);
/* How many threads share a launch on the CPU; 1 on the other targets. */
int64_t axle_session_threads(const AxleSession* session);

#ifdef __cplusplus
}
#endif

#endif /* AXLE_RUNTIME_H */
