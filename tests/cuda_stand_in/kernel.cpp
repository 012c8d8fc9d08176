/* One CUDA kernel, from source.cu, for the host. */
extern "C" unsigned block_number, thread_number;
extern "C" void barrier();

struct Index {
    unsigned x;
};
#define blockIdx (Index{block_number})
#define threadIdx (Index{thread_number})
#define __syncthreads barrier
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))

#define BOTH(name)                                                                                 \
    inline float name(float x) { return __builtin_##name##f(x); }                                  \
    inline double name(double x) { return __builtin_##name(x); }
namespace cuda {
BOTH(fabs) BOTH(sqrt) BOTH(exp) BOTH(expm1) BOTH(log) BOTH(log1p) BOTH(tanh) BOTH(floor)
BOTH(sin) BOTH(cos) BOTH(erf)
template <class T> T fma(T a, T b, T c) { return a * b + c; }
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a > b ? a : b; }
template <class T> T fmin(T a, T b) { return a < b || b != b ? a : b; }
template <class T> T fmax(T a, T b) { return a > b || b != b ? a : b; }
template <class T> bool isnan(T x) { return x != x; }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }

#include "source.cu"
} // namespace cuda

template <class... Types> int measure(void (*)(Types...), int *sizes) {
    int count = 0;
    ((sizes[count++] = sizeof(Types)), ...);
    return count;
}

template <class Type> Type next(const char *&at) {
    Type value;
    __builtin_memcpy(&value, at, sizeof value);
    at += sizeof value;
    return value;
}

/* Braces take their arguments in order. */
struct InOrder {
    template <class... Types> InOrder(Types... values) { cuda::run(values...); }
};

template <class... Types> void unpack(void (*)(Types...), const char *at) {
    InOrder{next<Types>(at)...};
}

extern "C" int argument_sizes(int *sizes) { return measure(cuda::run, sizes); }
extern "C" void run_packed(const char *arguments) { unpack(cuda::run, arguments); }
