/* Compiled once for each instruction set and precision, with KERNELS and REAL_BITS defined. */
#include "infer.h"
#include "replay.h"
#include "routine.h"
#include "train.h"

static void multiply_matrices(int rows, int depth, int columns, const void *a, int transpose_a,
                              const void *b, int transpose_b, void *c, void *pack) {
    const Product product = {.rows = rows,
                             .depth = depth,
                             .columns = columns,
                             .a = a,
                             .a_row = transpose_a ? 1 : depth,
                             .a_step = transpose_a ? rows : 1,
                             .b = b,
                             .b_stride = stride_for(transpose_b ? depth : columns),
                             .b_transposed = transpose_b,
                             .c = c,
                             .c_stride = stride_for(columns)};
    multiply(&product, pack);
}

static void map(const Formula *formula, size_t count, void **inputs, void **outputs) {
    apply(formula, count / LANES, (vec *const *)inputs, (vec *const *)outputs);
}

const Kernels KERNELS = {LANES,
                         stride_for,
                         slot_size,
                         exchange,
                         embedding_at,
                         bags_at,
                         tables_bytes,
                         fill_tables,
                         state_is_finite,
                         train_bytes,
                         train,
                         infer_bytes,
                         infer,
                         routine_bytes,
                         run_routine,
                         replay,
                         multiply_matrices,
                         map};
