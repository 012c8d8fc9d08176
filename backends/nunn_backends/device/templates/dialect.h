/* All that differs between OpenCL C and CUDA.
 *
 * Python defines `real`, THREADS, the tile sizes and, from a formula, SCALARS and FORMULA. Every
 * kernel is named `run`, and runs as a line of groups of THREADS threads. */
#ifdef __OPENCL_VERSION__

#define KERNEL __kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define SHARED __local
#define SHARED_POINTER __local
#define GROUP ((int)get_group_id(0))
#define THREAD ((int)get_local_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
typedef long int64;

#define JOIN(a, b) JOIN_EXPANDED(a, b)
#define JOIN_EXPANDED(a, b) a##b
typedef JOIN(real, WIDTH) vector;
#define load_vector(from) JOIN(vload, WIDTH)(0, from)
#define store_vector(v, to) JOIN(vstore, WIDTH)(v, 0, to)
#define zero_vector() ((vector)(0))
#define multiply_add(s, v, sum) ((s) * (v) + (sum))

#else

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__ __align__(16)
#define SHARED_POINTER
#define GROUP ((int)blockIdx.x)
#define THREAD ((int)threadIdx.x)
#define BARRIER __syncthreads()
typedef long long int64;

struct __align__(16) vector {
    real lane[WIDTH];
};
#define load_vector(from) (*(const vector *)(from))
#define store_vector(v, to) (*(vector *)(to) = (v))
#define zero_vector() (vector{})
FUNCTION vector multiply_add(real s, vector v, vector sum) {
    for (int k = 0; k < WIDTH; k++) sum.lane[k] = fma(s, v.lane[k], sum.lane[k]);
    return sum;
}

#endif

/* An array argument is a buffer and an offset, since OpenCL has no pointers into buffers. */
#define ARRAY(type, name) GLOBAL type *name, int64 name##_at
#define OPEN(name) name += name##_at
#define EACH(k, count) for (int k = THREAD; k < (count); k += THREADS)

/* Changes a value in place if Python defined SCALING, a formula of `x`, `center` and `scale`.
 * The array `scaling` has every column's centre, and then every column's scale. */
#ifdef SCALING
#define SCALE(value, column, columns)                                                              \
    {                                                                                              \
        const real x = value, center = scaling[scaling_at + (column)];                             \
        const real scale = scaling[scaling_at + (columns) + (column)];                             \
        real scaled;                                                                               \
        SCALING value = scaled;                                                                    \
    }
#else
#define SCALE(value, column, columns)
#endif

#define op_negative(a) (-(a))
#define op_absolute fabs
#define op_sqrt sqrt
#define op_exp exp
#define op_expm1 expm1
#define op_log log
#define op_log1p log1p
#define op_tanh tanh
#define op_sin sin
#define op_cos cos
#define op_erf erf
#define op_maximum(a, b) ((a) > (b) || isnan(a) ? (a) : (b))
#define op_minimum(a, b) ((a) < (b) || isnan(a) ? (a) : (b))
#define op_if_less(a, b, then, otherwise) ((a) < (b) ? (then) : (otherwise))
#define op_if_less_equal(a, b, then, otherwise) ((a) <= (b) ? (then) : (otherwise))
#define op_if_equal(a, b, then, otherwise) ((a) == (b) ? (then) : (otherwise))

/* Combines one value from each thread, in a fixed order, and gives every thread the result. */
FUNCTION real combine(SHARED_POINTER real *values, real own, bool largest) {
    values[THREAD] = own;
    BARRIER;
    real result = values[0];
    for (int k = 1; k < THREADS; k++)
        result = largest ? op_maximum(result, values[k]) : result + values[k];
    BARRIER;
    return result;
}

/* MurmurHash3's finalizer. */
FUNCTION unsigned mix_bits(unsigned x) {
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    x = (x ^ x >> 13) * 0xC2B2AE35u;
    return x ^ x >> 16;
}

/* Whether dropout keeps a unit, as `Dropout.mask` has it in Python. */
FUNCTION bool is_kept(unsigned key, unsigned threshold, unsigned step, int row, int unit) {
    return mix_bits(mix_bits(mix_bits(key + step) + row) + unit) >= threshold;
}

/* The row that an id in a bag rounds to, or -1 if a table of `count` rows has none. */
FUNCTION int row_of_id(real id, int count) {
    if (!(id >= (real)-0.5 && id < count - (real)0.5)) return -1;
    const int row = (int)(id + (real)0.5);
    return row < count ? row : count - 1;
}
