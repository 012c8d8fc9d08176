/* Chooses a build of the kernels at run time, and forwards Python's calls to it. */
#include <math.h>
#include <string.h>

#include "float_mode.h"
#include "kernels.h"

#define OFFER(name, supported)                                                                     \
    extern const Kernels kernels_##name##_32, kernels_##name##_64;                                 \
    if (strcmp(instruction_set, #name) == 0 && (supported))                                        \
    return is_double ? &kernels_##name##_64 : &kernels_##name##_32

const Kernels *nunn_kernels(const char *instruction_set, int is_double) {
#if defined(__x86_64__)
    /* These also ask whether the operating system saves the wide registers. */
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __builtin_cpu_supports("bmi");
    OFFER(avx512, avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"));
    OFFER(avx2, avx2);
#elif defined(__aarch64__)
    OFFER(neon, 1);
#endif
    OFFER(baseline, 1);
    return NULL;
}

int nunn_lanes(const Kernels *kernels) { return kernels->lanes; }

size_t nunn_stride(const Kernels *kernels, int columns) { return kernels->stride(columns); }

size_t nunn_slot_size(const Network *net) { return net->kernels->slot_size(net); }

void nunn_exchange(const Network *net, void *slot, void *plain, int to_plain) {
    net->kernels->exchange(net, slot, plain, to_plain);
}

size_t nunn_embedding_at(const Network *net) { return net->kernels->embedding_at(net); }

size_t nunn_bags_at(const Network *net) { return net->kernels->bags_at(net); }

size_t nunn_tables_bytes(const Network *net) { return net->kernels->tables_bytes(net); }

void nunn_fill_tables(const Network *net) {
    FloatMode caller = flush_subnormals();
    net->kernels->fill_tables(net);
    restore_float_mode(caller);
}

int nunn_state_is_finite(const Network *net) {
    FloatMode caller = flush_subnormals();
    int finite = net->kernels->state_is_finite(net);
    restore_float_mode(caller);
    return finite;
}

size_t nunn_train_bytes(const Network *net, int batch, int is_sparse) {
    return net->kernels->train_bytes(net, batch, is_sparse);
}

int nunn_train(const Network *net, const Examples *examples, const int64_t *order, int64_t rows,
               int batch, uint32_t first_step, const void *scalars, double *losses, void *gradient,
               void *scratch) {
    return net->kernels->train(net, examples, order, rows, batch, first_step, scalars, losses,
                               gradient, scratch);
}

double nunn_try_row(const Network *net, const void *x, const void *y, uint32_t step,
                    const void *scalars, void *backup, size_t state_bytes, void *scratch) {
    const Examples row = {.rows = 1, .x = x, .y = y};
    double loss;
    memcpy(backup, net->state, state_bytes);
    if (nunn_train(net, &row, &(int64_t){0}, 1, 1, step, scalars, &loss, NULL, scratch) == DONE &&
        isfinite(loss) && nunn_state_is_finite(net))
        return loss;
    memcpy(net->state, backup, state_bytes);
    return NAN;
}

size_t nunn_infer_bytes(const Network *net, int64_t rows, int is_sparse, int threads) {
    return net->kernels->infer_bytes(net, rows, is_sparse, threads);
}

int nunn_infer(const Network *net, const Examples *examples, void *out, int threads,
               void *scratch) {
    return net->kernels->infer(net, examples, out, threads, scratch);
}

int nunn_infer_row(const Network *net, const void *x, void *out, void *scratch) {
    return net->kernels->infer(net, &(Examples){.rows = 1, .x = x}, out, 1, scratch);
}

size_t nunn_routine_bytes(const Routine *routine, int64_t rows, int threads) {
    return routine->kernels->routine_bytes(routine, rows, threads);
}

int nunn_run_routine(const Routine *routine, const double *x, int64_t rows, int by_column,
                     double *out, int threads, void *scratch) {
    return routine->kernels->run_routine(routine, x, rows, by_column, out, threads, scratch);
}

int nunn_replay(const Recording *recording, const Feed *feed) {
    return recording->kernels->replay(recording, feed);
}

void nunn_multiply(const Kernels *kernels, int rows, int depth, int columns, const void *a,
                   int transpose_a, const void *b, int transpose_b, void *c, void *pack) {
    FloatMode caller = flush_subnormals();
    kernels->multiply(rows, depth, columns, a, transpose_a, b, transpose_b, c, pack);
    restore_float_mode(caller);
}

void nunn_map(const Kernels *kernels, const Formula *formula, size_t count, void **inputs,
              void **outputs) {
    FloatMode caller = flush_subnormals();
    kernels->map(formula, count, inputs, outputs);
    restore_float_mode(caller);
}
