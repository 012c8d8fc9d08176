/* The memory of a training step, carved from one piece that Python supplies. */
#pragma once
#include "batch.h"
#include "output.h"

/* One part's share of one layer. */
typedef struct {
    _Alignas(64) Block block;
    Matrix x;        /* the first layer, with `slice_inputs`: [rows][own inputs] */
    Matrix a, slope; /* hidden layers: [rows][own units] */
    Matrix delta;    /* hidden layers: the own columns of `all_deltas` */
    Matrix all_deltas;
    /* [rows][all outputs]: the terms of z that come from this part's inputs. The output layer
     * alternates between two, so that a thread may start a step while another still reads. */
    Matrix partial[2];
    int64_t *updates; /* first layer, if `behind`: the steps applied to each input's weights */
    bool behind;
    real *gradient;           /* first layer, for sparse examples: of its weights */
    double sum_of_squares;    /* first layer, with clipping: of the whole part's gradient */
    _Alignas(64) double loss; /* first layer: of the part's rows, if it has its own */
} Share;

/* What each thread has to itself. All of them gather the batch and, without `share_output`,
 * compute the output delta. That is cheaper than waiting for one to do it. */
typedef struct {
    _Alignas(64) Batch batch;
    Zeros zeros; /* of a hidden layer's activations or deltas */
    OutputTile tile;
    Matrix output_delta;
    real *pack, *strip;
} Thread;

/* For an embedding's gradient. */
typedef struct {
    Matrix delta; /* of its outputs, with a spare row */
    Tables sums;
    real *gradient;
} EmbeddingWork;

typedef struct {
    Share *shares;   /* [part][layer] */
    Thread *threads; /* [worker] */
    real *gradient;  /* a slot, with clipping or row parts */
    EmbeddingWork embedding;
    BagWork bags;
} Workspace;

/* How many rows of a gradient are computed and applied at a time. A large batch takes more, so
 * that each block of its matrix is used several times. */
static int strip_rows(size_t stride, int batch) {
    const int cached = (int)(L1_BYTES / 4 / (stride * sizeof(real)));
    const int rows = most(cached, least(batch, 2 * STRIP_ROWS) / 2);
    return batch < 4 ? most(rows, 1) : (rows + 23) / 24 * 24;
}

static Workspace take_workspace(Arena *arena, const Network *net, int batch, bool is_sparse) {
    const int layers = net->layers, outputs = net->sizes[layers];
    Workspace work = {.shares = take(arena, (size_t)net->parts * layers, sizeof(Share))};
    if (net->clipping || net->row_parts > 1)
        work.gradient = take(arena, net->slot_size, sizeof(real));
    leave_gap(arena);
    if (net->embedding) {
        work.embedding.delta = take_matrix(arena, batch + 1, net->sizes[0]);
        work.embedding.sums = take_tables(arena, net->embedding);
        work.embedding.gradient = take(arena, embedding_size(net->embedding), sizeof(real));
    }
    if (net->bags) work.bags = take_bag_work(arena, net);
    work.threads = take(arena, net->parts, sizeof(Thread));
    size_t offset = 0, strip = 0;
    int widest = net->slice_inputs ? net->sizes[0] : 0;
    for (int part = 0; part < net->parts; part++)
        for (int layer = 0; layer < layers; layer++) {
            Share share = {.block = next_block(net, part, layer, &offset)};
            const int size = net->sizes[layer + 1];
            widest = most(widest, size);
            if (enters(net, layer)) share.updates = take(arena, net->sizes[0], sizeof(int64_t));
            else if (layer == 0) share.x = take_matrix(arena, batch, share.block.units);
            if (layer == 0 && is_sparse)
                share.gradient = take(arena, share.block.rows * share.block.stride, sizeof(real));
            if (layer < layers - 1) {
                size_t ahead = offset;
                const Block leaving = next_block(net, part, layer + 1, &ahead);
                share.a = take_matrix(arena, batch, leaving.units);
                share.slope = take_matrix(arena, batch, leaving.units);
                /* Every part reads the whole delta, unless it owns the weights that enter. */
                if (enters(net, layer) || net->parts == 1)
                    share.delta = share.all_deltas = take_matrix(arena, batch, leaving.units);
                else if (part == 0)
                    share.delta = share.all_deltas = take_matrix(arena, batch, size);
                else if (work.shares) {
                    share.delta = share.all_deltas = work.shares[layer].all_deltas;
                    share.delta.data += leaving.first;
                }
            }
            if (net->parts > 1) leave_gap(arena);
            if (net->parts == 1 && layer < layers - 1) share.partial[0] = share.a;
            else if (!enters(net, layer) || layers == 1)
                share.partial[0] = take_matrix(arena, batch, size);
            if (net->parts > 1) leave_gap(arena);
            const bool alternate = layer == layers - 1 && net->parts > 1;
            share.partial[1] = alternate ? take_matrix(arena, batch, size) : share.partial[0];
            if (net->parts > 1) leave_gap(arena);
            share.block.strip = share.block.units ? strip_rows(share.block.stride, batch) : 0;
            const size_t needed = share.block.strip * share.block.stride + stride_for(size);
            if (needed > strip) strip = needed;
            if (work.shares) work.shares[part * layers + layer] = share;
        }
    Matrix output_delta = {0};
    for (int worker = 0; worker < net->parts; worker++) {
        Thread thread = {.batch = take_batch(arena, net, batch, is_sparse)};
        thread.zeros = take_zeros(arena, batch, widest, true);
        thread.tile = take_output_tile(arena, outputs);
        if (worker == 0 || !net->share_output) output_delta = take_matrix(arena, batch, outputs);
        thread.output_delta = output_delta;
        thread.pack = take(arena, PACK_BYTES, 1);
        thread.strip = take(arena, strip, sizeof(real));
        leave_gap(arena);
        if (work.threads) work.threads[worker] = thread;
    }
    return work;
}
