/* What a thread knows of the step that it is working on. */
#pragma once
#include "workspace.h"

/* One call of nunn_train. Its steps are counted from 0. */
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
    bool trains;    /* and does not only compute a gradient */
    real *gradient; /* a slot, if the gradient is stored whole */
    Workspace work;
} Call;

typedef struct {
    const Call *call;
    const Network *net;
    Thread *thread;
    int64_t number;
    int rows;
} Step;

INLINE Share *share_of(const Step *step, int part, int layer) {
    return &step->call->work.shares[part * step->net->layers + layer];
}

/* Skips the zeros of A if there is a mask. */
INLINE void compute(const Step *step, const Product *product, const Mask *mask) {
    if (mask) multiply_sparse(product, *mask, step->thread->pack, &step->thread->batch.next);
    else multiply(product, step->thread->pack);
}
