// A function with a stack of its own, which can pause.
#include "runtime/cuda/fiber.h"

#include <sys/mman.h>

#include <cstdint>
#include <new>

// Pushes the callee-saved registers, exchanges the stack pointer with *other, and pops that stack's registers.
extern "C" [[gnu::visibility("hidden")]] void axle_fiber_switch(void** other);
// Where a fresh stack returns to. It calls one restored register with another as the argument.
extern "C" [[gnu::visibility("hidden")]] void axle_fiber_start();

// NOLINTNEXTLINE(bugprone-reserved-identifier): defined only in a program that runs under AddressSanitizer.
extern "C" [[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* memory, std::size_t bytes);

#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .globl axle_fiber_switch, axle_fiber_start
  .hidden axle_fiber_switch, axle_fiber_start
  .type axle_fiber_switch, @function
  .type axle_fiber_start, @function
axle_fiber_switch:
  .irp register, rbp, rbx, r12, r13, r14, r15
  pushq %\register
  .endr
  movq (%rdi), %rax
  movq %rsp, (%rdi)
  movq %rax, %rsp
  .irp register, r15, r14, r13, r12, rbx, rbp
  popq %\register
  .endr
  popq %rax
  jmpq *%rax
axle_fiber_start:
  movq %r14, %rdi
  callq *%r15
  .popsection
)");
constexpr int saved_words = 7;
constexpr int return_word = 6;
#else
asm(R"(
  .pushsection .text
  .p2align 2
  .globl axle_fiber_switch, axle_fiber_start
  .hidden axle_fiber_switch, axle_fiber_start
  .type axle_fiber_switch, %function
  .type axle_fiber_start, %function
  .macro axle_each_pair op
  \op x19, x20, [sp]
  \op x21, x22, [sp, 16]
  \op x23, x24, [sp, 32]
  \op x25, x26, [sp, 48]
  \op x27, x28, [sp, 64]
  \op x29, x30, [sp, 80]
  \op d8, d9, [sp, 96]
  \op d10, d11, [sp, 112]
  \op d12, d13, [sp, 128]
  \op d14, d15, [sp, 144]
  .endm
axle_fiber_switch:
  sub sp, sp, 160
  axle_each_pair stp
  ldr x1, [x0]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  axle_each_pair ldp
  add sp, sp, 160
  ret
axle_fiber_start:
  mov x0, x20
  blr x19
  .popsection
)");
constexpr int saved_words = 20;
constexpr int return_word = 11;
#endif

namespace axle::runtime::cuda {
namespace {

constexpr std::size_t guard_bytes = 64 << 10;  // a multiple of every page size
constexpr std::size_t mapping_bytes = guard_bytes + (std::size_t{512} << 10);

}  // namespace

Fiber::Fiber(void (*main)(void*), void* argument)
    : mapping_(static_cast<std::byte*>(mmap(nullptr, mapping_bytes, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0))) {
  if (mapping_ == MAP_FAILED) throw std::bad_alloc();
  mprotect(mapping_, guard_bytes, PROT_NONE);
  // Stacks that all began at a page's end would compete for the same few cache sets.
  const std::size_t stagger = reinterpret_cast<std::uintptr_t>(mapping_) / mapping_bytes % 32 * 128;
  void** saved = reinterpret_cast<void**>(mapping_ + mapping_bytes - stagger) - saved_words;
  saved[0] = reinterpret_cast<void*>(main);
  saved[1] = argument;
  saved[return_word] = reinterpret_cast<void*>(axle_fiber_start);
  other_stack_ = static_cast<void*>(saved);
}

Fiber::~Fiber() {
  // AddressSanitizer's marks on the dropped frames would otherwise outlast the mapping.
  if (__asan_unpoison_memory_region != nullptr) __asan_unpoison_memory_region(mapping_, mapping_bytes);
  munmap(mapping_, mapping_bytes);
}

void Fiber::resume() { axle_fiber_switch(&other_stack_); }
void Fiber::pause() { axle_fiber_switch(&other_stack_); }

}  // namespace axle::runtime::cuda
