/* Sparse examples, of which only the entries that are not zero are stored. Each sum here has the
 * dense product's other terms, in the same order, and so has its bits. */
#pragma once
#include "zeros.h"

#define EACH_ENTRY(examples, row)                                                                  \
    for (int64_t entry = (examples)->starts[row]; entry < (examples)->starts[(row) + 1]; entry++)

INLINE void add_multiple(real *sum, real factor, const real *terms, int count) {
    for (int j = 0; j < count; j += LANES)
        store(sum + j, multiply_add(splat(factor), load(terms + j), load(sum + j)));
}

/* z = x W + b, for one row. */
static void multiply_entries(const Examples *examples, int64_t row, Matrix weights,
                             const real *biases, int units, real *z) {
    const real *values = examples->x;
    for (int j = 0; j < units; j += LANES) store(z + j, load(biases + j));
    EACH_ENTRY(examples, row) {
        const real *of_input = weights.data + examples->columns[entry] * weights.stride;
        add_multiple(z, values[entry], of_input, units);
    }
}

/* gradient += xᵀ delta, for one row. */
static void add_entries(const Examples *examples, int64_t row, const real *delta, int units,
                        Matrix gradient) {
    const real *values = examples->x;
    EACH_ENTRY(examples, row) {
        real *of_input = gradient.data + examples->columns[entry] * gradient.stride;
        add_multiple(of_input, values[entry], delta, units);
    }
}

/* Sets the bit of each input that a row has. */
static void mark_entries(const Examples *examples, int64_t row, uint64_t *bits) {
    EACH_ENTRY(examples, row) {
        const int input = examples->columns[entry];
        bits[input / WORD_BITS] |= (uint64_t)1 << input % WORD_BITS;
    }
}
