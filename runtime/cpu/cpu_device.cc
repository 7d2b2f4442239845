// The targets that run on the host: cpu and reference.
#include <chrono>
#include <cstring>
#include <memory>

#include "runtime/cpu/machine.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/float_environment.h"

namespace axle::runtime {
namespace {

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const Device& device, i64 threads, AxlePool pool) : Executor(device), pool_(threads, pool) {}

  void call(const Call& call) override {
    const DefaultFloatEnvironment environment;
    fault_ = {};
    run_program(call, call.arguments.data().data(), &fault_);
    raise(fault_);
  }

  void call_host(const Call& host_call) override { call(host_call); }
  void wait() override {}
  AxleFault take_fault() override { return {}; }
  void copy_to_device(void* device, const void* host, i64 bytes) override { std::memmove(device, host, bytes); }
  void copy_to_host(void* host, const void* device, i64 bytes) override { std::memmove(host, device, bytes); }
  i64 threads() const override { return pool_.threads(); }

 private:
  void* reserve_workspace(i64 bytes) override {
    if (bytes > workspace_.size) {
      const i64 size = grown_size(workspace_.size, bytes);
      workspace_ = {};
      workspace_ = allocate_host(size);
    }
    return workspace_.data();
  }

  void submit(const AxleLaunch& launch) override {
    using Clock = std::chrono::steady_clock;
    if (fault_.check != 0) return;
    const auto start = profiling ? Clock::now() : Clock::time_point{};
    if (launch.kernel == AXLE_ALL_REDUCE) {
      all_reduce(launch, nullptr);
    } else {
      pool_.run(device().variant.kernels[launch.kernel], launch);
    }
    if (profiling) profile().back().seconds = std::chrono::duration<double>(Clock::now() - start).count();
  }

  Buffer workspace_;
  AxleFault fault_{};
  ThreadPool pool_;
};

class CpuDevice final : public Device {
 public:
  using Device::Device;

  Buffer allocate(i64 bytes) const override { return allocate_host(bytes); }
  Buffer upload(Buffer host) const override { return host; }
  Buffer download(Buffer device) const override { return device; }
  std::unique_ptr<Executor> make_executor(const AxleSessionOptions& options) const override {
    const i64 threads = thread_count(options.threads);
    return std::make_unique<CpuExecutor>(*this, program.target == AXLE_CPU ? threads : 1, options.pool);
  }
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(const AxleProgram& program) {
  return std::make_unique<CpuDevice>(
      program, program.target == AXLE_CPU ? choose_variant(program, runnable_variants()) : program.variants[0]);
}

}  // namespace axle::runtime
