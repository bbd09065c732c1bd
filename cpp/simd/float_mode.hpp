#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace eligo {

/// Sets the processor's floating-point mode for a scope.
class FloatMode {
 public:
  /// Rounds to nearest and takes denormals as zero: traces decay into them, and they are slow.
  static FloatMode flushing() { return FloatMode(flush); }

  /// The mode that the innermost `flushing` replaced, for calls back into the caller's code.
  static FloatMode callers() { return FloatMode(callers_mode_); }

  FloatMode(const FloatMode&) = delete;
  ~FloatMode() {
    write(previous_);
    callers_mode_ = outer_;
  }

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t flush = 0x9fc0;
  static std::uint64_t read() { return _mm_getcsr(); }
  static void write(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t flush = 1 << 24;
  static std::uint64_t read() {
    std::uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
#error "eligo runs on x86-64 and AArch64"
#endif

  explicit FloatMode(std::uint64_t mode) : previous_(read()), outer_(callers_mode_) {
    callers_mode_ = previous_;
    write(mode);
  }

  static inline thread_local std::uint64_t callers_mode_ = 0;
  std::uint64_t previous_, outer_;
};

}  // namespace eligo
