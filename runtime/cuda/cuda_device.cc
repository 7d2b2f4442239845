// The cuda and cuda-emulated targets, which differ only in their driver and in what it loads.
#include "runtime/cuda/cuda_device.h"

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/cuda/emulated_driver.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/launcher.h"
#include "runtime/error.h"

namespace axle::runtime::cuda {
namespace {

constexpr AxleFault no_fault{};

class CudaExecutor final : public Executor {
 public:
  CudaExecutor(const Device& device, const Gpu& gpu, const LoadedKernels& kernels, Stream* stream, Buffer fault)
      : Executor(device),
        gpu_(gpu),
        stream_(stream),
        fault_(std::move(fault)),
        launcher_(gpu, stream, device.variant.kernels, kernels) {}

  // Memory and graphs must outlast the work that uses them. There is nobody left to tell of a failure.
  ~CudaExecutor() override {
    axle_status_free(guarded([&] { wait(); }));
  }

  void call(const Call& call) override {
    const Gpu::Scope scope(gpu_);
    enqueue(call, call.arguments.data().data());
  }

  void call_host(const Call& call) override {
    const Gpu::Scope scope(gpu_);
    refuse_during_capture();
    const std::span<void* const> host = call.arguments.data();
    const std::span<const i64> bytes = call.arguments.bytes();
    if (staging_.size() < host.size()) staging_.resize(host.size());
    staged_.resize(host.size());
    for (std::size_t i = 0; i < host.size(); ++i) {
      grow(staging_[i], bytes[i]);
      staged_[i] = staging_[i].data();
    }
    const std::size_t inputs = device().program.functions[call.function].input_count;
    for (std::size_t i = 0; i < inputs; ++i) gpu_.copy_to_device(staged_[i], host[i], bytes[i], stream_);
    enqueue(call, staged_.data());
    for (std::size_t i = inputs; i < host.size(); ++i) gpu_.copy_to_host(host[i], staged_[i], bytes[i], stream_);
    sync();
  }

  void wait() override {
    finish([] {});
  }

  AxleFault take_fault() override {
    AxleFault failed{};
    copy_to_host(&failed, fault_.data(), sizeof failed);
    if (failed.check != 0) copy_to_device(fault_.data(), &no_fault, sizeof no_fault);
    return failed;
  }

  void copy_to_device(void* device, const void* host, i64 bytes) override {
    finish([&] { gpu_.copy_to_device(device, host, bytes, stream_); });
  }

  void copy_to_host(void* host, const void* device, i64 bytes) override {
    finish([&] { gpu_.copy_to_host(host, device, bytes, stream_); });
  }

 private:
  bool capturing() const {
    int status = capture_status_none;
    gpu_.check(gpu_.driver.stream_capture_status(stream_, &status), "query the stream");
    return status != capture_status_none;
  }

  // The driver would refuse too, but it would also break the capture.
  void refuse_during_capture() const {
    if (capturing()) fail(AXLE_INVALID_ARGUMENT, {"this waits for the session's stream, which is being captured"});
  }

  // Lets `last_work` enqueue, and waits for the stream.
  void finish(const auto& last_work) {
    const Gpu::Scope scope(gpu_);
    refuse_during_capture();
    last_work();
    gpu_.wait(stream_);
  }

  void enqueue(const Call& call, void* const* arguments) {
    if (profiling) refuse_during_capture();
    is_captured_ = capturing();
    function_ = call.function;
    timed_ = 0;
    launcher_.clear();
    run_program(call, arguments, reinterpret_cast<AxleFault*>(fault_.data()));
    flush(profile().size());
  }

  // Enqueues the launches so far, whose profile ends at `end`.
  void flush(std::size_t end) {
    if (is_captured_) {
      if (captured_.empty() || captured_.back().data() != workspace_.data()) captured_.push_back(workspace_);
      launcher_.launch_each();
    } else if (profiling) {
      launcher_.launch_timed(profile().subspan(timed_, end - timed_));
    } else {
      launcher_.replay(function_);
    }
    launcher_.clear();
  }

  void grow(Buffer& buffer, i64 bytes) {
    if (bytes <= buffer.size) return;
    // Earlier calls may still be using the old memory, and a stream under capture cannot be waited for.
    if (capturing()) {
      captured_.push_back(buffer);
    } else if (buffer.size > 0) {
      gpu_.wait(stream_);
    }
    const i64 size = grown_size(buffer.size, bytes);
    buffer = {};
    buffer = gpu_.allocate(size);
  }

  void* reserve_workspace(i64 bytes) override {
    grow(workspace_, bytes);
    return workspace_.data();
  }

  // The launches between two messages make a graph of their own.
  void submit(const AxleLaunch& launch) override {
    if (launch.kernel != AXLE_ALL_REDUCE) return launcher_.add(launch);
    flush(profile().size() - 1);
    const auto start = std::chrono::steady_clock::now();
    all_reduce(launch, stream_);
    if (!profiling) return;
    gpu_.wait(stream_);
    profile().back().seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    timed_ = profile().size();
  }

  const Gpu& gpu_;
  Stream* stream_;
  Buffer fault_;
  Buffer workspace_;
  std::vector<Buffer> captured_;  // workspaces that the caller's graphs may point to for as long as the session lives
  std::vector<Buffer> staging_;   // the device's side of each argument of call_host
  std::vector<void*> staged_;
  Launcher launcher_;
  // Of the call that is being enqueued.
  bool is_captured_ = false;
  i64 function_ = 0;
  std::size_t timed_ = 0;
};

// A cubin runs on its own major version, and PTX on anything later.
bool serves(const AxleImage& image, int capability) {
  return image.capability <= capability && (image.is_ptx != 0 || image.capability / 10 == capability / 10);
}

bool is_for_hopper(const AxleVariant& variant) { return std::string_view(variant.name) == AXLE_HOPPER_VARIANT; }

class CudaDevice final : public Device {
 public:
  CudaDevice(const AxleProgram& program, const AxleVariant& variant, const Driver& driver, i64 ordinal)
      : Device(program, variant), gpu_(driver, ordinal) {
    const Gpu::Scope scope(gpu_);
    Stream* stream = nullptr;
    gpu_.check(driver.stream_create(&stream, stream_non_blocking), "make a stream");
    transfers_ = gpu_.own(stream, driver.stream_destroy);
    if (program.target == AXLE_CUDA_EMULATED) {
      kernels_ = load_emulated(false);
      reversed_kernels_ = load_emulated(true);
    } else if (variant.kernel_count > 0) {
      kernels_ = load_best_image();
    }
  }

  Buffer allocate(i64 bytes) const override { return gpu_.allocate(bytes); }

  Buffer upload(Buffer host) const override { return copy_of(host.data(), host.size); }

  Buffer download(Buffer device) const override {
    const Gpu::Scope scope(gpu_);
    Buffer host = allocate_host(device.size);
    gpu_.copy_to_host(host.data(), device.data(), device.size, transfers_.get());
    gpu_.wait(transfers_.get());
    return host;
  }

  std::unique_ptr<Executor> make_executor(const AxleSessionOptions& options) const override {
    const bool reverse = program.target == AXLE_CUDA_EMULATED && options.reverse_emulation != 0;
    return std::make_unique<CudaExecutor>(*this, gpu_, reverse ? reversed_kernels_ : kernels_,
                                          static_cast<Stream*>(options.cuda_stream),
                                          copy_of(&no_fault, sizeof no_fault));
  }

 private:
  Buffer copy_of(const void* host, i64 bytes) const {
    const Gpu::Scope scope(gpu_);
    Buffer device = gpu_.allocate(bytes);
    gpu_.copy_to_device(device.data(), host, bytes, transfers_.get());
    gpu_.wait(transfers_.get());
    return device;
  }

  LoadedKernels kernels_of(Module* module) const {
    LoadedKernels kernels{gpu_.own(module, gpu_.driver.module_unload), {}, is_for_hopper(variant)};
    for (const AxleKernel& kernel : std::span(variant.kernels, variant.kernel_count)) {
      gpu_.check(gpu_.driver.module_function(&kernels.functions.emplace_back(), module, kernel.name),
                 join({"find kernel '", kernel.name, "'"}).c_str());
      if (kernel.shared_bytes == 0) continue;
      gpu_.check(gpu_.driver.function_set_attribute(kernels.functions.back(), function_most_dynamic_shared_bytes,
                                                    static_cast<int>(kernel.shared_bytes)),
                 "reserve a kernel's shared memory");
    }
    return kernels;
  }

  LoadedKernels load_emulated(bool reverse) const {
    const EmulatedImage image{&variant, reverse};
    Module* module = nullptr;
    gpu_.check(gpu_.driver.module_load(&module, &image), "load the kernels");
    return kernels_of(module);
  }

  // A driver older than the toolkit may refuse a cubin and still compile the PTX.
  LoadedKernels load_best_image() const {
    Code outcome = success;
    std::string held;
    for (const AxleImage& image : std::span(program.images, program.image_count)) {
      held += join({held.empty() ? "" : ", ", "sm_", image.capability, image.is_ptx != 0 ? " PTX" : ""});
      const bool is_hoppers = image.capability == 90 && is_for_hopper(program.variants[0]);
      if (!serves(image, gpu_.capability()) || is_hoppers != is_for_hopper(variant)) continue;
      Module* module = nullptr;
      outcome = gpu_.driver.module_load(&module, image.data);
      if (outcome == success) return kernels_of(module);
    }
    gpu_.check(outcome, "load the kernels");
    fail(AXLE_UNSUPPORTED,
         {"model '", program.name, "' has code for [", held, "], but found a GPU of sm_", gpu_.capability()});
  }

  Gpu gpu_;
  std::shared_ptr<Stream> transfers_;  // our own, because a session's may be under capture
  LoadedKernels kernels_;
  LoadedKernels reversed_kernels_;
};

}  // namespace

std::unique_ptr<Device> make_device(const AxleProgram& program, const Driver& driver, i64 ordinal) {
  // This keeps the context from one try to the next.
  const Gpu gpu(driver, ordinal);
  for (const AxleVariant& variant : std::span(program.variants, program.variant_count - 1)) {
    try {
      return std::make_unique<CudaDevice>(program, variant, driver, ordinal);
    } catch (const AxleStatus& error) {
      if (error.kind != AXLE_UNSUPPORTED && error.kind != AXLE_INVALID_ARGUMENT) throw;
    }
  }
  return std::make_unique<CudaDevice>(program, program.variants[program.variant_count - 1], driver, ordinal);
}

}  // namespace axle::runtime::cuda
