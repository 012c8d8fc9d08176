/* Treats subnormal numbers as zero on this thread: decaying moments would otherwise stick there
 * and slow every later step. The caller's mode is always put back. */
#pragma once
#include <stdint.h>

typedef uint64_t FloatMode;

#if defined(__x86_64__)
#include <xmmintrin.h>
enum { FLUSH_BITS = 0x8040 };
static inline FloatMode float_mode(void) { return _mm_getcsr(); }
static inline void restore_float_mode(FloatMode mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
enum { FLUSH_BITS = 1 << 24 };
static inline FloatMode float_mode(void) {
    FloatMode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void restore_float_mode(FloatMode mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
enum { FLUSH_BITS = 0 };
static inline FloatMode float_mode(void) { return 0; }
static inline void restore_float_mode(FloatMode mode) { (void)mode; }
#endif

static inline FloatMode flush_subnormals(void) {
    FloatMode before = float_mode();
    restore_float_mode(before | FLUSH_BITS);
    return before;
}
