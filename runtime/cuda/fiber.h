// A function with a stack of its own, which can pause. Switching saves a few registers and makes no system call.
#pragma once

#include <cstddef>

namespace axle::runtime::cuda {

class Fiber {
 public:
  Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  // Drops whatever the fiber was doing, with no unwinding. The next `resume` calls `main`, which must not return.
  void restart(void (*main)(void* argument), void* argument);

  // Runs the fiber until it calls `pause`.
  void resume();
  void pause();

 private:
  std::byte* mapping_;
  void* other_stack_ = nullptr;  // of the side that is not running
};

}  // namespace axle::runtime::cuda
