// Runs work under caps on memory, time and stack, and says how much memory the process holds.
#pragma once

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <fstream>
#include <functional>

#include <gtest/gtest.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier): defined only in a program that runs under a sanitizer.
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();

namespace axle {

inline bool is_sanitized() { return __sanitizer_get_current_allocated_bytes != nullptr; }

struct Memory {
  std::int64_t resident = 0;
  // All that may be written, whether or not it has been.
  std::int64_t data = 0;
};

inline Memory memory_in_use() {
  Memory pages;
  std::int64_t other = 0;
  std::ifstream("/proc/self/statm") >> other >> pages.resident >> other >> other >> other >> pages.data;
  return {pages.resident * getpagesize(), pages.data * getpagesize()};
}

// Lowers a limit of the process while it lives. Sanitizers need terabytes of addresses and their own time.
class Cap {
 public:
  Cap(int resource, rlim_t most) : resource_(resource) {
    getrlimit(resource, &before_);
    const rlimit lower = {std::min(most, before_.rlim_cur), before_.rlim_max};
    EXPECT_TRUE(is_sanitized() || setrlimit(resource, &lower) == 0);
  }
  Cap(const Cap&) = delete;
  ~Cap() { setrlimit(resource_, &before_); }

 private:
  int resource_;
  rlimit before_{};
};

// Past the memory an allocation fails, and past the processor's seconds SIGXCPU ends the process. The stack is too
// small for a walk that recurses along a chain of some thousand ops.
inline void run_capped(std::int64_t gibibytes, std::int64_t seconds, std::function<void()> work) {
  const Cap memory(RLIMIT_DATA, memory_in_use().data + (gibibytes << 30));
  const Cap time(RLIMIT_CPU, std::clock() / CLOCKS_PER_SEC + seconds);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, (is_sanitized() ? 8 : 1) << 20);
  const auto main = [](void* opaque) -> void* {
    EXPECT_NO_THROW((*static_cast<std::function<void()>*>(opaque))());
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, main, &work), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

}  // namespace axle
