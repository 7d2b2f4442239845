// Holds the runtime's own declarations of the CUDA driver against the toolkit's. It passes by compiling.
#include <cuda.h>
#include <cudaTypedefs.h>

#include <cstddef>
#include <type_traits>

#include <axle/abi.h>

#include "runtime/cuda/driver.h"

namespace axle::runtime::cuda {
namespace {

// Our spelling of one of the toolkit's types.
template <class T>
struct Ours {
  using type = std::conditional_t<std::is_enum_v<T>, std::conditional_t<sizeof(T) == sizeof(int), int, void>, T>;
};
template <class T>
using OursFor = typename Ours<T>::type;

template <>
struct Ours<void> : std::type_identity<void> {};
template <class T>
struct Ours<T*> : std::type_identity<OursFor<T>*> {};
template <class T>
struct Ours<const T> : std::type_identity<const OursFor<T>> {};
template <class Returned, class... Parameters>
struct Ours<Returned(Parameters...)> : std::type_identity<OursFor<Returned>(OursFor<Parameters>...)> {};

#define AXLE_STANDS_FOR(ours, theirs) \
  template <>                         \
  struct Ours<theirs> : std::type_identity<ours> {}
AXLE_STANDS_FOR(Context, CUctx_st);
AXLE_STANDS_FOR(Module, CUmod_st);
AXLE_STANDS_FOR(Function, CUfunc_st);
AXLE_STANDS_FOR(Stream, CUstream_st);
AXLE_STANDS_FOR(Event, CUevent_st);
AXLE_STANDS_FOR(Graph, CUgraph_st);
AXLE_STANDS_FOR(GraphNode, CUgraphNode_st);
AXLE_STANDS_FOR(GraphExec, CUgraphExec_st);
AXLE_STANDS_FOR(TensorMap, CUtensorMap_st);
AXLE_STANDS_FOR(KernelParams, CUDA_KERNEL_NODE_PARAMS_v2);
AXLE_STANDS_FOR(EarlyEdge, CUgraphEdgeData);
AXLE_STANDS_FOR(void, CUkern_st);

// The toolkit has a typedef for each function at each version that changed it, so this also checks the versions.
#define AXLE_CHECK(name, symbol, version, ...)                                               \
  static_assert(std::is_same_v<decltype(Driver::name), OursFor<PFN_##symbol##_v##version>>); \
  static_assert((version) <= least_driver_version);
AXLE_CUDA_FUNCTIONS(AXLE_CHECK)
static_assert(std::is_same_v<GetVersion, OursFor<PFN_cuDriverGetVersion_v2020>>);
static_assert(std::is_same_v<GetProcAddress, OursFor<decltype(&cuGetProcAddress_v2)>>);

#define AXLE_SAME_FIELD(ours, theirs)                                                           \
  static_assert(offsetof(KernelParams, ours) == offsetof(CUDA_KERNEL_NODE_PARAMS_v2, theirs) && \
                std::is_same_v<decltype(KernelParams::ours), OursFor<decltype(CUDA_KERNEL_NODE_PARAMS_v2::theirs)>>)
AXLE_SAME_FIELD(function, func);
AXLE_SAME_FIELD(grid_x, gridDimX);
AXLE_SAME_FIELD(grid_y, gridDimY);
AXLE_SAME_FIELD(grid_z, gridDimZ);
AXLE_SAME_FIELD(block_x, blockDimX);
AXLE_SAME_FIELD(block_y, blockDimY);
AXLE_SAME_FIELD(block_z, blockDimZ);
AXLE_SAME_FIELD(dynamic_shared_bytes, sharedMemBytes);
AXLE_SAME_FIELD(arguments, kernelParams);
AXLE_SAME_FIELD(extra, extra);
AXLE_SAME_FIELD(library_kernel, kern);
AXLE_SAME_FIELD(context, ctx);
static_assert(sizeof(KernelParams) == sizeof(CUDA_KERNEL_NODE_PARAMS_v2));

static_assert(early_edge_version == 12030 &&
              std::is_same_v<decltype(Driver::graph_add_edges), OursFor<PFN_cuGraphAddDependencies_v12030>>);
static_assert(sizeof(EarlyEdge) == sizeof(CUgraphEdgeData));
static_assert(offsetof(EarlyEdge, from_port) == offsetof(CUgraphEdgeData, from_port) &&
              EarlyEdge().from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC);
static_assert(offsetof(EarlyEdge, type) == offsetof(CUgraphEdgeData, type) &&
              EarlyEdge().type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);

static_assert(success == CUDA_SUCCESS);
static_assert(invalid_value == CUDA_ERROR_INVALID_VALUE);
static_assert(out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(no_device == CUDA_ERROR_NO_DEVICE);
static_assert(invalid_context == CUDA_ERROR_INVALID_CONTEXT);
static_assert(uncorrectable_ecc == CUDA_ERROR_ECC_UNCORRECTABLE);
static_assert(not_found == CUDA_ERROR_NOT_FOUND);
static_assert(illegal_address == CUDA_ERROR_ILLEGAL_ADDRESS);
static_assert(launch_out_of_resources == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
static_assert(misaligned_address == CUDA_ERROR_MISALIGNED_ADDRESS);
static_assert(launch_failed == CUDA_ERROR_LAUNCH_FAILED);
static_assert(capture_unsupported == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
static_assert(capture_invalidated == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
static_assert(sizeof(AxleTensorMap) == sizeof(CUtensorMap));
static_assert(function_most_dynamic_shared_bytes == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(map_of_16_bits == CU_TENSOR_MAP_DATA_TYPE_UINT16);
static_assert(map_swizzles_128_bytes == CU_TENSOR_MAP_SWIZZLE_128B);
static_assert(map_fetches_128_bytes == CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
static_assert(attribute_multiprocessors == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(attribute_capability_major == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(attribute_capability_minor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(capture_status_none == CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(capture_mode_relaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(stream_non_blocking == CU_STREAM_NON_BLOCKING);

}  // namespace
}  // namespace axle::runtime::cuda
