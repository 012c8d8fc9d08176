/* One step: the default program's four equations, one part at a time. */
#pragma once
#include "dropout.h"
#include "narrow.h"
#include "pool.h"

/* A product of the batch's rows with a block of weights, into `out`. */
INLINE Product with_block(const Step *step, Matrix left, const Block *block, Matrix out) {
    return (Product){.rows = step->rows,
                     .depth = block->rows,
                     .columns = block->units,
                     .a = left.data,
                     .a_row = left.stride,
                     .a_step = 1,
                     .b = (real *)step->net->state + block->weights_at,
                     .b_stride = block->stride,
                     .c = out.data,
                     .c_stride = out.stride};
}

INLINE const Mask *row_mask(const Zeros *zeros) { return zeros->sparse ? &zeros->by_row : NULL; }

/* ReLU leaves zeros. Skipping them pays only where each one saves a long row of multiply-adds. */
INLINE const Zeros *hidden_zeros(const Step *step, Matrix matrix, int columns,
                                 int product_columns) {
    const bool wide =
        product_columns >= SPARSE_MIN_VECTORS * LANES && step->rows >= SPARSE_MIN_ROWS;
    find_zeros(&step->thread->zeros, matrix, step->rows, columns, wide ? SPARSE_HIDDEN_PERCENT : 0);
    return &step->thread->zeros;
}

/* z = x W + b for the part's own units of the first layer. */
static void enter(const Step *step, Share *share, Matrix z) {
    const Batch *batch = &step->thread->batch;
    catch_up(step, share, false);
    const Block *block = &share->block;
    real *state = step->net->state;
    if (step->call->examples->starts) {
        const Matrix weights = {state + block->weights_at, block->stride};
        for (int i = 0; i < step->rows; i++)
            multiply_entries(step->call->examples, batch->order[i], weights,
                             state + block->biases_at, block->units, z.data + i * z.stride);
        return;
    }
    Product product = with_block(step, batch->x, block, z);
    product.start = state + block->biases_at;
    compute(step, &product, row_mask(&batch->zeros));
}

/* z = the sum of every part's terms, for some rows and the columns from `first`. */
static void add_partials(const Step *step, int layer, int first_row, int end_row, int first,
                         int columns, Matrix z) {
    Matrix sum = share_of(step, 0, layer)->partial[step->number & 1];
    sum.data += first;
    for (int part = 1; part < step->net->parts; part++) {
        const Share *share = share_of(step, part, layer);
        const Matrix terms = share->partial[step->number & 1];
        const bool empty = !share->block.units;
        if (empty && sum.data == z.data) continue;
        for (size_t i = first_row; i < (size_t)end_row; i++)
            for (int j = 0; j < columns; j += LANES) {
                const vec term = empty ? splat(0) : load(terms.data + i * terms.stride + first + j);
                store(z.data + i * z.stride + j, load(sum.data + i * sum.stride + j) + term);
            }
        sum = z;
    }
}

/* The terms of a layer's z that come from a part's own inputs or units, `a`. */
static void pass_on(const Step *step, const Share *share, Matrix a) {
    const Block *block = &share->block;
    Product product = with_block(step, a, block, share->partial[step->number & 1]);
    product.depth = block->units, product.columns = block->rows, product.b_transposed = true;
    if (block->biases) product.start = (real *)step->net->state + block->biases_at;
    compute(step, &product, row_mask(hidden_zeros(step, a, product.depth, product.columns)));
}

static void pass_inputs_on(const Step *step, int part) {
    const Share *share = share_of(step, part, 0);
    if (!share->block.units) return;
    gather_columns(step->net, step->call->examples, &step->thread->batch, share->block.first,
                   share->block.units, share->x);
    pass_on(step, share, share->x);
}

/* a = f(z) for the part's units of a hidden layer, and then their terms of the next layer's z. */
static void forward(const Step *step, int part, int layer) {
    Share *own = share_of(step, part, layer), *next = own + 1;
    const Block *leaving = &next->block;
    if (!leaving->units) return;
    if (enters(step->net, layer)) enter(step, own, own->a);
    else if (step->net->parts > 1)
        add_partials(step, layer, 0, step->rows, leaving->first, leaving->units, own->a);
    vec *a = (vec *)own->a.data, *slope = (vec *)own->slope.data;
    apply(&step->net->hidden[layer], step->rows * own->a.stride / LANES, &a, (vec *[]){a, slope});
    const Dropout *dropouts = step->net->dropouts;
    if (dropouts && dropouts[layer].gain && !step->call->answer)
        drop_units(&dropouts[layer], step->call->first_step + (uint32_t)step->number,
                   step->first_row, step->rows, leaving->first, leaving->units, own->a, own->slope);
    pass_on(step, next, own->a);
}

/* The output delta of some rows. Returns their summed loss. */
static double output(const Step *step, int first_row, int end_row) {
    const Network *net = step->net;
    Thread *thread = step->thread;
    const OutputTile tile = thread->tile;
    const int last = net->layers - 1, outputs = tile.outputs;
    const Matrix delta = thread->output_delta;
    const Matrix z = net->parts > 1 ? delta : share_of(step, 0, last)->partial[0];
    if (net->parts > 1) add_partials(step, last, first_row, end_row, 0, outputs, z);
    double loss = 0;
    for (int first = first_row; first < end_row; first += LANES) {
        const int count = least(LANES, end_row - first);
        transpose(count, outputs, z.data + first * z.stride, z.stride, (real *)tile.z, LANES);
        loss += score_rows(step, first, count);
        transpose(outputs, count, (real *)tile.delta, LANES, delta.data + first * delta.stride,
                  delta.stride);
    }
    return loss;
}

/* Costs a barrier, but then no thread reads all the terms of every part. */
static double shared_output(const Step *step, int worker, int workers) {
    const Network *net = step->net;
    const int rows = vectors_for((step->rows + net->parts - 1) / net->parts) * LANES;
    EACH_PART {
        const int first = least(part * rows, step->rows);
        share_of(step, part, 0)->loss = output(step, first, least(first + rows, step->rows));
    }
    pool_barrier(worker, workers);
    double loss = 0;
    for (int part = 0; worker == 0 && part < net->parts; part++)
        loss += share_of(step, part, 0)->loss;
    return loss;
}

/* Passes a layer's delta back to the part's units, and only then changes the weights. */
static void backward(const Step *step, int part, int layer) {
    Share *share = share_of(step, part, layer);
    const Block *block = &share->block;
    if (!block->units) return;
    const Matrix delta =
        layer == step->net->layers - 1 ? step->thread->output_delta : share->all_deltas;
    if (enters(step->net, layer)) {
        if (step->net->embedding) learn_embedding(step, block, delta);
        if (step->call->examples->starts) learn_from_entries(step, share, delta);
        else learn_first_layer(step, share, delta);
    } else if (layer == 0) {
        learn_rows(step, block, delta, &(Zeros){0}, share->x, 0, block->rows);
    } else {
        const Share *before = share - 1;
        const Zeros *zeros = hidden_zeros(step, delta, block->rows, block->units);
        if (zeros->sparse) transpose_mask(step->rows, block->rows, zeros->by_row, zeros->by_column);
        Product product = with_block(step, delta, block, before->delta);
        product.scale = before->slope.data, product.scale_stride = before->slope.stride;
        compute(step, &product, row_mask(zeros));
        learn_rows(step, block, delta, zeros, before->a, 0, block->rows);
    }
    learn_biases(step, block, delta);
}

/* Gathers the step's rows, and takes them forward and back. Returns their summed loss. */
static double forward_and_back(const Step *step, int worker, int workers) {
    const Network *net = step->net;
    const Examples *examples = step->call->examples;
    Batch *batch = &step->thread->batch;
    if (step->call->is_narrow) return narrow_step(step);
    if (net->slice_inputs) {
        EACH_PART pass_inputs_on(step, part);
        pool_barrier(worker, workers);
    } else {
        if (net->embedding) gather_and_embed(net, examples, batch);
        else if (examples->starts) note_used_inputs(net, examples, batch);
        else gather(net, examples, batch);
        if (net->layers == 1) enter(step, share_of(step, 0, 0), share_of(step, 0, 0)->partial[0]);
    }
    for (int layer = 0; layer < net->layers - 1; layer++) {
        EACH_PART forward(step, part, layer);
        pool_barrier(worker, workers);
    }
    const double loss =
        net->share_output ? shared_output(step, worker, workers) : output(step, 0, step->rows);
    for (int layer = net->layers - 1; layer >= 0; layer--) {
        EACH_PART backward(step, part, layer);
        if (layer > 0 && !enters(net, layer - 1)) pool_barrier(worker, workers);
    }
    return loss;
}
