// What each target provides: a Device for a model, and an Executor for each of the model's sessions.
#pragma once

#include <exception>
#include <memory>
#include <span>
#include <vector>

#include <axle/runtime.h>

#include "runtime/arguments.h"
#include "runtime/buffer.h"

namespace axle::runtime {

class Executor;
class Team;

// It must outlive the buffers and executors that it makes.
class Device {
 public:
  Device(const AxleProgram& program, const AxleVariant& variant) : program(program), variant(variant) {}
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual Buffer allocate(i64 bytes) const = 0;
  // These two return their argument where the host and the device share memory.
  virtual Buffer upload(Buffer host) const = 0;
  virtual Buffer download(Buffer device) const = 0;
  virtual std::unique_ptr<Executor> make_executor(const AxleSessionOptions& options) const = 0;

  const AxleProgram& program;
  const AxleVariant& variant;
};

std::unique_ptr<Device> make_cpu_device(const AxleProgram& program);

struct Call {
  i64 function;
  void* const* weights;
  const Arguments& arguments;
  Team* team;  // null unless the model is sharded
};

// Runs launch programs, one call after another.
class Executor : private AxleFrame {
 public:
  explicit Executor(const Device& device) : AxleFrame{}, device_(device) {}
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  virtual void call(const Call& call) = 0;
  virtual void call_host(const Call& call) = 0;
  virtual void wait() = 0;
  // Waits, then returns and clears the failed check that no call has reported.
  virtual AxleFault take_fault() = 0;
  virtual void copy_to_device(void* device, const void* host, i64 bytes) = 0;
  virtual void copy_to_host(void* host, const void* device, i64 bytes) = 0;
  virtual i64 threads() const { return 1; }

  void sync() { raise(take_fault()); }
  AxleCallReport last_call() const { return {workspace_bytes_, launches_, profiled_ ? profile_.data() : nullptr}; }

  bool profiling = false;

 protected:
  // Runs the launch program on `arguments`, which stand in for the call's own. That calls `reserve_workspace` once, and
  // `submit` for each launch with tasks.
  void run_program(const Call& call, void* const* arguments, AxleFault* fault_word);
  virtual void* reserve_workspace(i64 bytes) = 0;
  virtual void submit(const AxleLaunch& launch) = 0;

  // What `submit` does with a launch of AXLE_ALL_REDUCE. On CUDA it only enqueues.
  void all_reduce(const AxleLaunch& launch, void* stream) const;

  // Fails with what a failed check means, if there is one.
  void raise(const AxleFault& failed) const;

  const Device& device() const { return device_; }
  // One entry for each launch so far, whose seconds the target fills in.
  std::span<AxleLaunchProfile> profile() { return profile_; }

 private:
  static void on_launch(AxleFrame* frame, const AxleLaunch* launch) noexcept;

  const Device& device_;
  Team* team_ = nullptr;
  i64 workspace_bytes_ = 0;
  i64 launches_ = 0;
  bool profiled_ = false;
  std::vector<AxleLaunchProfile> profile_;
  std::exception_ptr failure_;  // held here because it cannot unwind through compiled code
};

// The size to which a buffer grows. The slack keeps extents that creep upwards from allocating at every call.
constexpr i64 grown_size(i64 current, i64 needed) {
  return needed > current + current / 2 ? needed : current + current / 2;
}

}  // namespace axle::runtime
