/* Prediction and cost. Threads take blocks of rows, and a row's result depends on no other row. */
#pragma once
#include <stdatomic.h>

#include "bags.h"
#include "entries.h"
#include "output.h"
#include "pool.h"
#include "product.h"

typedef struct {
    const Network *net;
    const Examples *examples;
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
    Matrix bagged; /* the embedding's inputs, after any bags */
    int32_t *ids;
    OutputTile tile;
} Buffers;

static int64_t blocks_for(int64_t rows) { return (rows + INFER_ROWS - 1) / INFER_ROWS; }

INLINE bool changes_inputs(const Network *net) {
    return net->embedding || net->input_scaling.formula;
}

static Buffers take_buffers(Arena *arena, const Network *net, int64_t rows, bool is_sparse) {
    size_t widest = 0;
    for (int layer = 1; layer <= net->layers; layer++)
        if (stride_for(net->sizes[layer]) > widest) widest = stride_for(net->sizes[layer]);
    Buffers buffers = {.tile = take_output_tile(arena, net->sizes[net->layers])};
    const int height = rows < INFER_ROWS ? (int)rows : INFER_ROWS;
    for (int k = 0; k < 2; k++) buffers.layers[k] = take(arena, height * widest, sizeof(real));
    const int changed_inputs = changes_inputs(net) && !is_sparse ? net->sizes[0] : 0;
    buffers.inputs = take_matrix(arena, height + 1, changed_inputs);
    buffers.bagged = take_matrix(arena, height, net->bags ? embedding_inputs(net) : 0);
    buffers.ids = take_ids(arena, net->bags);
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

/* A layer's z = a W + b, into its buffer. */
INLINE void weigh(const Network *net, const Buffers *buffers, int layer, const real *weights,
                  const real *a, size_t a_stride, int rows) {
    const int depth = net->sizes[layer], columns = net->sizes[layer + 1];
    const size_t stride = stride_for(columns);
    const Product product = {.rows = rows,
                             .depth = depth,
                             .columns = columns,
                             .a = a,
                             .a_row = a_stride,
                             .a_step = 1,
                             .b = weights,
                             .b_stride = stride,
                             .c = buffers->layers[layer & 1],
                             .c_stride = stride,
                             .start = weights + depth * stride};
    multiply(&product, buffers->pack);
}

/* Both leave the first layer's z in its buffer. */
static void enter_dense(const Network *net, const Buffers *buffers, const real *x, int rows) {
    if (!changes_inputs(net)) {
        weigh(net, buffers, 0, net->plain, x, net->inputs, rows);
        return;
    }
    if (net->bags) {
        embed_bags(net, x, net->inputs, rows, buffers->ids, buffers->bagged);
        embed(net, buffers->bagged.data, buffers->bagged.stride, rows, buffers->inputs);
    } else if (net->embedding) {
        embed(net, x, net->inputs, rows, buffers->inputs);
    } else {
        scale_inputs(net, x, rows, buffers->inputs);
    }
    weigh(net, buffers, 0, net->plain, buffers->inputs.data, buffers->inputs.stride, rows);
}

static void enter_sparse(const Network *net, const Buffers *buffers, const Examples *examples,
                         int64_t first, int rows) {
    const Matrix weights = {net->plain, stride_for(net->sizes[1])};
    const real *biases = weights.data + net->inputs * weights.stride;
    for (int i = 0; i < rows; i++)
        multiply_entries(examples, first + i, weights, biases, net->sizes[1],
                         buffers->layers[0] + i * weights.stride);
}

/* From the first layer's z to the output layer's, [rows][stride]. */
static const real *logits(const Network *net, const Buffers *buffers, int rows) {
    const real *weights = net->plain;
    for (int layer = 1; layer < net->layers; layer++) {
        const size_t stride = stride_for(net->sizes[layer]);
        vec *a = (vec *)buffers->layers[(layer - 1) & 1];
        apply(&net->activations[layer - 1], rows * stride / LANES, &a, &a);
        weights += (net->sizes[layer - 1] + 1) * stride;
        weigh(net, buffers, layer, weights, (real *)a, stride, rows);
    }
    return buffers->layers[(net->layers - 1) & 1];
}

/* Writes the outputs of `rows` rows from `first` on or, given targets, returns their loss. */
static double finish(const Inference *job, const OutputTile *tile, const real *z, int64_t first,
                     int rows) {
    const Network *net = job->net;
    const int outputs = tile->outputs;
    const size_t stride = stride_for(outputs);
    const real *y = job->examples->y, *row_weights = job->examples->weights;
    double loss = 0;
    for (int i = 0; i < rows; i += LANES) {
        const int count = least(LANES, rows - i);
        const int64_t row = first + i;
        transpose(count, outputs, z + i * stride, stride, (real *)tile->z, LANES);
        if (y) {
            pick_rows(tile->target, y + row * outputs, NULL, count, outputs);
            const vec weights = row_weights ? load_first(row_weights + row, count) : splat(1);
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
    const Examples *examples = job->examples;
    const size_t inputs = job->net->inputs;
    Arena arena = {job->scratch, 0};
    Buffers buffers;
    do buffers = take_buffers(&arena, job->net, examples->rows, examples->starts);
    while (worker--);
    for (int64_t block; (block = job->next_block++) < blocks_for(examples->rows);) {
        const int64_t first = block * INFER_ROWS;
        const int64_t rows_left = examples->rows - first;
        const int rows = rows_left < INFER_ROWS ? (int)rows_left : INFER_ROWS;
        if (examples->starts) {
            enter_sparse(job->net, &buffers, examples, first, rows);
        } else {
            const real *x = (const real *)examples->x + first * inputs;
            if (!all_finite(x, rows * inputs)) job->finite = false;
            enter_dense(job->net, &buffers, x, rows);
        }
        const real *z = logits(job->net, &buffers, rows);
        job->losses[block] = finish(job, &buffers.tile, z, first, rows);
    }
}

static size_t infer_bytes(const Network *net, int64_t rows, int is_sparse, int threads) {
    Arena arena = {0};
    take(&arena, blocks_for(rows), sizeof(double));
    while (threads--) take_buffers(&arena, net, rows, is_sparse);
    return arena.used;
}

static int infer(const Network *net, const Examples *examples, void *out, int threads,
                 void *scratch) {
    const int64_t rows = examples->rows;
    Arena arena = {scratch, 0};
    double *losses = take(&arena, blocks_for(rows), sizeof(double)), total = 0;
    Inference job = {net, examples, out, losses, arena.base + arena.used, 0, true};
    /* Threads wait for each other only at the end, so a long job always gains by a team. */
    const bool is_long = (double)rows * (double)dense_size(net) / LANES > 3e7;
    pool_run(run_blocks, &job, blocks_for(rows) < threads ? (int)blocks_for(rows) : threads,
             is_long ? NULL : net->inference, (double)rows);
    for (int64_t block = 0; block < blocks_for(rows); block++) total += losses[block];
    if (examples->y) *(double *)out = total;
    return job.finite ? DONE : NOT_FINITE;
}
