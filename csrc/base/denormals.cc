#include "base/denormals.h"

namespace fastlite {
namespace {

#if defined(__x86_64__)
constexpr uintptr_t kFlushBits = 0x8040;
uintptr_t read_mode() { return __builtin_ia32_stmxcsr(); }
void write_mode(uintptr_t mode) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode)); }
#elif defined(__aarch64__)
constexpr uintptr_t kFlushBits = uintptr_t{1} << 24;
uintptr_t read_mode() {
  uintptr_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void write_mode(uintptr_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#elif defined(__arm__)
constexpr uintptr_t kFlushBits = uintptr_t{1} << 24;
uintptr_t read_mode() { return __builtin_arm_get_fpscr(); }
void write_mode(uintptr_t mode) { __builtin_arm_set_fpscr(mode); }
#else
constexpr uintptr_t kFlushBits = 0;
uintptr_t read_mode() { return 0; }
void write_mode(uintptr_t /*mode*/) {}
#endif

}  // namespace

FlushDenormals::FlushDenormals(bool flushes)
    : saved_(read_mode()), mode_(flushes ? saved_ | kFlushBits : saved_ & ~kFlushBits) {
  if (mode_ != saved_) write_mode(mode_);
}

FlushDenormals::~FlushDenormals() {
  if (mode_ != saved_) write_mode(saved_);
}

bool FlushDenormals::active() { return (read_mode() & kFlushBits) != 0; }

}  // namespace fastlite
