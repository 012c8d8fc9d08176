/* Gradients and updates. A gradient is applied a strip at a time, while it is in the cache. */
#pragma once
#include "optimizer.h"
#include "step.h"

INLINE const real *scalars_of(const Step *step, int64_t number, bool biases) {
    return step->call->scalars + (2 * number + biases) * step->net->update->scalars;
}

/* One row of `count` parameters from `at`, with no gradient as yet. */
INLINE Update row_at(const Step *step, size_t at, size_t count) {
    return (Update){.parameters = (real *)step->net->state + at,
                    .slot_size = step->net->slot_size,
                    .rows = 1,
                    .vectors = (count + LANES - 1) / LANES};
}

/* Applies the optimizer to `count` parameters from `at`, with `factor` times their gradient. */
static void update(const Step *step, const real *gradient, real factor, size_t at, size_t count,
                   bool biases) {
    Update row = row_at(step, at, count);
    row.gradient = gradient, row.factors = &factor;
    apply_update(step->net->update, &row, scalars_of(step, step->number, biases));
}

/* Applies `factor` times a stored gradient to all of a part's parameters. */
static void update_part(const Step *step, int part, real *gradient, real factor) {
    const Network *net = step->net;
    for (int layer = 0; layer < net->layers; layer++) {
        const Block *block = &share_of(step, part, layer)->block;
        const size_t weights = block->weights_at, biases = block->biases_at;
        update(step, gradient + weights, factor, weights, biases - weights, false);
        update(step, gradient + biases, factor, biases, block->biases, true);
    }
    const size_t at = embedding_at(net);
    if (net->embedding)
        update(step, gradient + at, factor, at, embedding_size(net->embedding), false);
    if (net->bags)
        update_bags(net, &step->call->work.bags, gradient + bags_at(net), factor,
                    scalars_of(step, step->number, false));
}

/* Where the gradient of the parameters from `at` is computed. */
INLINE real *gradient_at(const Step *step, size_t at) {
    return step->call->gradient ? step->call->gradient + at : step->thread->strip;
}

/* A gradient in the strip is applied at once. A stored one waits. */
INLINE void finish_strip(const Step *step, size_t at, size_t count, bool biases) {
    if (!step->call->gradient) update(step, step->thread->strip, 1, at, count, biases);
}

/* An input that is zero in a whole batch gives its weights no gradient, but momentum still moves
 * them. Those updates wait until the weights are next read, and then run together in registers,
 * with the same result. This brings up to date the weights that the batch reads, or `all`. */
static void catch_up(const Step *step, Share *share, bool all) {
    const Batch *batch = &step->thread->batch;
    const Block *block = &share->block;
    const bool was_behind = share->behind;
    share->behind = !all && batch->zeros.sparse && !step->call->gradient;
    if (!was_behind) {
        for (int input = 0; share->behind && input < block->rows; input++)
            share->updates[input] = step->number;
        return;
    }
    for (int j = 0; j < block->rows; j += WORD_BITS) {
        const uint64_t every = ~(uint64_t)0 >> most(0, j + WORD_BITS - block->rows);
        for (uint64_t read = share->behind ? batch->used[j / WORD_BITS] : every; read;
             read &= read - 1) {
            const int input = j + __builtin_ctzll(read);
            const int64_t since = share->updates[input];
            if (since == step->number) continue;
            const Update row =
                row_at(step, block->weights_at + input * block->stride, block->units);
            apply_deferred(step->net->update, &row, scalars_of(step, since, false),
                           step->number - since);
        }
    }
}

/* Rows `first` to `end` of a block's gradient, which is otherᵀ own. */
static void learn_rows(const Step *step, const Block *block, Matrix other, const Zeros *zeros,
                       Matrix own, int first, int end) {
    if (step->rows == 1 && !step->call->gradient) {
        Update rows = row_at(step, block->weights_at + first * block->stride, block->units);
        rows.rows = end - first, rows.stride = block->stride;
        rows.gradient = own.data, rows.factors = other.data + first;
        apply_update(step->net->update, &rows, scalars_of(step, step->number, false));
        return;
    }
    for (int row = first; row < end; row += block->strip) {
        const size_t at = block->weights_at + row * block->stride;
        const Product product = {.rows = least(block->strip, end - row),
                                 .depth = step->rows,
                                 .columns = block->units,
                                 .a = other.data + row,
                                 .a_row = 1,
                                 .a_step = other.stride,
                                 .b = own.data,
                                 .b_stride = own.stride,
                                 .c = gradient_at(step, at),
                                 .c_stride = block->stride};
        if (zeros->sparse && step->rows > 1) {
            const Mask mask = mask_from(zeros->by_column, row, 0);
            compute(step, &product, &mask);
        } else {
            compute(step, &product, NULL);
        }
        finish_strip(step, at, product.rows * block->stride, false);
    }
}

/* The first layer's weights: all of them, or each run of inputs that the batch uses. */
static void learn_first_layer(const Step *step, Share *share, Matrix delta) {
    const Batch *batch = &step->thread->batch;
    const int inputs = share->block.rows;
    for (int first = 0, end = inputs; first < inputs; first = end) {
        if (share->behind) {
            first = next_bit(batch->used, first, inputs, true);
            end = next_bit(batch->used, first, inputs, false);
            for (int input = first; input < end; input++) share->updates[input] = step->number + 1;
        }
        learn_rows(step, &share->block, batch->x, &batch->zeros, delta, first, end);
    }
}

#define EACH_USED_INPUT(batch, inputs)                                                             \
    for (int input = next_bit((batch)->used, 0, inputs, true); input < (inputs);                   \
         input = next_bit((batch)->used, input + 1, inputs, true))

/* Each sparse row adds to the gradient of its own inputs' weights. */
static void add_rows(const Step *step, const Block *block, Matrix delta, real *gradient) {
    for (int i = 0; i < step->rows; i++)
        add_entries(step->call->examples, step->thread->batch.order[i],
                    delta.data + i * delta.stride, block->units, (Matrix){gradient, block->stride});
}

/* `learn_first_layer` for sparse examples. */
static void learn_from_entries(const Step *step, Share *share, Matrix delta) {
    const Batch *batch = &step->thread->batch;
    const Block *block = &share->block;
    if (step->call->gradient) {
        real *stored = step->call->gradient + block->weights_at;
        memset(stored, 0, block->rows * block->stride * sizeof(real));
        add_rows(step, block, delta, stored);
        return;
    }
    const size_t padded_units = (size_t)vectors_for(block->units) * LANES;
    EACH_USED_INPUT(batch, block->rows) {
        memset(share->gradient + input * block->stride, 0, padded_units * sizeof(real));
    }
    add_rows(step, block, delta, share->gradient);
    EACH_USED_INPUT(batch, block->rows) {
        const size_t at = input * block->stride;
        update(step, share->gradient + at, 1, block->weights_at + at, padded_units, false);
        share->updates[input] = step->number + 1;
    }
}

/* From the delta of the embedding's outputs. */
static void learn_bags(const Step *step, Matrix delta) {
    const Network *net = step->net;
    const Batch *batch = &step->thread->batch;
    const BagWork *work = &step->call->work.bags;
    real *stored = step->call->gradient;
    real *gradient = stored ? stored + bags_at(net) : work->gradient;
    if (stored) memset(gradient, 0, bags_size(net->bags) * sizeof(real));
    add_bag_gradients(net, batch->slots, delta, step->rows, batch->ids, work->used, gradient);
    if (!stored) update_bags(net, work, gradient, 1, scalars_of(step, step->number, false));
}

/* Passes the first layer's delta back to the embedding, so it comes before that layer's update. */
static void learn_embedding(const Step *step, const Block *first_layer, Matrix delta) {
    const Network *net = step->net;
    const EmbeddingWork *work = &step->call->work.embedding;
    const Product product = {.rows = step->rows,
                             .depth = first_layer->units,
                             .columns = first_layer->rows,
                             .a = delta.data,
                             .a_row = delta.stride,
                             .a_step = 1,
                             .b = (real *)net->state + first_layer->weights_at,
                             .b_stride = first_layer->stride,
                             .b_transposed = true,
                             .c = work->delta.data,
                             .c_stride = work->delta.stride};
    compute(step, &product, NULL);
    if (net->bags) learn_bags(step, work->delta);
    const size_t at = embedding_at(net);
    real *stored = step->call->gradient;
    embedding_gradient(net, step->thread->batch.raw, work->delta, step->rows, work->sums,
                       stored ? stored + at : work->gradient);
    if (!stored) update(step, work->gradient, 1, at, embedding_size(net->embedding), false);
}

/* The biases' gradient is the sum of delta's rows. */
static void learn_biases(const Step *step, const Block *block, Matrix delta) {
    if (!block->biases) return;
    real *gradient = gradient_at(step, block->biases_at);
    for (int j = 0; j < block->biases; j += LANES) {
        vec even = splat(0), odd = splat(0);
        const real *row = delta.data + j;
        for (int left = step->rows; left > 1; left -= 2, row += 2 * delta.stride)
            even += load(row), odd += load(row + delta.stride);
        store(gradient + j, step->rows % 2 ? even + odd + load(row) : even + odd);
    }
    finish_strip(step, block->biases_at, (size_t)vectors_for(block->biases) * LANES, true);
}
