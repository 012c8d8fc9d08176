/* Prediction and cost. Threads take blocks of rows, and a row's result depends on no other row. */
#pragma once
#include <stdatomic.h>

#include "embedding.h"
#include "output.h"
#include "pool.h"
#include "product.h"

typedef struct {
    const Network *net;
    const real *x, *y, *weights;
    int64_t rows;
    real *out;
    double *losses; /* [block], added up in order afterwards */
    char *scratch;
    atomic_llong next_block;
    atomic_bool finite;
} Inference;

/* What each thread has to itself. */
typedef struct {
    real *layers[2], *pack;
    Matrix inputs; /* of the first layer, after a scaling or an embedding */
    OutputTile tile;
} Buffers;

static int64_t blocks_for(int64_t rows) { return (rows + INFER_ROWS - 1) / INFER_ROWS; }

INLINE bool changes_inputs(const Network *net) {
    return net->embedding || net->input_scaling.formula;
}

static Buffers take_buffers(Arena *arena, const Network *net, int64_t rows) {
    size_t widest = 0;
    for (int layer = 1; layer <= net->layers; layer++)
        if (stride_for(net->sizes[layer]) > widest) widest = stride_for(net->sizes[layer]);
    Buffers buffers = {.tile = take_output_tile(arena, net->sizes[net->layers])};
    const int height = rows < INFER_ROWS ? (int)rows : INFER_ROWS;
    for (int k = 0; k < 2; k++) buffers.layers[k] = take(arena, height * widest, sizeof(real));
    buffers.inputs = take_matrix(arena, height + 1, changes_inputs(net) ? net->sizes[0] : 0);
    buffers.pack = take(arena, PACK_BYTES, 1);
    return buffers;
}

static void scale_inputs(const Network *net, const real *x, int rows, Matrix scaled) {
    const int inputs = net->sizes[0], vectors = vectors_for(inputs);
    for (size_t i = 0; i < (size_t)rows; i++) {
        vec *row = (vec *)(scaled.data + i * scaled.stride);
        row[vectors - 1] = splat(0);
        memcpy(row, x + i * inputs, inputs * sizeof(real));
        apply_scaling(&net->input_scaling, 0, vectors, row);
    }
}

/* Returns the output layer's z, [rows][stride]. */
static const real *logits(const Network *net, const Buffers *buffers, const real *x, int rows) {
    Product product = {.rows = rows, .a = x, .a_row = net->sizes[0], .a_step = 1, .b = net->plain};
    if (changes_inputs(net)) {
        if (net->embedding) embed(net, x, net->inputs, rows, buffers->inputs);
        else scale_inputs(net, x, rows, buffers->inputs);
        product.a = buffers->inputs.data;
        product.a_row = buffers->inputs.stride;
    }
    for (int layer = 0;; layer++) {
        product.depth = net->sizes[layer], product.columns = net->sizes[layer + 1];
        const size_t stride = product.b_stride = product.c_stride = stride_for(product.columns);
        product.c = buffers->layers[layer & 1];
        product.start = product.b + product.depth * stride;
        multiply(&product, buffers->pack);
        if (layer == net->layers - 1) return product.c;
        vec *a = (vec *)product.c;
        apply(&net->activations[layer], rows * stride / LANES, &a, &a);
        product.a = product.c, product.a_row = stride, product.b = product.start + stride;
    }
}

/* Writes the outputs of `rows` rows from `first` on or, given targets, returns their loss. */
static double finish(const Inference *job, const OutputTile *tile, const real *z, int64_t first,
                     int rows) {
    const Network *net = job->net;
    const int outputs = tile->outputs;
    const size_t stride = stride_for(outputs);
    double loss = 0;
    for (int i = 0; i < rows; i += LANES) {
        const int count = least(LANES, rows - i);
        const int64_t row = first + i;
        transpose(count, outputs, z + i * stride, stride, (real *)tile->z, LANES);
        if (job->y) {
            pick_rows(tile->target, job->y + row * outputs, NULL, count, outputs);
            const vec weights = job->weights ? load_first(job->weights + row, count) : splat(1);
            loss += sum_first(weights * loss_and_delta(net, tile, weights), count);
            continue;
        }
        if (net->softmax) softmax(tile);
        else apply(&net->activations[net->layers - 1], outputs, &tile->z, &tile->probability);
        if (net->outputs.formula) apply_scaling(&net->outputs, 0, outputs, tile->probability);
        for (int lane = 0; lane < count; lane++)
            for (int n = 0; n < outputs; n++)
                job->out[(row + lane) * outputs + n] = tile->probability[n][lane];
    }
    return loss;
}

static void run_blocks(void *context, int worker, int workers) {
    (void)workers;
    Inference *job = context;
    const size_t inputs = job->net->inputs;
    Arena arena = {job->scratch, 0};
    Buffers buffers;
    do buffers = take_buffers(&arena, job->net, job->rows);
    while (worker--);
    for (int64_t block; (block = job->next_block++) < blocks_for(job->rows);) {
        const int64_t first = block * INFER_ROWS;
        const int rows = job->rows - first < INFER_ROWS ? (int)(job->rows - first) : INFER_ROWS;
        const real *x = job->x + first * inputs;
        if (!all_finite(x, rows * inputs)) job->finite = false;
        job->losses[block] =
            finish(job, &buffers.tile, logits(job->net, &buffers, x, rows), first, rows);
    }
}

static size_t infer_bytes(const Network *net, int64_t rows, int threads) {
    Arena arena = {0};
    take(&arena, blocks_for(rows), sizeof(double));
    while (threads--) take_buffers(&arena, net, rows);
    return arena.used;
}

static int infer(const Network *net, const void *x, const void *y, const void *weights,
                 int64_t rows, void *out, int threads, void *scratch) {
    Arena arena = {scratch, 0};
    double *losses = take(&arena, blocks_for(rows), sizeof(double)), total = 0;
    Inference job = {net, x, y, weights, rows, out, losses, arena.base + arena.used, 0, true};
    /* Threads wait for each other only at the end, so a long job always gains by a team. */
    const bool is_long = (double)rows * (double)net->slot_size / LANES > 3e7;
    pool_run(run_blocks, &job, blocks_for(rows) < threads ? (int)blocks_for(rows) : threads,
             is_long ? NULL : net->inference, (double)rows);
    for (int64_t block = 0; block < blocks_for(rows); block++) total += losses[block];
    if (y) *(double *)out = total;
    return job.finite ? DONE : NOT_FINITE;
}
