/* The vector type, and the few operations that differ between instruction sets. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "tiles.h"

#if REAL_BITS == 32
typedef float real;
typedef uint32_t real_bits;
#define BY_PRECISION(single, twice) single
#else
typedef double real;
typedef uint64_t real_bits;
#define BY_PRECISION(single, twice) twice
#endif

#define LANES (VECTOR_BYTES * 8 / REAL_BITS)
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef real_bits bits __attribute__((vector_size(VECTOR_BYTES)));

#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define JOIN_EXPANDED(a, b) a##b
#if defined(__x86_64__)
#include <immintrin.h>
#if VECTOR_BYTES == 64
#define X86(name) JOIN(_mm512_##name, BY_PRECISION(_ps, _pd))
#define COMPARE(a, b, how) JOIN(X86(cmp), _mask)(a, b, how)
#elif VECTOR_BYTES == 32
#define X86(name) JOIN(_mm256_##name, BY_PRECISION(_ps, _pd))
#else
#define X86(name) JOIN(_mm_##name, BY_PRECISION(_ps, _pd))
#endif
#elif defined(NUNN_NEON)
#include <arm_neon.h>
#define NEON(name) JOIN(name, BY_PRECISION(_f32, _f64))
#endif

#define LANES_2(f, s, i) f(s, i), f(s, i + 1)
#define LANES_4(f, s, i) LANES_2(f, s, i), LANES_2(f, s, i + 2)
#define LANES_8(f, s, i) LANES_4(f, s, i), LANES_4(f, s, i + 4)
#define LANES_16(f, s, i) LANES_8(f, s, i), LANES_8(f, s, i + 8)
#if LANES == 2
#define EACH_LANE(f, s) LANES_2(f, s, 0)
#elif LANES == 4
#define EACH_LANE(f, s) LANES_4(f, s, 0)
#elif LANES == 8
#define EACH_LANE(f, s) LANES_8(f, s, 0)
#else
#define EACH_LANE(f, s) LANES_16(f, s, 0)
#endif
#define LANE_NUMBER(s, i) (i)
/* For the cases of a switch that turns a width into a constant. */
#define UP_TO_12(f) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11) f(12)

INLINE int least(int a, int b) { return a < b ? a : b; }
INLINE int most(int a, int b) { return a > b ? a : b; }
INLINE int vectors_for(int count) { return (count + LANES - 1) / LANES; }

INLINE vec splat(real x) { return x - (vec){0}; }

INLINE vec load(const real *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store(real *to, vec v) { memcpy(to, &v, sizeof v); }

/* Stops the compiler from loading a vector again at each use. */
#if defined(X86)
#define IN_REGISTER(v) __asm__("" : "+v"(v))
#else
#define IN_REGISTER(v) (void)(v)
#endif

INLINE vec blend(bits mask, vec then, vec otherwise) {
    return (vec)((mask & (bits)then) | (~mask & (bits)otherwise));
}

#if VECTOR_BYTES == 64
#define SELECT(a, op, how, b, then, otherwise) X86(mask_blend)(COMPARE(a, b, how), otherwise, then)
#else
#define SELECT(a, op, how, b, then, otherwise) blend((bits)(a op b), then, otherwise)
#endif
INLINE vec op_if_less(vec a, vec b, vec x, vec y) { return SELECT(a, <, _CMP_LT_OQ, b, x, y); }
INLINE vec op_if_less_equal(vec a, vec b, vec x, vec y) {
    return SELECT(a, <=, _CMP_LE_OQ, b, x, y);
}
INLINE vec op_if_equal(vec a, vec b, vec x, vec y) { return SELECT(a, ==, _CMP_EQ_OQ, b, x, y); }

/* Zeroes the lanes from `count` on. */
INLINE vec keep_first(vec v, int count) {
    return op_if_less((vec){EACH_LANE(LANE_NUMBER, 0)}, splat((real)count), v, splat(0));
}

/* Reads only `count` numbers, for memory that is not padded. */
INLINE vec load_first(const real *from, int count) {
#if VECTOR_BYTES == 64
    return X86(maskz_loadu)((1u << count) - 1, from);
#elif VECTOR_BYTES == 32
    return X86(maskload)(from, (__m256i)((vec){EACH_LANE(LANE_NUMBER, 0)} < (real)count));
#else
    vec v = {0};
    UNROLL for (int lane = 0; lane < LANES; lane++) if (lane < count) v[lane] = from[lane];
    return v;
#endif
}

INLINE vec multiply_add(vec a, vec b, vec c) {
#if defined(__FMA__)
    return X86(fmadd)(a, b, c);
#elif defined(NEON)
    return NEON(vfmaq)(c, a, b);
#else
    return a * b + c;
#endif
}

/* Both give `b` if either is NaN. */
#if defined(X86)
INLINE vec larger(vec a, vec b) { return X86(max)(a, b); }
INLINE vec smaller(vec a, vec b) { return X86(min)(a, b); }
#else
INLINE vec larger(vec a, vec b) { return op_if_less(b, a, a, b); }
INLINE vec smaller(vec a, vec b) { return op_if_less(a, b, a, b); }
#endif

INLINE vec op_sqrt(vec x) {
#if defined(X86)
    return X86(sqrt)(x);
#elif defined(NEON)
    return NEON(vsqrtq)(x);
#else
    for (int lane = 0; lane < LANES; lane++)
        x[lane] = BY_PRECISION(__builtin_sqrtf, __builtin_sqrt)(x[lane]);
    return x;
#endif
}

/* One bit for each lane that is not zero. */
INLINE uint64_t nonzero_lanes(vec v) {
#if VECTOR_BYTES == 64
    return COMPARE(v, splat(0), _CMP_NEQ_UQ);
#elif defined(X86)
    return (uint64_t)X86(movemask)((vec)(v != 0));
#else
    uint64_t lanes = 0;
    UNROLL for (int lane = 0; lane < LANES; lane++) lanes |= (uint64_t)(v[lane] != 0) << lane;
    return lanes;
#endif
}

/* Stays zero until it meets NaN or infinity, and is NaN from then on. */
INLINE vec taint(vec so_far, vec v) { return so_far + v * 0; }
INLINE bool is_clean(vec tainted) { return nonzero_lanes(tainted) == 0; }
