// The part of the CUDA driver API that the runtime uses, declared here so that building it needs no toolkit.
// tests/runtime/cuda_header_test.cc holds every declaration against cuda.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace axle::runtime::cuda {

struct Context;
struct Module;
struct Function;
struct Stream;
struct Event;
struct Graph;
struct GraphNode;
struct GraphExec;
struct TensorMap;
using Address = unsigned long long;

// CUresult.
using Code = int;
inline constexpr Code success = 0;
inline constexpr Code invalid_value = 1;
inline constexpr Code out_of_memory = 2;
inline constexpr Code no_device = 100;
inline constexpr Code invalid_context = 201;
inline constexpr Code uncorrectable_ecc = 214;
inline constexpr Code not_found = 500;
inline constexpr Code illegal_address = 700;
inline constexpr Code launch_out_of_resources = 701;
inline constexpr Code misaligned_address = 716;
inline constexpr Code launch_failed = 719;
inline constexpr Code capture_unsupported = 900;
inline constexpr Code capture_invalidated = 901;

inline constexpr int attribute_multiprocessors = 16;
inline constexpr int attribute_capability_major = 75;
inline constexpr int attribute_capability_minor = 76;
inline constexpr int function_most_dynamic_shared_bytes = 8;
inline constexpr int map_of_16_bits = 1;
inline constexpr int map_swizzles_128_bytes = 3;
inline constexpr int map_fetches_128_bytes = 2;
inline constexpr int capture_status_none = 0;
inline constexpr int capture_mode_relaxed = 2;
inline constexpr unsigned stream_non_blocking = 1;

inline constexpr int least_driver_version = 12000;

// CUDA_KERNEL_NODE_PARAMS_v2.
struct KernelParams {
  Function* function = nullptr;
  unsigned grid_x = 1, grid_y = 1, grid_z = 1;
  unsigned block_x = 1, block_y = 1, block_z = 1;
  unsigned dynamic_shared_bytes = 0;
  void** arguments = nullptr;
  void** extra = nullptr;
  void* library_kernel = nullptr;
  Context* context = nullptr;
};

// CUgraphEdgeData, for a kernel that starts once every block of the one before has said that it may.
struct EarlyEdge {
  unsigned char from_port = 1;
  unsigned char to_port = 0;
  unsigned char type = 1;
  std::array<unsigned char, 5> reserved = {};
};
inline constexpr int early_edge_version = 12030;

// Each row has our name, the driver's, the CUDA version whose signature this is, and the parameters.
// clang-format off
#define AXLE_CUDA_FUNCTIONS(X)                                                                                        \
  X(init, cuInit, 2000, unsigned)                                                                                     \
  X(error_string, cuGetErrorString, 6000, Code, const char**)                                                         \
  X(device_count, cuDeviceGetCount, 2000, int*)                                                                       \
  X(device_get, cuDeviceGet, 2000, int*, int)                                                                         \
  X(device_attribute, cuDeviceGetAttribute, 2000, int*, int, int)                                                     \
  X(context_retain, cuDevicePrimaryCtxRetain, 7000, Context**, int)                                                   \
  X(context_release, cuDevicePrimaryCtxRelease, 11000, int)                                                           \
  X(context_push, cuCtxPushCurrent, 4000, Context*)                                                                   \
  X(context_pop, cuCtxPopCurrent, 4000, Context**)                                                                    \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, 10010, int*)                                            \
  X(module_load, cuModuleLoadData, 2000, Module**, const void*)                                                       \
  X(module_unload, cuModuleUnload, 2000, Module*)                                                                     \
  X(module_function, cuModuleGetFunction, 2000, Function**, Module*, const char*)                                     \
  X(function_set_attribute, cuFuncSetAttribute, 9000, Function*, int, int)                                            \
  X(encode_tensor_map, cuTensorMapEncodeTiled, 12000, TensorMap*, int, std::uint32_t, void*, const std::uint64_t*,    \
    const std::uint64_t*, const std::uint32_t*, const std::uint32_t*, int, int, int, int)                             \
  X(memory_allocate, cuMemAlloc, 3020, Address*, std::size_t)                                                         \
  X(memory_free, cuMemFree, 3020, Address)                                                                            \
  X(copy_to_device, cuMemcpyHtoDAsync, 3020, Address, const void*, std::size_t, Stream*)                              \
  X(copy_to_host, cuMemcpyDtoHAsync, 3020, void*, Address, std::size_t, Stream*)                                      \
  X(stream_create, cuStreamCreate, 2000, Stream**, unsigned)                                                          \
  X(stream_destroy, cuStreamDestroy, 4000, Stream*)                                                                   \
  X(stream_wait, cuStreamSynchronize, 2000, Stream*)                                                                  \
  X(stream_capture_status, cuStreamIsCapturing, 10000, Stream*, int*)                                                 \
  X(launch, cuLaunchKernel, 4000, Function*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,    \
    Stream*, void**, void**)                                                                                          \
  X(event_create, cuEventCreate, 2000, Event**, unsigned)                                                             \
  X(event_destroy, cuEventDestroy, 4000, Event*)                                                                      \
  X(event_record, cuEventRecord, 2000, Event*, Stream*)                                                               \
  X(event_milliseconds, cuEventElapsedTime, 2000, float*, Event*, Event*)                                             \
  X(graph_create, cuGraphCreate, 10000, Graph**, unsigned)                                                            \
  X(graph_destroy, cuGraphDestroy, 10000, Graph*)                                                                     \
  X(graph_add_kernel, cuGraphAddKernelNode, 12000, GraphNode**, Graph*, GraphNode* const*, std::size_t,               \
    const KernelParams*)                                                                                              \
  X(graph_instantiate, cuGraphInstantiateWithFlags, 11040, GraphExec**, Graph*, unsigned long long)                   \
  X(graph_exec_destroy, cuGraphExecDestroy, 10000, GraphExec*)                                                        \
  X(graph_exec_set_kernel, cuGraphExecKernelNodeSetParams, 12000, GraphExec*, GraphNode*, const KernelParams*)        \
  X(graph_launch, cuGraphLaunch, 10000, GraphExec*, Stream*)
// clang-format on

struct Driver {
#define AXLE_DECLARE(name, symbol, version, ...) Code (*name)(__VA_ARGS__);
  AXLE_CUDA_FUNCTIONS(AXLE_DECLARE)
#undef AXLE_DECLARE
  // cuGraphAddDependencies, or null before early_edge_version.
  Code (*graph_add_edges)(Graph*, GraphNode* const*, GraphNode* const*, const EarlyEdge*, std::size_t) = nullptr;
};

// The two functions that are found by their symbols: cuDriverGetVersion and cuGetProcAddress_v2.
using GetVersion = Code (*)(int*);
using GetProcAddress = Code (*)(const char*, void**, int, std::uint64_t, int*);

// These fail with what is needed and what was found.
Driver resolve_driver(GetVersion get_version, GetProcAddress get_proc_address);
Driver open_driver(const char* library);
const Driver& system_driver();

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }
// NOLINTNEXTLINE(performance-no-int-to-ptr): the driver has device pointers as integers.
inline std::byte* pointer_to(Address address) { return reinterpret_cast<std::byte*>(address); }

}  // namespace axle::runtime::cuda
