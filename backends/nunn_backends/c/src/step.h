/* What a thread knows of the step that it is working on. */
#pragma once
#include "workspace.h"

typedef struct {
    const Network *net;
    const Examples *examples;
    const int64_t *order;
    int64_t rows, steps;
    int64_t first_step, end_step; /* of the current stint */
    int batch;
    const real *scalars; /* [step][weights or biases][scalar] */
    double *losses;
    real *gradient;
    Workspace work;
} Run;

typedef struct {
    const Run *run;
    const Network *net;
    Desk *desk;
    int64_t number;
    int rows;
} Step;

INLINE Share *share_of(const Step *step, int part, int layer) {
    return &step->run->work.shares[part * step->net->layers + layer];
}

/* Skips the zeros of A if there is a mask. */
INLINE void compute(const Step *step, const Product *product, const Mask *mask) {
    if (mask) multiply_sparse(product, *mask, step->desk->pack, &step->desk->batch.next);
    else multiply(product, step->desk->pack);
}
