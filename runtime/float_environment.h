// Keeps the host's floating-point settings, such as those of -ffast-math, from changing results.
#pragma once

#include <cstdint>

namespace axle::runtime {

// While it lives, this thread rounds to nearest, keeps subnormals and traps on nothing.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() : saved_(read()) {
    if (differs()) write(standard);
  }
  ~DefaultFloatEnvironment() {
    if (differs()) write(saved_);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
#if defined(__x86_64__)
  using Control = std::uint32_t;
  static constexpr Control standard = 0x1f80;
  static constexpr Control sticky_flags = 0x3f;
  static Control read() {
    Control control = 0;
    asm volatile("stmxcsr %0" : "=m"(control));
    return control;
  }
  static void write(Control control) { asm volatile("ldmxcsr %0" : : "m"(control) : "memory"); }
#elif defined(__aarch64__)
  using Control = std::uint64_t;
  static constexpr Control standard = 0;
  static constexpr Control sticky_flags = 0;
  static Control read() {
    Control control = 0;
    asm volatile("mrs %0, fpcr" : "=r"(control));
    return control;
  }
  static void write(Control control) { asm volatile("msr fpcr, %0" : : "r"(control) : "memory"); }
#else
#error "Axle runs on x86-64 and AArch64"
#endif

  bool differs() const { return (saved_ & ~sticky_flags) != standard; }

  Control saved_;
};

}  // namespace axle::runtime
