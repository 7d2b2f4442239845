// One GPU's primary context, which the runtime shares with the host application.
#include "runtime/cuda/gpu.h"

#include <algorithm>

#include "runtime/error.h"

namespace axle::runtime::cuda {
namespace {

constexpr int least_capability = 80;

// The driver numbers the errors of running kernels in the 700s. They leave the context unusable.
bool is_device_fault(Code code) {
  return code == uncorrectable_ecc || (code >= illegal_address && code < 800 && code != launch_out_of_resources);
}

}  // namespace

// A failed push needs no report of its own: the next driver call says why it has no context.
Gpu::Scope::Scope(const Gpu& gpu) : driver_(gpu.driver), pushed_(driver_.context_push(gpu.context_) == success) {
  // In the default mode, allocating would break any capture in progress, even another thread's.
  driver_.exchange_capture_mode(&capture_mode_);
}

Gpu::Scope::~Scope() {
  driver_.exchange_capture_mode(&capture_mode_);
  Context* popped = nullptr;
  if (pushed_) driver_.context_pop(&popped);
}

Gpu::Gpu(const Driver& driver, i64 ordinal) : driver(driver) {
  int count = 0;
  if (const Code started = driver.init(0); started != no_device) {
    check(started, "start the CUDA driver");
    check(driver.device_count(&count), "count the GPUs");
  }
  if (ordinal < 0 || ordinal >= count) {
    fail(count == 0 ? AXLE_UNSUPPORTED : AXLE_INVALID_ARGUMENT,
         {"the model needs CUDA device ", ordinal, ", but found ", count, count == 1 ? " device" : " devices"});
  }
  int major = 0;
  int minor = 0;
  check(driver.device_get(&device_, static_cast<int>(ordinal)), "open the GPU");
  check(driver.device_attribute(&major, attribute_capability_major, device_), "query the GPU");
  check(driver.device_attribute(&minor, attribute_capability_minor, device_), "query the GPU");
  check(driver.device_attribute(&multiprocessors_, attribute_multiprocessors, device_), "query the GPU");
  capability_ = 10 * major + minor;
  if (capability_ < least_capability) {
    fail(AXLE_UNSUPPORTED, {"the model needs a GPU of at least sm_", least_capability, ", but found sm_", capability_,
                            " as CUDA device ", ordinal});
  }
  check(driver.context_retain(&context_, device_), "make a CUDA context");
}

Gpu::~Gpu() { driver.context_release(device_); }

std::string Gpu::reason(Code code) const {
  const char* text = nullptr;
  const bool known = driver.error_string(code, &text) == success && text != nullptr;
  return join({known ? text : "unknown error", " (CUDA error ", code, ")"});
}

void Gpu::check(Code code, const char* action) const {
  if (code == success) return;
  if (is_device_fault(code)) fail(AXLE_DEVICE_FAULT, {reason(code)});
  const AxleStatusKind kind = code == out_of_memory   ? AXLE_OUT_OF_MEMORY
                              : code == invalid_value ? AXLE_INVALID_ARGUMENT
                                                      : AXLE_UNSUPPORTED;
  fail(kind, {"cannot ", action, ": ", reason(code)});
}

Buffer Gpu::allocate(i64 bytes) const {
  const Scope scope(*this);
  Address address = 0;
  const Code code = driver.memory_allocate(&address, std::max<i64>(bytes, 1));
  check(code, join({"allocate ", bytes, " bytes of device memory"}).c_str());
  const auto free = [this](std::byte* memory) {
    const Scope freeing(*this);
    driver.memory_free(address_of(memory));
  };
  return {{pointer_to(address), free}, bytes};
}

void Gpu::copy_to_device(void* device, const void* host, i64 bytes, Stream* stream) const {
  if (bytes > 0) check(driver.copy_to_device(address_of(device), host, bytes, stream), "copy to the device");
}

void Gpu::copy_to_host(void* host, const void* device, i64 bytes, Stream* stream) const {
  if (bytes > 0) check(driver.copy_to_host(host, address_of(device), bytes, stream), "copy from the device");
}

void Gpu::wait(Stream* stream) const { check(driver.stream_wait(stream), "wait for the stream"); }

}  // namespace axle::runtime::cuda
