/* Clipping. No update can start before the whole gradient's length is known, so here the gradient
 * is stored, and applied after one more barrier. */
#pragma once
#include "learn.h"

/* In whole rows, and in doubles from time to time, so that rounding does not grow with a layer. */
static double sum_of_squares(const real *values, int rows, int columns, size_t stride) {
    const int whole = columns / LANES * LANES;
    double total = 0;
    for (int first = 0; first < rows; first += SQUARED_ROWS) {
        vec sum = splat(0);
        for (int i = first; i < least(rows, first + SQUARED_ROWS); i++) {
            const real *row = values + i * stride;
            vec of_row = splat(0);
            for (int j = 0; j < whole; j += LANES)
                of_row = multiply_add(load(row + j), load(row + j), of_row);
            if (whole < columns) {
                const vec rest = keep_first(load(row + whole), columns - whole);
                of_row = multiply_add(rest, rest, of_row);
            }
            sum += of_row;
        }
        total += sum_first(sum, LANES);
    }
    return total;
}

/* Leaves the sum of squares of a part's gradient in its first share. */
static void measure_gradient(const Step *step, int part) {
    const real *gradient = step->call->gradient;
    double total = 0;
    for (int layer = 0; layer < step->net->layers; layer++) {
        const Block *block = &share_of(step, part, layer)->block;
        if (!block->units) continue;
        total +=
            sum_of_squares(gradient + block->weights_at, block->rows, block->units, block->stride);
        total += sum_of_squares(gradient + block->biases_at, 1, block->biases, 0);
    }
    const size_t tables_at = bags_at(step->net);
    const int table_vectors = (int)((step->net->slot_size - tables_at) / LANES);
    total += sum_of_squares(gradient + tables_at, table_vectors, LANES, LANES);
    share_of(step, part, 0)->sum_of_squares = total;
}

/* Every thread adds the parts' sums in the same order, and so gets the same factor. */
static real clipping_factor(const Step *step) {
    double total = 0;
    for (int part = 0; part < step->net->parts; part++)
        total += share_of(step, part, 0)->sum_of_squares;
    vec value = splat((real)total), *argument = &value;
    apply(step->net->clipping, 1, &argument, &argument);
    return value[0];
}
