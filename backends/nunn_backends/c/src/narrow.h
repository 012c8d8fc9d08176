/* A step of a network with only a few units in each layer. They would leave most lanes empty, so
 * the lanes are rows throughout, as they are in any output layer. A row of weights is one vector.
 */
#pragma once
#include "learn.h"

/* LANES rows of a layer's inputs, as a vector for each unit. */
typedef struct {
    vec a[LANES], slope[LANES], delta[LANES];
} NarrowInputs;

static bool is_narrow(const Network *net, const Examples *examples) {
    bool narrow = net->layers <= NARROW_LAYERS && net->parts == 1 && !net->slice_inputs &&
                  !net->embedding && !net->dropouts && !examples->starts;
    for (int k = 0; k <= net->layers; k++) narrow &= net->sizes[k] <= least(NARROW_UNITS, LANES);
    return narrow;
}

/* start + the sum of weights[i * step] times in[i]. */
INLINE vec weighted_sum(real start, const real *weights, size_t step, const vec *in, int count) {
    vec sum = splat(start);
    for (int i = 0; i < count; i++) sum = multiply_add(splat(weights[i * step]), in[i], sum);
    return sum;
}

/* Leaves the last layer's z in the output tile. */
INLINE void narrow_forward(const Step *step, NarrowInputs *inputs) {
    const Network *net = step->net;
    for (int layer = 0; layer < net->layers; layer++, inputs++) {
        const Block *block = &share_of(step, 0, layer)->block;
        const real *weights = (real *)net->state + block->weights_at;
        const real *biases = (real *)net->state + block->biases_at;
        const int units = net->sizes[layer + 1];
        const size_t unit_step = enters(net, layer) ? 1 : LANES, input_step = LANES / unit_step;
        const bool is_hidden = layer < net->layers - 1;
        vec *z = is_hidden ? inputs[1].a : step->thread->tile.z;
        for (int j = 0; j < units; j++)
            z[j] = weighted_sum(biases[j], weights + j * unit_step, input_step, inputs->a,
                                net->sizes[layer]);
        if (is_hidden) apply(&net->hidden[layer], units, &z, (vec *[]){z, inputs[1].slope});
    }
}

/* Lane j gets the sum over the rows of `factor` times units[j]. */
INLINE vec sums_over_rows(vec factor, const vec *units, int count) {
    vec products[LANES];
    UNROLL for (int j = 0; j < LANES; j++) products[j] =
        j < NARROW_UNITS && j < count ? factor * units[j] : splat(0);
    return sum_each(products);
}

/* Lanes with no row may hold NaN, which must not reach a sum. */
INLINE void keep_rows(vec *units, int count, int rows) {
    for (int j = 0; rows < LANES && j < count; j++) units[j] = keep_first(units[j], rows);
}

/* From the output tile's delta, adds to the gradient. */
INLINE void narrow_backward(const Step *step, NarrowInputs *all_inputs, int rows, real *gradient) {
    const Network *net = step->net;
    vec *delta = step->thread->tile.delta;
    for (int layer = net->layers - 1; layer >= 0; layer--) {
        const Block *block = &share_of(step, 0, layer)->block;
        NarrowInputs *inputs = &all_inputs[layer];
        const int units = net->sizes[layer + 1];
        keep_rows(delta, units, rows);
        keep_rows(inputs->a, net->sizes[layer], rows);
        const vec *other = enters(net, layer) ? inputs->a : delta;
        const vec *own = enters(net, layer) ? delta : inputs->a;
        vec *of_weights = (vec *)(gradient + block->weights_at);
        for (int row = 0; row < block->rows; row++)
            of_weights[row] += sums_over_rows(other[row], own, block->units);
        *(vec *)(gradient + block->biases_at) += sums_over_rows(splat(1), delta, units);

        const real *weights = (real *)net->state + block->weights_at;
        for (int i = 0; layer > 0 && i < block->units; i++)
            inputs->delta[i] = inputs->slope[i] * weighted_sum(0, weights + i, LANES, delta, units);
        delta = inputs->delta;
    }
}

/* `forward_and_back`, for a narrow network. */
static double narrow_step(const Step *step) {
    const Network *net = step->net;
    Batch *batch = &step->thread->batch;
    const Matrix x = batch->x;
    gather_columns(net, step->call->examples, batch, 0, net->inputs, x);
    real *gradient = step->call->gradient ? step->call->gradient : step->thread->pack;
    memset(gradient, 0, net->slot_size * sizeof(real));
    double loss = 0;
    for (int first = 0; first < step->rows; first += LANES) {
        const int rows = least(LANES, step->rows - first);
        NarrowInputs inputs[NARROW_LAYERS];
        transpose(rows, net->inputs, x.data + first * x.stride, x.stride, (real *)inputs->a, LANES);
        keep_rows(inputs->a, net->inputs, rows);
        narrow_forward(step, inputs);
        loss += score_rows(step, first, rows);
        narrow_backward(step, inputs, rows, gradient);
    }
    if (!step->call->gradient) update_part(step, 0, gradient, 1);
    return loss;
}

_Static_assert(NARROW_LAYERS *(NARROW_UNITS + 1) * VECTOR_BYTES <= PACK_BYTES,
               "a gradient must fit");
