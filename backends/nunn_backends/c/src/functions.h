/* The operations of a formula on whole vectors, each within a few ulps of libm. */
#pragma once
#include "vector.h"

enum { FRACTION_BITS = BY_PRECISION(23, 52), EXPONENT_BIAS = BY_PRECISION(127, 1023) };

#define SIGN_BIT ((real_bits)1 << (REAL_BITS - 1))
/* Adding this rounds to a whole number, and leaves that number in the low bits. */
#define ROUNDER ((real)1.5 * (real)((real_bits)1 << FRACTION_BITS))
/* log 2 in two parts. The first is short enough that its product with an exponent is exact. */
#define LOG2_HIGH ((real)BY_PRECISION(0x1.62ep-1, 0x1.62e42feep-1))
#define LOG2_LOW ((real)BY_PRECISION(3.1946184945309417e-5, 1.9082149292705877e-10))

INLINE vec op_add(vec a, vec b) { return a + b; }
INLINE vec op_subtract(vec a, vec b) { return a - b; }
INLINE vec op_multiply(vec a, vec b) { return a * b; }
INLINE vec op_divide(vec a, vec b) { return a / b; }
INLINE vec op_negative(vec a) { return -a; }
INLINE vec op_absolute(vec a) { return (vec)((bits)a & ~SIGN_BIT); }
INLINE vec op_maximum(vec a, vec b) { return op_if_equal(a, a, larger(a, b), a); }
INLINE vec op_minimum(vec a, vec b) { return op_if_equal(a, a, smaller(a, b), a); }

/* Splits exp(x) into 2 * half_scale * (1 + result), for x within the range of `clamp_exponent`. */
INLINE vec split_exp(vec x, vec *half_scale) {
    static const real INVERSE_FACTORIALS[] = {
        1. / 2,     1. / 6,      1. / 24,      1. / 120,      1. / 720,       1. / 5040,
        1. / 40320, 1. / 362880, 1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800};
    enum { TERMS = BY_PRECISION(6, 12) };
    vec rounded = multiply_add(x, splat((real)1.4426950408889634), splat(ROUNDER));
    vec n = rounded - ROUNDER;
    vec r = multiply_add(n, splat(-LOG2_LOW), multiply_add(n, splat(-LOG2_HIGH), x));
    *half_scale = (vec)(((bits)rounded + (EXPONENT_BIAS - 1)) << FRACTION_BITS);
    vec series = splat(INVERSE_FACTORIALS[TERMS - 1]);
    UNROLL for (int term = TERMS - 2; term >= 0; term--) series =
        multiply_add(series, r, splat(INVERSE_FACTORIALS[term]));
    return multiply_add(series, r * r, r);
}

/* Just past where exp underflows and overflows. */
INLINE vec clamp_exponent(vec x) {
    return smaller(splat(BY_PRECISION(88.8f, 709.9)),
                   larger(splat(BY_PRECISION(-87.4f, -708.5)), x));
}

INLINE vec op_exp(vec x) {
    vec half_scale, rest = split_exp(clamp_exponent(x), &half_scale);
    return multiply_add(rest, splat(2), splat(2)) * half_scale;
}

INLINE vec op_expm1(vec x) {
    vec half_scale, rest = split_exp(clamp_exponent(x), &half_scale);
    return multiply_add(half_scale, rest, half_scale - (real)0.5) * 2;
}

/* With h = expm1(2|x|) / 2, tanh |x| = h / (h + 1), which keeps its digits near zero. */
INLINE vec op_tanh(vec x) {
    vec half_scale, rest = split_exp(smaller(splat(40), op_absolute(x + x)), &half_scale);
    vec h = multiply_add(half_scale, rest, half_scale - (real)0.5);
    return (vec)((bits)(h / (h + 1)) | ((bits)x & SIGN_BIT));
}

/* x = m 2^n with m near 1, and log m = 2 atanh(s) for s = (m - 1) / (m + 1). */
INLINE vec op_log(vec x) {
    enum { TERMS = BY_PRECISION(4, 10) };
    const bits one = (bits)splat(1), lowest_m = (bits)splat((real)0.7071067811865476);
    bits exponent = ((bits)x + (one - lowest_m)) >> FRACTION_BITS;
    vec m = (vec)((bits)x + one - (exponent << FRACTION_BITS));
    vec n = (vec)(exponent + (bits)splat(ROUNDER)) - (ROUNDER + EXPONENT_BIAS);
    vec s = (m - 1) / (m + 1), square = s * s, series = splat((real)2 / (2 * TERMS + 1));
    UNROLL for (int term = TERMS - 1; term >= 0; term--) series =
        multiply_add(series, square, splat((real)2 / (real)(2 * term + 1)));
    vec result = multiply_add(n, splat(LOG2_HIGH), multiply_add(s, series, n * LOG2_LOW));
    const vec zero = splat(0), infinity = splat(__builtin_inff());
    result = op_if_less(x, infinity, result, x);
    return op_if_less(zero, x, result, op_if_equal(x, zero, -infinity, splat(__builtin_nanf(""))));
}

/* The second term gives back what rounding 1 + x lost. */
INLINE vec op_log1p(vec x) {
    vec sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return op_log(sum) + op_if_equal(lost, lost, lost, splat(0));
}

/* These are rare, and a sine needs many digits of pi, so they are left to libm. */
#define BY_LANE(name, scalar)                                                                      \
    INLINE vec op_##name(vec x) {                                                                  \
        for (int lane = 0; lane < LANES; lane++) x[lane] = (real)scalar(x[lane]);                  \
        return x;                                                                                  \
    }

#if defined(_WIN32)
/* The system's, since MinGW's own are wrong for large angles. */
extern double (*__imp_sin)(double), (*__imp_cos)(double);
BY_LANE(sin, __imp_sin)
BY_LANE(cos, __imp_cos)
#else
BY_LANE(sin, BY_PRECISION(__builtin_sinf, __builtin_sin))
BY_LANE(cos, BY_PRECISION(__builtin_cosf, __builtin_cos))
#endif

INLINE vec op_remainder(vec a, vec b) {
    for (int lane = 0; lane < LANES; lane++) a[lane] = (real)__builtin_fmod(a[lane], b[lane]);
    return a;
}

#if REAL_BITS == 64
BY_LANE(erf, __builtin_erf)
#else
INLINE vec polynomial(const float *coefficients, int count, vec x) {
    vec sum = splat(coefficients[count - 1]);
    UNROLL for (int k = count - 2; k >= 0; k--) sum = multiply_add(sum, x, splat(coefficients[k]));
    return sum;
}

/* Two Chebyshev fits: of erf(x) / x by x^2 up to 1, and of log(1 - erf(x)) + x^2 by x - 1 from
 * there to 4, where erf has rounded to 1. */
INLINE vec op_erf(vec x) {
    static const float INNER[] = {1.1283791f,    -0.37612626f,    0.11283594f,  -0.026854211f,
                                  0.0051890872f, -0.00080168643f, 7.875875e-05f};
    static const float OUTER[] = {-0.8496055f,    -0.6389677f,    0.15689526f,
                                  -0.04157574f,   0.010077808f,   -0.0020543009f,
                                  0.00032023957f, -3.296083e-05f, 1.6371514e-06f};
    const vec size = smaller(splat(4), op_absolute(x)), square = size * size;
    const vec inner = size * polynomial(INNER, 7, square);
    const vec outer = 1 - op_exp(polynomial(OUTER, 9, size - 1) - square);
    return (vec)((bits)op_if_less(size, splat(1), inner, outer) | ((bits)x & SIGN_BIT));
}
#endif
