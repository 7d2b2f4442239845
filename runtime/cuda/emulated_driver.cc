// A driver whose one GPU is emulated on the host. It refuses what the real one refuses, so that it tests our host code.
#include "runtime/cuda/emulated_driver.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/buffer.h"
#include "runtime/cuda/emulated_kernel.h"
#include "runtime/cuda/tensor_maps.h"

namespace axle::runtime::cuda {

struct Context {
  std::mutex mutex;
  int users = 0;
  std::map<Address, Buffer> allocations;
  std::atomic<Code> fault = success;
  std::string fault_text;
};

struct Function {
  const AxleKernel* kernel;
  bool reverse;
  i64 most_shared_bytes = 48 << 10;
};

struct Module {
  std::map<std::string_view, Function> functions;
};

struct GraphNode {
  std::size_t position;
  Function function;
  i64 grid;
  std::vector<i64> arguments;
};

// A chain of kernels.
struct Graph {
  std::deque<GraphNode> nodes;
  std::size_t missing_edges = 0;
};

struct GraphExec : Graph {};

struct Stream {
  std::optional<Graph> capture;
  bool invalidated = false;
};

struct Event {
  std::chrono::steady_clock::time_point time;
};

namespace {

// Never destroyed, since a model with static storage may outlive it otherwise.
Context& primary() {
  static auto* const context = new Context;
  return *context;
}

thread_local int pushed_contexts = 0;
thread_local int capture_mode = 0;
thread_local Stream* capturing_stream = nullptr;

bool is_capturing(const Stream* stream) { return stream != nullptr && stream->capture.has_value(); }

// Why a call that needs the context cannot go ahead, or success.
Code context_state() { return pushed_contexts == 0 ? invalid_context : primary().fault.load(); }

// The same for a call that breaks the capture of `stream`, if there is one.
Code state_outside_capture(Stream* stream) {
  if (!is_capturing(stream)) return context_state();
  stream->invalidated = true;
  return capture_unsupported;
}

// Allocating and freeing break this thread's capture unless it is in the relaxed mode.
Code state_for_allocation() {
  return state_outside_capture(capture_mode == capture_mode_relaxed ? nullptr : capturing_stream);
}

AddressRange allocation_at(Address address) {
  const std::lock_guard lock(primary().mutex);
  const auto after = primary().allocations.upper_bound(address);
  if (after == primary().allocations.begin()) return {};
  const auto& [begin, buffer] = *std::prev(after);
  return {begin, begin + buffer.size};
}

Code copy(void* to, const void* from, Address device, std::size_t bytes, Stream* stream) {
  if (const Code state = state_outside_capture(stream); state != success) return state;
  if (!allocation_at(device).holds(device, bytes)) return invalid_value;
  std::memcpy(to, from, bytes);
  return success;
}

Code set_node(GraphNode& node, const KernelParams& params) {
  const AxleKernel& kernel = *params.function->kernel;
  const bool flat = params.grid_y == 1 && params.grid_z == 1 && params.block_y == 1 && params.block_z == 1;
  if (!flat || params.grid_x == 0 || params.grid_x >= 1U << 31 || params.block_x != kernel.threads ||
      params.dynamic_shared_bytes != kernel.shared_bytes || !fits_a_block(kernel) ||
      kernel.shared_bytes > params.function->most_shared_bytes || (kernel.is_paired != 0 && params.grid_x % 2 != 0)) {
    return invalid_value;
  }
  node.function = *params.function;
  node.grid = params.grid_x;
  node.arguments.resize(kernel.argument_count);
  const i64 plain = plain_arguments(kernel);
  for (i64 i = 0; i < plain; ++i) node.arguments[i] = *static_cast<const i64*>(params.arguments[i]);
  if (kernel.tensor_maps > 0)
    std::memcpy(&node.arguments[plain], params.arguments[plain], kernel.tensor_maps * sizeof(TensorMap));
  return success;
}

Code append(Graph& graph, const KernelParams& params) {
  GraphNode node{graph.nodes.size(), {}, 0, {}};
  const Code code = set_node(node, params);
  if (code == success) graph.nodes.push_back(std::move(node));
  return code;
}

void execute(const GraphNode& node) {
  if (primary().fault != success) return;
  auto fault = run_emulated_kernel(*node.function.kernel, node.arguments.data(), node.grid, node.function.reverse,
                                   allocation_at);
  const std::lock_guard lock(primary().mutex);
  if (!fault || primary().fault != success) return;
  primary().fault_text = std::move(fault->text);
  primary().fault = fault->code;
}

template <class Handle>
Code create(Handle** handle, unsigned /*flags*/) {
  *handle = new Handle;
  return success;
}

template <class Handle>
Code destroy(Handle* handle) {
  delete handle;
  return success;
}

template <class T>
Code answer(T* out, T value) {
  *out = value;
  return success;
}

// One function for each row of the driver's table, under the same name.
namespace emulated {

Code init(unsigned /*flags*/) { return success; }

Code error_string(Code code, const char** text) {
  if (code == primary().fault) return answer(text, primary().fault_text.c_str());
  return answer(text, code == out_of_memory ? "out of memory" : "the emulated device refused the request");
}

Code device_count(int* count) { return answer(count, 1); }
Code device_get(int* device, int ordinal) { return answer(device, ordinal); }
Code device_attribute(int* value, int attribute, int /*device*/) {
  return answer(value, attribute == attribute_capability_major ? 8 : attribute == attribute_multiprocessors ? 4 : 0);
}

Code context_retain(Context** context, int /*device*/) {
  const std::lock_guard lock(primary().mutex);
  ++primary().users;
  return answer(context, &primary());
}

Code context_release(int /*device*/) {
  const std::lock_guard lock(primary().mutex);
  if (--primary().users == 0) {
    primary().allocations.clear();
    primary().fault = success;
  }
  return success;
}

Code context_push(Context* /*context*/) { return answer(&pushed_contexts, pushed_contexts + 1); }

Code context_pop(Context** context) {
  if (pushed_contexts == 0) return invalid_context;
  --pushed_contexts;
  return answer(context, &primary());
}

Code exchange_capture_mode(int* mode) { return answer(mode, std::exchange(capture_mode, *mode)); }

Code module_load(Module** module, const void* data) {
  if (const Code state = context_state(); state != success) return state;
  const auto& [variant, reverse] = *static_cast<const EmulatedImage*>(data);
  Module loaded;
  for (const AxleKernel& kernel : std::span(variant->kernels, variant->kernel_count)) {
    loaded.functions[kernel.name] = {&kernel, reverse};
  }
  return answer(module, new Module(std::move(loaded)));
}

Code module_function(Function** function, Module* module, const char* name) {
  const auto found = module->functions.find(name);
  return found == module->functions.end() ? not_found : answer(function, &found->second);
}

Code function_set_attribute(Function* function, int /*attribute*/, int bytes) {
  return answer(&function->most_shared_bytes, i64{bytes});
}

// The emulated TMA reads an AxleTensorMap that has neither a buffer nor strides in elements, but addresses and bytes.
Code encode_tensor_map(TensorMap* encoded, int /*type*/, std::uint32_t rank, void* first, const std::uint64_t* extents,
                       const std::uint64_t* strides, const std::uint32_t* /*box*/, const std::uint32_t* /*steps*/,
                       int /*interleave*/, int /*swizzle*/, int /*fetch*/, int /*fill*/) {
  AxleTensorMap map{nullptr, static_cast<i64>(address_of(first)), rank, {}, {2}, {}};
  std::copy_n(extents, rank, map.extents);
  std::copy_n(strides, rank - 1, map.strides + 1);
  std::memcpy(encoded, &map, sizeof map);
  const auto is_aligned = [](std::uint64_t bytes) { return bytes % 16 == 0; };
  const bool is_valid = is_aligned(address_of(first)) && std::all_of(strides, strides + rank - 1, is_aligned) &&
                        std::count(extents, extents + rank, 0) == 0;
  return is_valid ? success : invalid_value;
}

Code memory_allocate(Address* address, std::size_t bytes) {
  if (const Code state = state_for_allocation(); state != success) return state;
  if (bytes == 0) return invalid_value;
  Buffer buffer;
  try {
    buffer = allocate_host(static_cast<i64>(bytes));
  } catch (...) {
    return out_of_memory;
  }
  std::fill_n(buffer.data(), bytes, poison);
  const std::lock_guard lock(primary().mutex);
  primary().allocations[address_of(buffer.data())] = buffer;
  return answer(address, address_of(buffer.data()));
}

Code memory_free(Address address) {
  if (const Code state = state_for_allocation(); state != success) return state;
  const std::lock_guard lock(primary().mutex);
  return primary().allocations.erase(address) == 0 ? invalid_value : success;
}

Code copy_to_device(Address device, const void* host, std::size_t bytes, Stream* stream) {
  return copy(pointer_to(device), host, device, bytes, stream);
}

Code copy_to_host(void* host, Address device, std::size_t bytes, Stream* stream) {
  return copy(host, pointer_to(device), device, bytes, stream);
}

Code stream_wait(Stream* stream) { return state_outside_capture(stream); }
Code stream_capture_status(Stream* stream, int* status) { return answer(status, is_capturing(stream) ? 1 : 0); }

Code launch(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
            unsigned block_z, unsigned shared_bytes, Stream* stream, void** arguments, void** extra) {
  if (const Code state = context_state(); state != success) return state;
  const KernelParams params{function, grid_x,  grid_y,       grid_z,    block_x,
                            block_y,  block_z, shared_bytes, arguments, extra};
  if (stream != nullptr && stream->capture) return append(*stream->capture, params);
  thread_local GraphNode node;
  const Code code = set_node(node, params);
  if (code == success) execute(node);
  return code;
}

Code event_record(Event* event, Stream* stream) {
  event->time = std::chrono::steady_clock::now();
  return state_outside_capture(stream);
}

Code event_milliseconds(float* milliseconds, Event* start, Event* end) {
  return answer(milliseconds, std::chrono::duration<float, std::milli>(end->time - start->time).count());
}

Code graph_add_kernel(GraphNode** node, Graph* graph, GraphNode* const* dependencies, std::size_t dependency_count,
                      const KernelParams* params) {
  const bool is_loose = dependency_count == 0;
  const bool chained = dependency_count == 1 && !graph->nodes.empty() && dependencies[0] == &graph->nodes.back();
  if (is_loose && !graph->nodes.empty()) ++graph->missing_edges;
  const Code code = is_loose || chained ? append(*graph, *params) : invalid_value;
  return code == success ? answer(node, &graph->nodes.back()) : code;
}

Code graph_add_edges(Graph* graph, GraphNode* const* from, GraphNode* const* to, const EarlyEdge* /*edges*/,
                     std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    if (graph->missing_edges-- == 0 || to[i]->position != from[i]->position + 1) return invalid_value;
  }
  return success;
}

Code graph_instantiate(GraphExec** executable, Graph* graph, unsigned long long /*flags*/) {
  return graph->missing_edges > 0 ? invalid_value : answer(executable, new GraphExec{*graph});
}

Code graph_exec_set_kernel(GraphExec* executable, GraphNode* node, const KernelParams* params) {
  return set_node(executable->nodes[node->position], *params);
}

Code graph_launch(GraphExec* executable, Stream* stream) {
  if (const Code state = state_outside_capture(stream); state != success) return state;
  for (const GraphNode& node : executable->nodes) execute(node);
  return success;
}

constexpr auto module_unload = destroy<Module>;
constexpr auto stream_create = create<Stream>;
constexpr auto stream_destroy = destroy<Stream>;
constexpr auto event_create = create<Event>;
constexpr auto event_destroy = destroy<Event>;
constexpr auto graph_create = create<Graph>;
constexpr auto graph_destroy = destroy<Graph>;
constexpr auto graph_exec_destroy = destroy<GraphExec>;

}  // namespace emulated
}  // namespace

Driver& emulated_driver() {
#define AXLE_EMULATE(name, ...) emulated::name,
  static Driver driver{AXLE_CUDA_FUNCTIONS(AXLE_EMULATE) emulated::graph_add_edges};
#undef AXLE_EMULATE
  return driver;
}

void begin_emulated_capture(Stream* stream) {
  *stream = {Graph{}, false};
  capturing_stream = stream;
}

Code end_emulated_capture(Stream* stream, Graph** graph) {
  capturing_stream = nullptr;
  Stream ended = std::exchange(*stream, {});
  if (!ended.capture) return invalid_value;
  return ended.invalidated ? capture_invalidated : answer(graph, new Graph(std::move(*ended.capture)));
}

}  // namespace axle::runtime::cuda
