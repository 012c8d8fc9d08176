/* What a thread knows of the step that it is working on. */
#pragma once
#include "workspace.h"

/* One call of nunn_train, or one row part of it. Its steps are counted from 0. */
typedef struct {
    const Network *net;
    const Examples *examples;
    const int64_t *order;
    int64_t rows, steps;
    int64_t start, end; /* the steps that the pool is running now */
    int batch;
    uint32_t first_step; /* the model's number for step 0 */
    const real *scalars; /* [step][weights or biases][scalar] */
    double *losses;
    real *answer;   /* a slot for the gradient, if that is all that is wanted */
    real *gradient; /* a slot, if the gradient is stored whole */
    bool is_narrow;
    Workspace work;
} Call;

typedef struct {
    const Call *call;
    const Network *net;
    Thread *thread;
    int64_t number;
    int batch_rows;
    int first_row, rows; /* those of the batch that it works on */
} Step;

#define EACH_PART for (int part = worker; part < net->parts; part += workers)

/* A step on up to `most_rows` of its batch, from `first_row` on. */
static Step start_step(const Call *call, int worker, int64_t number, int first_row, int most_rows) {
    const int64_t done = number * call->batch, left = call->rows - done;
    Step step = {call, call->net, &call->work.threads[worker], number, .first_row = first_row};
    step.batch_rows = left < call->batch ? (int)left : call->batch;
    step.rows = most(0, least(most_rows, step.batch_rows - first_row));
    Batch *batch = &step.thread->batch;
    batch->rows = step.rows;
    batch->order = call->order + done + least(first_row, step.batch_rows);
    batch->rows_left = left - first_row;
    return step;
}

INLINE Share *share_of(const Step *step, int part, int layer) {
    return &step->call->work.shares[part * step->net->layers + layer];
}

/* Skips the zeros of A if there is a mask. */
INLINE void compute(const Step *step, const Product *product, const Mask *mask) {
    if (mask) multiply_sparse(product, *mask, step->thread->pack, &step->thread->batch.next);
    else multiply(product, step->thread->pack);
}

/* From the tile's z for `count` rows from `first` on, sets its delta. Returns their summed loss. */
INLINE double score_rows(const Step *step, int first, int count) {
    const Examples *examples = step->call->examples;
    const OutputTile *tile = &step->thread->tile;
    const int64_t *order = step->thread->batch.order + first;
    vec weights = splat(1), tainted = splat(0);
    pick_rows(tile->target, examples->y, order, count, tile->outputs);
    if (examples->weights) pick_rows(&weights, examples->weights, order, count, 1);
    const vec losses = loss_and_delta(step->net, tile, weights / (real)step->batch_rows);
    for (int n = 0; n < tile->outputs; n++)
        tainted = taint(tainted, keep_first(tile->target[n], count));
    step->thread->batch.finite &= is_clean(tainted);
    return sum_first(weights * losses, count);
}
