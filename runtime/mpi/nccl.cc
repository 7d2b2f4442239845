#include "runtime/mpi/nccl.h"

#include <dlfcn.h>

#include <stdexcept>

namespace axle::runtime::nccl {

Library::Library(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto found = [](void* handle) {
    if (handle == nullptr) throw std::runtime_error(std::string("sharding on GPUs needs NCCL 2: ") + dlerror());
    return handle;
  };
  found(library);
#define AXLE_FIND(name, symbol, ...) \
  functions_.name = reinterpret_cast<decltype(Functions::name)>(found(dlsym(library, #symbol)));
  AXLE_NCCL_FUNCTIONS(AXLE_FIND)
#undef AXLE_FIND
}

UniqueId Library::make_id() const {
  UniqueId id = {};
  check(functions_.unique_id(&id), "make an id");
  return id;
}

void Library::connect(const UniqueId& id, int rank, int count) {
  check(functions_.connect(&communicator_, count, id, rank), "connect the ranks, each of which needs a GPU of its own");
}

void Library::all_reduce(const AxleMessage& message) const {
  const int type = message.dtype == AXLE_F32   ? float32
                   : message.dtype == AXLE_F64 ? float64
                   : message.dtype == AXLE_I32 ? int32
                                               : int64;
  check(functions_.all_reduce(message.data, message.data, message.count, type, message.combine == AXLE_SUM ? sum : max,
                              communicator_, static_cast<Stream*>(message.cuda_stream)),
        "enqueue an all-reduce");
}

void Library::disconnect() const {
  if (communicator_ != nullptr) functions_.destroy(communicator_);
}

void Library::check(int result, const char* action) const {
  if (result != success)
    throw std::runtime_error(std::string("NCCL cannot ") + action + ": " + functions_.error_string(result));
}

}  // namespace axle::runtime::nccl
