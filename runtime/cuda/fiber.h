// A function with a stack of its own, which can pause. Switching saves a few registers and makes no system call.
#pragma once

#include <cstddef>

namespace axle::runtime::cuda {

class Fiber {
 public:
  // The first `resume` calls `main`, which must not return. Destroying the fiber drops its frames with no unwinding.
  Fiber(void (*main)(void* argument), void* argument);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  // Runs the fiber until it calls `pause`.
  void resume();
  void pause();

 private:
  std::byte* mapping_;
  void* other_stack_ = nullptr;  // of the side that is not running
};

}  // namespace axle::runtime::cuda
