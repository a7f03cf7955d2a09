#include "gpu/emulator/fiber.h"

#include <algorithm>
#include <cstdint>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#elif defined(__SANITIZE_THREAD__)
#include <sanitizer/tsan_interface.h>
#endif

#if defined(__SANITIZE_ADDRESS__)
// To find uses after a return, ASan would map a second stack for each fiber and never free it: gigabytes in one run.
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "detect_stack_use_after_return=0";
}
#endif

// Saves the registers that the System V ABI has a callee keep, and returns on the other stack. On Windows, which has a
// callee keep more, the attribute makes the caller save the rest.
extern "C" [[gnu::sysv_abi]] void varve_switch_stacks(void** leaving, void* entering);
asm(R"(
  .text
  .p2align 4
varve_switch_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");

namespace varve::gpu::emulator {
namespace {

constexpr int kSavedRegisters = 6;
constexpr int kFrameWords =
    kSavedRegisters + 6;  // and two return addresses, and four words that Windows lets a callee use
constexpr std::size_t kStackBytes = std::size_t{256} * 1024;

thread_local Fiber* entering = nullptr;
thread_local Fiber* leaving = nullptr;

/// Stacks that began at one offset in their pages would all compete for the same few cache sets.
std::size_t next_stagger() {
  thread_local std::size_t fibers = 0;
  return fibers++ * 448 % 65536;
}

}  // namespace

Fiber::Fiber() {
#if defined(__SANITIZE_THREAD__)
  sanitizer_state_ = __tsan_get_current_fiber();
#endif
}

Fiber::Fiber(void (*entry)())
    : entry_(entry),
      stack_(std::make_unique_for_overwrite<std::byte[]>(kStackBytes)),
      stack_bottom_(stack_.get()),
      stack_bytes_(kStackBytes) {
  // The first switch pops the registers and returns into `start`, which finds the stack as a call would leave it.
  auto* frame = reinterpret_cast<std::uintptr_t*>(stack_.get() + kStackBytes - next_stagger()) - kFrameWords;
  std::fill_n(frame, kFrameWords, 0);
  frame[kSavedRegisters] = reinterpret_cast<std::uintptr_t>(&start);
  stack_pointer_ = frame;
#if defined(__SANITIZE_THREAD__)
  sanitizer_state_ = __tsan_create_fiber(0);
#endif
}

Fiber::~Fiber() {
  if (!stack_) return;
#if defined(__SANITIZE_ADDRESS__)
  ASAN_UNPOISON_MEMORY_REGION(stack_.get(), kStackBytes);
#elif defined(__SANITIZE_THREAD__)
  __tsan_destroy_fiber(sanitizer_state_);
#endif
}

void Fiber::switch_to(Fiber& next) {
  leaving = this;
  entering = &next;
#if defined(__SANITIZE_ADDRESS__)
  __sanitizer_start_switch_fiber(&sanitizer_state_, next.stack_bottom_, next.stack_bytes_);
#elif defined(__SANITIZE_THREAD__)
  __tsan_switch_to_fiber(next.sanitizer_state_, 0);
#endif
  varve_switch_stacks(&stack_pointer_, next.stack_pointer_);
  arrive();
}

void Fiber::start() {
  entering->arrive();
  entering->entry_();
}

void Fiber::arrive() {
#if defined(__SANITIZE_ADDRESS__)
  __sanitizer_finish_switch_fiber(sanitizer_state_, &leaving->stack_bottom_, &leaving->stack_bytes_);
#endif
}

}  // namespace varve::gpu::emulator
