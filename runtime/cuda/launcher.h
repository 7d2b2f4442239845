// Collects the launches of a call and sends them to a stream, as one graph once their sequence has been seen before.
#pragma once

#include <list>
#include <memory>
#include <span>
#include <vector>

#include <axle/runtime.h>

#include "runtime/cuda/gpu.h"
#include "runtime/cuda/tensor_maps.h"

namespace axle::runtime::cuda {

struct LoadedKernels {
  std::shared_ptr<Module> module;
  std::vector<Function*> functions;
  // Whether each waits by itself for the results of those before it, and so may start early.
  bool overlap = false;
};

// Everything here needs a Gpu::Scope.
class Launcher {
 public:
  Launcher(const Gpu& gpu, Stream* stream, const AxleKernel* kernels, const LoadedKernels& loaded)
      : gpu_(gpu), stream_(stream), kernels_(kernels), loaded_(loaded) {}

  void clear();
  void add(const AxleLaunch& launch);

  // Three ways to enqueue what was added. The last waits, and gives each launch's time.
  void launch_each();
  void replay(i64 function);
  void launch_timed(std::span<AxleLaunchProfile> profile);

 private:
  struct Launch {
    i64 kernel;
    unsigned grid;
    i64 first_argument;
  };

  struct LaunchList {
    std::vector<Launch> launches;
    std::vector<i64> arguments;
  };

  struct CachedGraph {
    i64 function;
    LaunchList list;  // what `executable` would launch now
    std::vector<GraphNode*> nodes;
    std::shared_ptr<Graph> graph;  // owns the nodes
    std::shared_ptr<GraphExec> executable;
  };

  // Valid until the next call.
  KernelParams params_of(const Launch& launch);
  void launch_one(const Launch& launch);
  void instantiate(CachedGraph& cached);
  void patch(CachedGraph& cached);

  const Gpu& gpu_;
  Stream* stream_;
  const AxleKernel* kernels_;
  const LoadedKernels& loaded_;
  LaunchList list_;
  std::vector<void*> argument_pointers_;
  TensorMaps tensor_maps_;
  std::list<CachedGraph> cache_;  // the most recently used first
  std::vector<std::shared_ptr<Event>> events_;
};

}  // namespace axle::runtime::cuda
