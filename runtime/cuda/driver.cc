// Finds the CUDA driver at run time.
#include "runtime/cuda/driver.h"

#include <dlfcn.h>

#include <string>

#include "runtime/error.h"

namespace axle::runtime::cuda {
namespace {

std::string version_text(int version) { return join({version / 1000, ".", version % 1000 / 10}); }

[[noreturn]] void fail_driver(const std::string& found) {
  fail(AXLE_UNSUPPORTED, {"the cuda target needs an NVIDIA driver for CUDA ", version_text(least_driver_version),
                          " or later, but found ", found});
}

void* find(GetProcAddress get_proc_address, const char* symbol, int version) {
  void* address = nullptr;
  int outcome = 0;
  if (get_proc_address(symbol, &address, version, 0, &outcome) != success || address == nullptr) {
    fail_driver(join({"one without ", symbol}));
  }
  return address;
}

}  // namespace

Driver resolve_driver(GetVersion get_version, GetProcAddress get_proc_address) {
  int found = 0;
  if (get_version == nullptr || get_version(&found) != success) fail_driver("only a stub library");
  if (found < least_driver_version) fail_driver(join({"one for CUDA ", version_text(found)}));
  if (get_proc_address == nullptr) fail_driver("one without cuGetProcAddress_v2");
  Driver driver{};
#define AXLE_RESOLVE(name, symbol, version, ...) \
  driver.name = reinterpret_cast<decltype(driver.name)>(find(get_proc_address, #symbol, version));
  AXLE_CUDA_FUNCTIONS(AXLE_RESOLVE)
  if (found >= early_edge_version) AXLE_RESOLVE(graph_add_edges, cuGraphAddDependencies, early_edge_version)
#undef AXLE_RESOLVE
  return driver;
}

Driver open_driver(const char* library) {
  // Never closed: the driver starts threads of its own.
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail_driver(join({"none (", dlerror(), ")"}));
  return resolve_driver(reinterpret_cast<GetVersion>(dlsym(handle, "cuDriverGetVersion")),
                        reinterpret_cast<GetProcAddress>(dlsym(handle, "cuGetProcAddress_v2")));
}

const Driver& system_driver() {
  static const Driver driver = open_driver("libcuda.so.1");
  return driver;
}

}  // namespace axle::runtime::cuda
