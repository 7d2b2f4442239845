// Collects the launches of a call and sends them to a stream.
#include "runtime/cuda/launcher.h"

#include <algorithm>
#include <cstddef>
#include <limits>

namespace axle::runtime::cuda {
namespace {

constexpr std::size_t most_cached_graphs = 16;

}  // namespace

void Launcher::clear() {
  list_.launches.clear();
  list_.arguments.clear();
}

void Launcher::add(const AxleLaunch& launch) {
  const bool is_persistent = kernels_[launch.kernel].is_persistent != 0;
  const i64 most = is_persistent ? std::max(gpu_.multiprocessors() / 2, 1) * 2 : std::numeric_limits<i32>::max();
  const auto grid = static_cast<unsigned>(std::min(launch.tasks, most));
  list_.launches.push_back({launch.kernel, grid, std::ssize(list_.arguments)});
  list_.arguments.insert(list_.arguments.end(), launch.arguments,
                         launch.arguments + kernels_[launch.kernel].argument_count);
}

KernelParams Launcher::params_of(const Launch& launch) {
  const AxleKernel& kernel = kernels_[launch.kernel];
  argument_pointers_.resize(kernel.argument_count);
  for (i64 i = 0; i < kernel.argument_count; ++i) argument_pointers_[i] = &list_.arguments[launch.first_argument + i];
  tensor_maps_.encode(gpu_.driver, kernel, argument_pointers_.data());
  return {.function = loaded_.functions[launch.kernel],
          .grid_x = launch.grid,
          .block_x = static_cast<unsigned>(kernel.threads),
          .dynamic_shared_bytes = static_cast<unsigned>(kernel.shared_bytes),
          .arguments = argument_pointers_.data()};
}

void Launcher::launch_one(const Launch& launch) {
  const KernelParams p = params_of(launch);
  gpu_.check(gpu_.driver.launch(p.function, p.grid_x, p.grid_y, p.grid_z, p.block_x, p.block_y, p.block_z,
                                p.dynamic_shared_bytes, stream_, p.arguments, p.extra),
             "launch a kernel");
}

void Launcher::launch_each() {
  for (const Launch& launch : list_.launches) launch_one(launch);
}

void Launcher::replay(i64 function) {
  if (list_.launches.size() < 2) return launch_each();
  const auto found = std::ranges::find_if(cache_, [&](const CachedGraph& cached) {
    return cached.function == function &&
           std::ranges::equal(cached.list.launches, list_.launches, {}, &Launch::kernel, &Launch::kernel);
  });
  // Making a graph costs far more than its launches, so a sequence gets one only when it comes again.
  if (found == cache_.end()) {
    if (cache_.size() == most_cached_graphs) cache_.pop_back();
    cache_.push_front({function, list_, std::vector<GraphNode*>(list_.launches.size()), nullptr, nullptr});
    return launch_each();
  }
  cache_.splice(cache_.begin(), cache_, found);
  if (found->executable == nullptr) {
    instantiate(*found);
  } else {
    patch(*found);
  }
  gpu_.check(gpu_.driver.graph_launch(found->executable.get(), stream_), "launch a graph");
}

void Launcher::instantiate(CachedGraph& cached) {
  const Driver& driver = gpu_.driver;
  const bool overlap = loaded_.overlap && driver.graph_add_edges != nullptr;
  cached.list = list_;
  Graph* graph = nullptr;
  gpu_.check(driver.graph_create(&graph, 0), "make a graph");
  cached.graph = gpu_.own(graph, driver.graph_destroy);
  for (std::size_t i = 0; i < cached.nodes.size(); ++i) {
    const KernelParams params = params_of(list_.launches[i]);
    GraphNode* const* previous = i == 0 || overlap ? nullptr : &cached.nodes[i - 1];
    gpu_.check(driver.graph_add_kernel(&cached.nodes[i], graph, previous, previous ? 1 : 0, &params), "make a graph");
  }
  if (overlap) {
    const std::vector<EarlyEdge> edges(cached.nodes.size() - 1);
    gpu_.check(driver.graph_add_edges(graph, cached.nodes.data(), &cached.nodes[1], edges.data(), edges.size()),
               "make a graph");
  }
  GraphExec* executable = nullptr;
  gpu_.check(driver.graph_instantiate(&executable, graph, 0), "make a graph");
  cached.executable = gpu_.own(executable, driver.graph_exec_destroy);
}

// The driver applies a patch to later launches of the graph only, so earlier ones may still be running.
void Launcher::patch(CachedGraph& cached) {
  for (std::size_t i = 0; i < cached.nodes.size(); ++i) {
    const Launch& launch = list_.launches[i];
    const auto arguments =
        std::span(list_.arguments).subspan(launch.first_argument, kernels_[launch.kernel].argument_count);
    const auto old_arguments = cached.list.arguments.begin() + launch.first_argument;
    unsigned& old_grid = cached.list.launches[i].grid;
    if (launch.grid == old_grid && std::equal(arguments.begin(), arguments.end(), old_arguments)) continue;
    const KernelParams params = params_of(launch);
    gpu_.check(gpu_.driver.graph_exec_set_kernel(cached.executable.get(), cached.nodes[i], &params), "update a graph");
    old_grid = launch.grid;
    std::ranges::copy(arguments, old_arguments);
  }
}

void Launcher::launch_timed(std::span<AxleLaunchProfile> profile) {
  const Driver& driver = gpu_.driver;
  while (events_.size() <= profile.size()) {
    Event* event = nullptr;
    gpu_.check(driver.event_create(&event, 0), "make an event");
    events_.push_back(gpu_.own(event, driver.event_destroy));
  }
  const auto record = [&](std::size_t i) {
    gpu_.check(driver.event_record(events_[i].get(), stream_), "record an event");
  };
  record(0);
  for (std::size_t i = 0; i < profile.size(); ++i) {
    launch_one(list_.launches[i]);
    record(i + 1);
  }
  gpu_.wait(stream_);
  for (std::size_t i = 0; i < profile.size(); ++i) {
    float milliseconds = 0;
    gpu_.check(driver.event_milliseconds(&milliseconds, events_[i].get(), events_[i + 1].get()), "time a kernel");
    profile[i].seconds = milliseconds * 1e-3;
  }
}

}  // namespace axle::runtime::cuda
