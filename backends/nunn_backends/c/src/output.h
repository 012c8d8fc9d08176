/* Softmax and the loss. Output layers are narrow, so here a vector's lanes are rows, not units. */
#pragma once
#include "formula.h"
#include "layout.h"

/* LANES rows, as one vector for each output. */
typedef struct {
    int outputs;
    vec *z, *probability, *target, *loss, *delta;
} OutputTile;

static OutputTile take_output_tile(Arena *arena, int outputs) {
    OutputTile tile = {.outputs = outputs};
    vec **arrays[] = {&tile.z, &tile.probability, &tile.target, &tile.loss, &tile.delta};
    for (int k = 0; k < 5; k++) *arrays[k] = take(arena, outputs, sizeof(vec));
    return tile;
}

/* Lane i of `columns` gets the row `order[i]` of a user's matrix, which is not padded. */
INLINE void pick_rows(vec *columns, const real *matrix, const int64_t *order, int count,
                      int width) {
    if (count == LANES && order && width < LANES) { /* a long, unrolled loop inside a short one */
        for (int n = 0; n < width; n++) {
            vec column = {0};
            UNROLL for (int lane = 0; lane < LANES; lane++) column[lane] =
                matrix[order[lane] * width + n];
            columns[n] = column;
        }
        return;
    }
    for (int lane = 0; lane < count; lane++) {
        const real *row = matrix + (order ? order[lane] : lane) * width;
        for (int n = 0; n < width; n++) ((real *)columns)[n * LANES + lane] = row[n];
    }
}

/* Fills `probability`, shifts `z` so that its largest is 0, and returns the sum of exp(z). */
static vec softmax(const OutputTile *tile) {
    vec top = tile->z[0], total = splat(0);
    for (int n = 1; n < tile->outputs; n++) top = larger(top, tile->z[n]);
    for (int n = 0; n < tile->outputs; n++) {
        tile->z[n] -= top;
        total += tile->probability[n] = op_exp(tile->z[n]);
    }
    const vec share = 1 / total;
    for (int n = 0; n < tile->outputs; n++) tile->probability[n] *= share;
    return total;
}

/* From `z` and `target`, returns each row's loss and sets `delta` to its slope times `weight`. */
static vec loss_and_delta(const Network *net, const OutputTile *tile, vec weight) {
    const int outputs = tile->outputs;
    vec *p = tile->probability, *delta = tile->delta, loss = splat(0), slopes = splat(0);
    if (net->targets.formula) apply_scaling(&net->targets, 0, outputs, tile->target);
    if (net->loss_input != LOGITS) {
        const vec log_total = op_log(softmax(tile));
        for (int n = 0; n < outputs; n++) tile->z[n] -= log_total;
    }
    vec *read = net->loss_input == SOFTMAX ? p : tile->z;
    apply(net->loss, outputs, (vec *[]){read, tile->target}, (vec *[]){tile->loss, delta});
    for (int n = 0; n < outputs; n++) {
        loss += tile->loss[n];
        delta[n] *= net->loss_input == SOFTMAX ? weight * p[n] : weight;
        slopes += delta[n];
    }
    if (net->loss_input != LOGITS)
        for (int n = 0; n < outputs; n++) delta[n] -= p[n] * slopes;
    return loss;
}

INLINE double sum_first(vec v, int count) {
    v = keep_first(v, count);
    double sums[LANES];
    UNROLL for (int lane = 0; lane < LANES; lane++) sums[lane] = v[lane];
    UNROLL for (int half = LANES / 2; half; half /= 2)
        UNROLL for (int lane = 0; lane < half; lane++) sums[lane] += sums[lane + half];
    return sums[0];
}
