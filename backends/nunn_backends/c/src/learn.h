/* Gradients and updates. A gradient is applied a strip at a time, and never stored whole. */
#pragma once
#include "step.h"

/* The optimizer's arguments for the parameters from `at`. Returns its scalars for step `number`. */
INLINE const real *update_arguments(const Step *step, size_t at, int64_t number, bool biases,
                                    vec **arrays) {
    const Network *net = step->net;
    arrays[0] = (vec *)step->desk->strip;
    for (int slot = 0; slot < net->update->outputs; slot++)
        arrays[1 + slot] = (vec *)((real *)net->state + slot * net->slot_size + at);
    return step->run->scalars + (2 * number + biases) * net->update->scalars;
}

/* Applies the optimizer to `count` parameters from `at`, whose gradient is in the strip. */
static void update(const Step *step, size_t at, size_t count, bool biases) {
    if (step->run->gradient) {
        memcpy(step->run->gradient + at, step->desk->strip, count * sizeof(real));
        return;
    }
    vec *arrays[MAX_ARRAYS];
    const real *scalars = update_arguments(step, at, step->number, biases, arrays);
    apply_with(step->net->update, scalars, count / LANES, arrays, arrays + 1);
}

/* An input that is zero in a whole batch gives its weights no gradient, but momentum still moves
 * them. Those updates wait until the weights are next read, and then run together in registers,
 * with the same result. */
INLINE bool is_idle(const Zeros *zeros, int input) {
    uint64_t used = !zeros->sparse;
    for (size_t word = 0; word < zeros->by_column.words && !used; word++)
        used = zeros->by_column.bits[input * zeros->by_column.words + word];
    return !used;
}

static void catch_up(const Step *step, Share *first_layer, int input) {
    const int64_t since = step->number - first_layer->missed[input];
    const Block *block = &first_layer->block;
    vec *arrays[MAX_ARRAYS];
    const real *scalars =
        update_arguments(step, block->weights_at + input * block->stride, since, false, arrays);
    coast(step->net->update, scalars, first_layer->missed[input], vectors_for(block->units),
          arrays);
    first_layer->missed[input] = 0;
}

/* Brings up to date the weights that this batch reads or, at the end of a run, all of them. */
static void settle(const Step *step, Share *first_layer, bool all) {
    const Zeros *zeros = &step->desk->batch.zeros;
    if (!first_layer->behind) return;
    first_layer->behind = !all && zeros->sparse;
    for (int j = 0; j < first_layer->block.rows; j += WORD_BITS) {
        uint64_t read = first_layer->behind
                            ? 0
                            : ~(uint64_t)0 >> most(0, j + WORD_BITS - first_layer->block.rows);
        for (int i = 0; first_layer->behind && i < step->rows; i++)
            read |= zeros->by_row.bits[i * zeros->by_row.words + j / WORD_BITS];
        for (; read; read &= read - 1) {
            const int input = j + __builtin_ctzll(read);
            if (first_layer->missed[input]) catch_up(step, first_layer, input);
        }
    }
}

/* The block's gradient is otherᵀ own. */
static void learn_weights(const Step *step, Share *share, Matrix other, const Zeros *zeros,
                          Matrix own) {
    const Block *block = &share->block;
    const int strip = strip_rows(block->stride, step->run->batch);
    const bool may_wait = share->missed && zeros->sparse && !step->run->gradient;
    share->behind |= may_wait;
    for (int row = 0, rows; row < block->rows; row += rows) {
        rows = least(strip, block->rows - row);
        if (may_wait) {
            const int longest = rows;
            for (rows = 0; rows < longest && !is_idle(zeros, row + rows);) rows++;
            if (rows == 0) {
                share->missed[row] += rows = 1;
                continue;
            }
        }
        const Product product = {.rows = rows,
                                 .depth = step->rows,
                                 .columns = block->units,
                                 .a = other.data + row,
                                 .a_row = 1,
                                 .a_step = other.stride,
                                 .b = own.data,
                                 .b_stride = own.stride,
                                 .c = step->desk->strip,
                                 .c_stride = block->stride};
        const Mask mask = {zeros->by_column.bits + row * zeros->by_column.words,
                           zeros->by_column.words};
        compute(step, &product, zeros->sparse ? &mask : NULL);
        update(step, block->weights_at + row * block->stride, rows * block->stride, false);
    }
}

/* The biases' gradient is the sum of delta's rows: a product with a row of ones. */
static void learn_biases(const Step *step, const Block *block, Matrix delta) {
    static const real one = 1;
    if (!block->biases) return;
    const Product product = {.rows = 1,
                             .depth = step->rows,
                             .columns = block->biases,
                             .a = &one,
                             .b = delta.data,
                             .b_stride = delta.stride,
                             .c = step->desk->strip};
    compute(step, &product, NULL);
    update(step, block->biases_at, (size_t)vectors_for(block->biases) * LANES, true);
}
