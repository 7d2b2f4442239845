/* What a compiled object tells the runtime. The object exports one symbol, NAME_program, an AxleProgram. Every field is
 * eight bytes wide, so the layout is the same on all supported machines. Applications use <axle/runtime.h> instead. */
#ifndef AXLE_ABI_H
#define AXLE_ABI_H

#include <stdint.h>

#define AXLE_ABI_VERSION 2
/* The runtime aligns weights and the workspace to this many bytes. Arguments need only their element's alignment. */
#define AXLE_ALIGNMENT 256
/* The width of a packed weight's panels. Every CPU variant's tile divides it, so they all share one copy. */
#define AXLE_PANEL 64

typedef enum AxleDType {
  AXLE_F64,
  AXLE_F32,
  AXLE_F16,
  AXLE_BF16,
  AXLE_I64,
  AXLE_I32,
  AXLE_I8,
  AXLE_U8,
  AXLE_BOOL
} AxleDType;

typedef enum AxleTarget { AXLE_CPU, AXLE_CUDA, AXLE_CUDA_EMULATED, AXLE_REFERENCE } AxleTarget;

typedef struct AxleAxisInfo {
  const char* name;
  int64_t size;    /* the static extent, or the bound of a dynamic one */
  int64_t dynamic; /* -1, or which of the function's dynamic extents or of the program's state extents this is */
} AxleAxisInfo;

/* Each session has its own copy of every weight that is not read-only. */
typedef enum AxleWeightKind {
  AXLE_READ_ONLY,
  AXLE_UPDATED_PARAM,
  AXLE_STATE,        /* laid out as if each dynamic extent were at its bound */
  AXLE_STATE_EXTENTS /* an i64 for each dynamic extent that state has: 0 until an update sets it, then 1 + its value */
} AxleWeightKind;

typedef enum AxleInitialKind {
  AXLE_INITIAL_NONE, /* state starts as zeros, and a param must be given */
  AXLE_INITIAL_CONSTANT,
  AXLE_INITIAL_NORMAL,
  AXLE_INITIAL_UNIFORM,
  AXLE_INITIAL_SEED
} AxleInitialKind;

/* What a weight holds if none is given. */
typedef struct AxleInitial {
  int64_t kind;  /* AxleInitialKind */
  double first;  /* the constant, the mean or the lower end */
  double second; /* the standard deviation or the upper end */
} AxleInitial;

typedef enum AxleWeightFlag {
  /* A paneled matrix keeps each four bytes along its other axis together: it lies as [panel, word, AXLE_PANEL, 4]. */
  AXLE_IN_WORDS = 1,
  /* An i8 param stands for itself over the next weight, the scales of its rows. Floats that are given are rounded so.
   */
  AXLE_QUANTISED = 2,
  /* Moreover, each of its columns is multiplied by the weight after that, and the next is added. */
  AXLE_CENTRED = 4,
  AXLE_DERIVED = 8, /* one of those further weights */
  /* The first of a paneled param's other axes goes after the rest of them, as a filter's channels after its taps. */
  AXLE_ROTATED = 16
} AxleWeightFlag;

/* A dense row-major tensor. */
typedef struct AxleTensorInfo {
  const char* name;
  int64_t dtype; /* AxleDType */
  int64_t rank;
  const AxleAxisInfo* axes;
  const void* data; /* the contents of a constant; null for params and arguments */
  /* Zero, or 1 + an axis that kernels expect cut into panels: the param then lies as [panel, the other axes,
   * AXLE_PANEL], with zeros after the axis's end. */
  int64_t paneled;
  int64_t kind; /* AxleWeightKind */
  AxleInitial initial;
  int64_t flags; /* of AxleWeightFlag */
} AxleTensorInfo;

typedef enum AxleFormulaKind {
  AXLE_FORMULA_CONSTANT, /* `left` itself */
  AXLE_FORMULA_SUM,
  AXLE_FORMULA_PRODUCT,
  AXLE_FORMULA_CEIL_DIV,
  AXLE_FORMULA_MIN,
  AXLE_FORMULA_MAX,
  AXLE_FORMULA_EXCESS /* the difference, or 0 if that is negative */
} AxleFormulaKind;

/* An extent that is computed from two earlier ones of its function. */
typedef struct AxleFormula {
  int64_t kind; /* AxleFormulaKind */
  int64_t left;
  int64_t right;
} AxleFormula;

/* What a function does with one of the program's state extents. Each field is one of its dynamic extents, or -1. */
typedef struct AxleStateExtent {
  int64_t before; /* takes the state's value; an input that has it too must agree once that is set */
  int64_t after;  /* becomes the state's value */
} AxleStateExtent;

typedef struct AxleFunctionInfo {
  const char* name;
  int64_t input_count;
  int64_t output_count;
  const AxleTensorInfo* arguments; /* inputs, then outputs */
  int64_t dynamic_count;           /* the dynamic extents that inputs and state give */
  int64_t formula_count;
  const AxleFormula* formulas; /* further dynamic extents, numbered after those and computed from them */
  int64_t state_extent_count;
  const AxleStateExtent* state_extents;
} AxleFunctionInfo;

typedef enum AxleCheckKind {
  AXLE_CHECK_INDEX,
  AXLE_CHECK_DIVISOR,
  AXLE_CHECK_NOT_EMPTY,
  AXLE_CHECK_TOP_K,
  AXLE_CHECK_RANGE
} AxleCheckKind;

/* A condition on data that kernels test. */
typedef struct AxleCheckInfo {
  int64_t kind;         /* AxleCheckKind */
  const char* argument; /* the input or param that the tested values come from, or "" */
  const char* axis;     /* the axis that is indexed or must not be empty, or "" */
  const char* source;   /* file:line */
} AxleCheckInfo;

/* Zero until a check fails. It lives where the kernels run. Once it is set, no kernel changes it, follows an unchecked
 * index or writes anything that outlasts the call: CUDA kernels see to that themselves, and on the CPU `launch` must do
 * nothing. */
typedef struct AxleFault {
  int64_t check; /* 1 + the position in AxleProgram.checks */
  int64_t value; /* the offending index, or the start of the offending range */
  int64_t bound; /* the extent that it had to be below */
} AxleFault;

/* A launch of this kernel combines a buffer with those of all other ranks, in place. Its arguments are the address, the
 * number of elements, their AxleDType and an AxleCombine. */
#define AXLE_ALL_REDUCE (-1)

typedef enum AxleCombine { AXLE_SUM, AXLE_MAX } AxleCombine;

/* One launch. Tasks are independent, and how they are shared out changes no result. */
typedef struct AxleLaunch {
  int64_t kernel;           /* position in AxleVariant.kernels */
  int64_t tasks;            /* may be 0 */
  int64_t bytes;            /* the least memory traffic */
  int64_t operations;       /* scalar operations, weighted by cost */
  const char* source;       /* file:line */
  const int64_t* arguments; /* AxleKernel.argument_count addresses and extents, valid until `launch` returns */
} AxleLaunch;

/* What a launch program runs on. The program itself runs on the host, and only passes tensor addresses on. */
typedef struct AxleFrame {
  void (*launch)(struct AxleFrame* frame, const AxleLaunch* launch);
  void* const* weights;   /* as in AxleProgram.weights */
  void* const* arguments; /* as in AxleFunctionInfo.arguments */
  const int64_t* extents; /* the dynamic extents */
  void* workspace;
  AxleFault* fault;
  const void* context; /* AxleEntry.context */
} AxleFrame;

/* The code of one function. */
typedef struct AxleEntry {
  int64_t (*workspace_bytes)(const int64_t* extents);
  void (*run)(AxleFrame* frame);
  const void* context; /* null except on the reference target, whose `run` evaluates the function with no launch */
} AxleEntry;

/* One thread of an emulated CUDA block. Blocks and grids have one dimension. */
typedef struct AxleEmulatedThread {
  int64_t thread;
  int64_t block;
  int64_t block_count;
  void* shared; /* AxleKernel.shared_bytes for the block */
  void (*barrier)(struct AxleEmulatedThread* self);
  /* All 32 threads of a warp call this together; each receives the value that the thread at `lane` passed. */
  uint32_t (*shuffle)(struct AxleEmulatedThread* self, uint32_t value, uint32_t lane);
  /* Called before each access to global memory, so that a misaligned or stray one faults as it would on a GPU. */
  void (*access)(struct AxleEmulatedThread* self, const void* address, int64_t bytes);
  /* cp.async: 16 bytes of shared memory get `bytes` from global memory and then zeros, but not before a wait. */
  void (*copy_async)(struct AxleEmulatedThread* self, void* to, const void* from, int64_t bytes);
  void (*commit_copies)(struct AxleEmulatedThread* self);
  void (*wait_for_copies)(struct AxleEmulatedThread* self, int64_t groups_left);
  /* A warp calls these two together. ldmatrix.m8n8.x4.b16 fills 4 registers. mma.m16n8k16 takes the 4 of A, the 2 of B
   * and the 4 of C, and puts D in place of C; `dtype` is AXLE_F16 or AXLE_BF16, or AXLE_I8 for m16n8k32. */
  void (*load_matrices)(struct AxleEmulatedThread* self, uint32_t* registers, const void* row, int64_t transposed);
  void (*multiply_matrices)(struct AxleEmulatedThread* self, uint32_t* registers, int64_t dtype);
  /* Runs inline PTX. Each operand $N is in the low bits of operands[N], the results first. */
  void (*execute)(struct AxleEmulatedThread* self, const char* ptx, uint64_t* operands);
} AxleEmulatedThread;

#define AXLE_MAP_RANK 5
#define AXLE_BOX_SIDE 64

/* What TMA copies from: a tensor of 2-byte elements, in square boxes along its first two axes. The first is contiguous.
 * The runtime replaces it by the driver's CUtensorMap, which is as large. */
typedef struct AxleTensorMap {
  void* buffer;
  int64_t offset; /* in elements, like the strides */
  int64_t rank;
  int64_t extents[AXLE_MAP_RANK];
  int64_t strides[AXLE_MAP_RANK];
  int64_t unused[3];
} AxleTensorMap;

/* A CUDA kernel is found in its image by name and takes each argument as a 64-bit parameter. It strides over its tasks,
 * so any grid of whole clusters, up to `tasks` blocks, is right. */
typedef struct AxleKernel {
  const char* name;
  int64_t argument_count;
  void (*run_tasks)(const int64_t* arguments, int64_t begin, int64_t end);  /* AXLE_CPU */
  void (*run_thread)(const int64_t* arguments, AxleEmulatedThread* thread); /* AXLE_CUDA_EMULATED */
  int64_t threads;                                                          /* in a CUDA block: a multiple of 32 */
  int64_t shared_bytes;                                                     /* dynamic shared memory of a CUDA block */
  /* The arguments end in this many AxleTensorMap, which make up one parameter. If there are any, the argument before
   * them is 0; if TMA can read them all, the runtime replaces them and makes it 1. */
  int64_t tensor_maps;
  int64_t is_paired;     /* its blocks come in clusters of two */
  int64_t is_persistent; /* it is best given one block for each multiprocessor */
} AxleKernel;

/* The variant that has the image of capability 90 to itself, and runs on no other GPU. */
#define AXLE_HOPPER_VARIANT "sm_90a"

/* The program compiled for one kind of machine: a CPU variant such as "x86-64-v3" or "aarch64", "cuda",
 * AXLE_HOPPER_VARIANT or "reference". */
typedef struct AxleVariant {
  const char* name;
  const AxleEntry* entries; /* one for each function */
  int64_t kernel_count;
  const AxleKernel* kernels;
} AxleVariant;

typedef struct AxleImage {
  int64_t capability; /* 80 for sm_80, 90 for sm_90a */
  int64_t is_ptx;     /* PTX ends in a zero byte and serves every later GPU; a cubin serves its major version only */
  const void* data;
  int64_t size;
} AxleImage;

/* The sharded axis in one function. The first three are among its dynamic extents, or -1 if no input has the axis. */
typedef struct AxleShard {
  int64_t part;  /* this rank's extent, which its arguments have */
  int64_t start; /* the sum of the parts of the ranks before it */
  int64_t whole; /* the sum of all parts; -1 if that is static */
  int64_t size;  /* the static sum, or its bound */
} AxleShard;

typedef struct AxleSharding {
  const char* axis;
  int64_t fingerprint;        /* equal for programs that can be ranks of one job */
  const AxleShard* functions; /* one for each */
} AxleSharding;

typedef struct AxleProgram {
  int64_t abi_version;
  const char* name;
  int64_t target; /* AxleTarget */
  int64_t weight_count;
  const AxleTensorInfo* weights; /* params, state and constants */
  int64_t function_count;
  const AxleFunctionInfo* functions;
  int64_t check_count;
  const AxleCheckInfo* checks;
  int64_t variant_count;
  const AxleVariant* variants; /* the fastest first */
  int64_t image_count;
  const AxleImage* images;      /* AXLE_CUDA only; cubins first */
  const AxleSharding* sharding; /* null unless it was compiled with --shard */
} AxleProgram;

#endif /* AXLE_ABI_H */
