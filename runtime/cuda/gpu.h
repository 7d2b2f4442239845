// One GPU's primary context, which the runtime shares with the host application.
#pragma once

#include <memory>
#include <string>

#include <axle/dtype.h>

#include "runtime/buffer.h"
#include "runtime/cuda/driver.h"

namespace axle::runtime::cuda {

class Gpu {
 public:
  // While one lives, the context is current on this thread. Driver calls that take a Gpu's handles need that.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const Driver& driver_;
    bool pushed_;
    int capture_mode_ = capture_mode_relaxed;
  };

  Gpu(const Driver& driver, i64 ordinal);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  // Fails with "cannot ACTION: REASON" unless the code is success.
  void check(Code code, const char* action) const;
  std::string reason(Code code) const;

  // The Gpu must outlive what these two return.
  template <class Handle>
  std::shared_ptr<Handle> own(Handle* handle, Code (*destroy)(Handle*)) const {
    return {handle, [this, destroy](Handle* owned) {
              const Scope scope(*this);
              destroy(owned);
            }};
  }
  Buffer allocate(i64 bytes) const;

  // These enqueue, and need a Scope.
  void copy_to_device(void* device, const void* host, i64 bytes, Stream* stream) const;
  void copy_to_host(void* host, const void* device, i64 bytes, Stream* stream) const;
  void wait(Stream* stream) const;

  // 90 for sm_90.
  int capability() const { return capability_; }
  int multiprocessors() const { return multiprocessors_; }

  const Driver& driver;

 private:
  int device_ = 0;
  int capability_ = 0;
  int multiprocessors_ = 0;
  Context* context_ = nullptr;
};

}  // namespace axle::runtime::cuda
