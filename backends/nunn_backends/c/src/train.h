/* Whole epochs. Each step is the default program's four equations, one part at a time. */
#pragma once
#include "pool.h"
#include "workspace.h"

typedef struct {
    const Network *net;
    const Examples *examples;
    const int64_t *order;
    int64_t rows, first_step, end_step;
    int batch;
    const real *scalars; /* [step][weights or biases][scalar] */
    double *losses;
    real *gradient;
    Workspace work;
} Run;

/* One thread's view of one step. */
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

/* z = x W + b for the part's own units of the first layer. */
static void enter(const Step *step, const Block *block, Matrix z) {
    const Batch *batch = &step->desk->batch;
    Product product = with_block(step, (Matrix){batch->x, batch->stride}, block, z);
    product.start = (real *)step->net->state + block->biases_at;
    if (batch->sparse) multiply_sparse(&product, batch->by_row);
    else multiply(&product, step->desk->pack);
}

/* z = the sum of every part's terms, for the columns from `first`. */
static void add_partials(const Step *step, int layer, int first, int columns, Matrix z) {
    bool started = false;
    for (int part = 0; part < step->net->parts; part++) {
        const Share *share = share_of(step, part, layer);
        const Matrix terms = share->partial[step->number & 1];
        if (!share->block.units) continue;
        for (size_t i = 0; i < (size_t)step->rows; i++)
            for (int j = 0; j < columns; j += LANES) {
                real *sum = z.data + i * z.stride + j;
                const vec term = load(terms.data + i * terms.stride + first + j);
                store(sum, started ? load(sum) + term : term);
            }
        started = true;
    }
}

/* a = f(z) for the part's units of a hidden layer, and then their terms of the next layer's z. */
static void forward(const Step *step, int part, int layer) {
    const Share *own = share_of(step, part, layer), *next = own + 1;
    const Block *leaving = &next->block;
    if (!leaving->units) return;
    if (layer == 0) enter(step, &own->block, own->a);
    else if (step->net->parts > 1)
        add_partials(step, layer, leaving->first, leaving->units, own->a);
    vec *a = (vec *)own->a.data, *slope = (vec *)own->slope.data;
    apply(&step->net->hidden[layer], step->rows * own->a.stride / LANES, &a, (vec *[]){a, slope});

    Product product = with_block(step, own->a, leaving, next->partial[step->number & 1]);
    product.depth = leaving->units, product.columns = leaving->rows, product.b_transposed = true;
    if (leaving->biases) product.start = (real *)step->net->state + leaving->biases_at;
    multiply(&product, step->desk->pack);
}

/* The output delta. Returns the summed loss. */
static double output(const Step *step) {
    const Network *net = step->net;
    Desk *desk = step->desk;
    const int last = net->layers - 1, outputs = desk->tile.outputs;
    const real *y = step->run->examples->y, *row_weights = step->run->examples->weights;
    const Matrix delta = desk->output_delta;
    const Matrix z = net->parts > 1 ? delta : share_of(step, 0, last)->partial[0];
    if (net->parts > 1) add_partials(step, last, 0, outputs, z);
    double loss = 0;
    vec tainted = splat(0);
    for (int first = 0; first < step->rows; first += LANES) {
        const int count = least(LANES, step->rows - first);
        const int64_t *order = desk->batch.order + first;
        vec weights = splat(1);
        for (int lane = 0; lane < count; lane++) {
            set_lane(desk->tile.z, lane, z.data + (first + lane) * z.stride, outputs);
            set_lane(desk->tile.target, lane, y + order[lane] * outputs, outputs);
        }
        for (int lane = 0; row_weights && lane < count; lane++)
            weights[lane] = row_weights[order[lane]];
        for (int n = 0; n < outputs; n++)
            tainted = taint(tainted, keep_first(desk->tile.target[n], count));
        loss += sum_first(weights * loss_and_delta(net, &desk->tile, weights / (real)step->rows),
                          count);
        for (int lane = 0; lane < count; lane++)
            get_lane(desk->tile.delta, lane, delta.data + (first + lane) * delta.stride, outputs);
    }
    desk->batch.finite &= is_clean(tainted);
    return loss;
}

/* Applies the optimizer to `count` parameters from `at`, whose gradient is in the strip. */
static void update(const Step *step, size_t at, size_t count, bool biases) {
    const Network *net = step->net;
    if (step->run->gradient) {
        memcpy(step->run->gradient + at, step->desk->strip, count * sizeof(real));
        return;
    }
    vec *arrays[MAX_ARRAYS];
    arrays[0] = (vec *)step->desk->strip;
    for (int slot = 0; slot < net->update->outputs; slot++)
        arrays[1 + slot] = (vec *)((real *)net->state + slot * net->slot_size + at);
    const real *scalars = step->run->scalars + (2 * step->number + biases) * net->update->scalars;
    apply_with(net->update, scalars, count / LANES, arrays, arrays + 1);
}

/* The block's gradient is otherᵀ own. It is applied a strip at a time and never stored whole. */
static void learn_weights(const Step *step, const Block *block, Matrix other, Matrix own,
                          const Mask *mask) {
    const int strip = strip_rows(block->stride, step->run->batch);
    for (int row = 0; row < block->rows; row += strip) {
        const Product product = {.rows = least(strip, block->rows - row),
                                 .depth = step->rows,
                                 .columns = block->units,
                                 .a = other.data + row,
                                 .a_row = 1,
                                 .a_step = other.stride,
                                 .b = own.data,
                                 .b_stride = own.stride,
                                 .c = step->desk->strip,
                                 .c_stride = block->stride};
        if (mask) multiply_sparse(&product, (Mask){mask->bits + row * mask->words, mask->words});
        else multiply(&product, step->desk->pack);
        update(step, block->weights_at + row * block->stride, product.rows * block->stride, false);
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
    multiply(&product, step->desk->pack);
    update(step, block->biases_at, (size_t)vectors_for(block->biases) * LANES, true);
}

/* Passes a layer's delta back to the part's units, and only then changes the weights. */
static void backward(const Step *step, int part, int layer) {
    const Share *share = share_of(step, part, layer);
    const Block *block = &share->block;
    const Batch *batch = &step->desk->batch;
    if (!block->units) return;
    const Matrix delta =
        layer == step->net->layers - 1 ? step->desk->output_delta : share->all_deltas;
    if (layer == 0) {
        const Mask *mask = batch->sparse ? &batch->by_input : NULL;
        learn_weights(step, block, (Matrix){batch->x, batch->stride}, delta, mask);
    } else {
        const Share *before = share - 1;
        Product product = with_block(step, delta, block, before->delta);
        product.scale = before->slope.data, product.scale_stride = before->slope.stride;
        multiply(&product, step->desk->pack);
        learn_weights(step, block, delta, before->a, NULL);
    }
    learn_biases(step, block, delta);
}

static void run_steps(void *context, int worker, int workers) {
    const Run *run = context;
    const Network *net = run->net;
    Step step = {run, net, &run->work.desks[worker], run->first_step, 0};
    Batch *batch = &step.desk->batch;
#define EACH_PART for (int part = worker; part < net->parts; part += workers)
    for (; step.number < run->end_step; step.number++) {
        batch->order = run->order + step.number * run->batch;
        batch->rows_left = run->rows - step.number * run->batch;
        batch->rows = step.rows =
            batch->rows_left < run->batch ? (int)batch->rows_left : run->batch;
        gather(net, run->examples, batch);
        if (net->layers == 1) enter(&step, &run->work.shares->block, run->work.shares->partial[0]);
        for (int layer = 0; layer < net->layers - 1; layer++) {
            EACH_PART forward(&step, part, layer);
            pool_barrier(worker, workers);
        }
        const double loss = output(&step);
        if (worker == 0) run->losses[step.number] = loss;
        for (int layer = net->layers - 1; layer >= 0; layer--) {
            EACH_PART backward(&step, part, layer);
            if (layer > 1) pool_barrier(worker, workers);
        }
    }
}

static size_t train_bytes(const Network *net, int batch) {
    Arena arena = {0};
    take_workspace(&arena, net, batch);
    return arena.used;
}

static int train(const Network *net, const Examples *examples, const int64_t *order, int64_t rows,
                 int batch, const void *scalars, double *losses, void *gradient, void *scratch) {
    bool outside = false;
    for (int64_t i = 0; i < rows; i++) outside |= (uint64_t)order[i] >= (uint64_t)examples->rows;
    if (outside) return NO_SUCH_ROW;
    Arena arena = {scratch, 0};
    Run run = {net,
               examples,
               order,
               rows,
               0,
               0,
               batch,
               scalars,
               losses,
               gradient,
               take_workspace(&arena, net, batch)};
    /* Stints of some milliseconds let the pool change the team as other programs come and go. */
    const int64_t steps = (rows + batch - 1) / batch;
    const int64_t stint = 1 + (int64_t)(1e7 * LANES / ((double)net->slot_size * (batch + 4)));
    for (; run.first_step < steps; run.first_step = run.end_step) {
        run.end_step = steps - run.first_step < stint ? steps : run.first_step + stint;
        pool_run(run_steps, &run, net->parts);
    }
    return run.work.desks[0].batch.finite ? DONE : NOT_FINITE;
}
