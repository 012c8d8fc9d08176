/* Where the parameters lie.
 *
 * The units of each hidden layer are cut into `parts` slices. A part owns the weights that leave
 * its units and, in the first layer, those that enter them. Each of its blocks is stored as
 * [units on the other side][own units], so its weights never leave the core that runs it.
 *
 * A narrow first layer would give the parts too little to share. With `slice_inputs`, they own
 * slices of the inputs instead, and the first layer is like any other. */
#pragma once
#include "kernels.h"
#include "transpose.h"

/* Rows are whole vectors. A multiple of 1 KiB would crowd a column into a few cache sets. */
static size_t stride_for(int columns) {
    size_t stride = (size_t)vectors_for(columns) * LANES;
    return stride * sizeof(real) % 1024 ? stride : stride + 64 / sizeof(real);
}

typedef struct {
    int rows;         /* the layer's inputs if the weights enter, and else its outputs */
    int first, units; /* the part's slice of the other dimension */
    int biases;       /* the part's own if the weights enter; else part 0 has them all */
    int strip;        /* rows of the gradient computed at a time */
    size_t stride, weights_at, biases_at;
} Block;

/* Hands out consecutive pieces of memory. With no base it only counts. */
typedef struct {
    char *base;
    size_t used;
} Arena;

static void *take(Arena *arena, size_t count, size_t size) {
    void *piece = arena->base ? arena->base + arena->used : NULL;
    arena->used += (count * size + 63) / 64 * 64;
    return piece;
}

/* A core's prefetcher reads on past the end of an array, and must not find another core's there. */
INLINE void leave_gap(Arena *arena) { take(arena, GAP_BYTES, 1); }

typedef struct {
    real *data;
    size_t stride;
} Matrix;

static Matrix take_matrix(Arena *arena, int rows, int columns) {
    const size_t stride = columns ? stride_for(columns) : 0;
    return (Matrix){take(arena, rows * stride, sizeof(real)), stride};
}

/* Whether a layer's blocks hold the weights that enter a part's units, not those that leave. */
INLINE bool enters(const Network *net, int layer) { return layer == 0 && !net->slice_inputs; }

/* The block that comes next in a slot, which runs by part and then by layer. */
static Block next_block(const Network *net, int part, int layer, size_t *offset) {
    const bool entering = enters(net, layer);
    const int size = net->sizes[entering ? 1 : layer], vectors = vectors_for(size);
    /* The last slice is the ragged one, so it gets any extra vector. Part 0 is never empty. */
    const int slices = least(net->parts, vectors);
    const int first = vectors * part / slices * LANES;
    const int end = least(size, vectors * (part + 1) / slices * LANES);
    Block block = {.rows = net->sizes[entering ? 0 : layer + 1], .first = first};
    block.units = most(end - first, 0);
    block.biases = entering ? block.units : part == 0 ? block.rows : 0;
    block.stride = block.units ? stride_for(block.units) : 0;
    if (layer == 0 && net->parts > 1) *offset += GAP_BYTES / sizeof(real);
    block.weights_at = *offset;
    block.biases_at = block.weights_at + block.rows * block.stride;
    *offset = block.biases_at + (size_t)vectors_for(block.biases) * LANES;
    return block;
}

/* An embedding's parameters end a slot, in Python's order. Its tables read a little past them. */
INLINE size_t embedding_size(const Embedding *embedding) {
    return embedding ? (embedding->parameters + QUAD + LANES - 1) / LANES * LANES : 0;
}

static size_t embedding_at(const Network *net) {
    return net->slot_size - embedding_size(net->embedding);
}

/* The bags' tables come just before those, and are read a little past their end too. */
INLINE size_t bags_size(const Bags *bags) {
    return bags ? (bags->parameters + QUAD + LANES - 1) / LANES * LANES : 0;
}

static size_t bags_at(const Network *net) { return embedding_at(net) - bags_size(net->bags); }

/* The parameters that every row goes through. */
INLINE size_t dense_size(const Network *net) { return net->slot_size - bags_size(net->bags); }

static size_t slot_size(const Network *net) {
    size_t offset = bags_size(net->bags) + embedding_size(net->embedding);
    for (int part = 0; part < net->parts; part++)
        for (int layer = 0; layer < net->layers; layer++) next_block(net, part, layer, &offset);
    return offset;
}

static void copy_either_way(real *own, real *plain, int count, bool to_plain) {
    memcpy(to_plain ? plain : own, to_plain ? own : plain, count * sizeof(real));
}

/* Converts between one slot and the plain layout. */
static void exchange(const Network *net, void *slot, void *plain_layers, int to_plain) {
    size_t offset = 0;
    for (int part = 0; part < net->parts; part++) {
        real *plain = plain_layers;
        for (int layer = 0; layer < net->layers; layer++) {
            const Block block = next_block(net, part, layer, &offset);
            const size_t stride = stride_for(net->sizes[layer + 1]);
            real *own = (real *)slot + block.weights_at, *bias = plain + net->sizes[layer] * stride;
            if (block.units && enters(net, layer))
                for (int row = 0; row < block.rows; row++)
                    copy_either_way(own + row * block.stride, plain + row * stride + block.first,
                                    block.units, to_plain);
            else if (block.units && to_plain)
                transpose(block.rows, block.units, own, block.stride, plain + block.first * stride,
                          stride);
            else if (block.units)
                transpose(block.units, block.rows, plain + block.first * stride, stride, own,
                          block.stride);
            if (block.biases)
                copy_either_way((real *)slot + block.biases_at,
                                bias + (enters(net, layer) ? block.first : 0), block.biases,
                                to_plain);
            plain = bias + stride;
        }
    }
}

static bool all_finite(const real *values, size_t count) {
    vec a = {0}, b = {0}, c = {0}, d = {0};
    size_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        a = taint(a, load(values + i)), b = taint(b, load(values + i + LANES));
        c = taint(c, load(values + i + 2 * LANES)), d = taint(d, load(values + i + 3 * LANES));
    }
    for (; i + LANES <= count; i += LANES) a = taint(a, load(values + i));
    return is_clean(taint(a + b + c + d, load_first(values + i, (int)(count - i))));
}

static int state_is_finite(const Network *net) {
    const size_t size = net->slot_size * net->update->outputs;
    if (all_finite(net->state, size)) return true;
    /* It may only be the padding, which does not count. */
    for (size_t slot = 0; slot < size; slot += net->slot_size) {
        size_t offset = slot;
        for (int part = 0; part < net->parts; part++)
            for (int layer = 0; layer < net->layers; layer++) {
                const Block block = next_block(net, part, layer, &offset);
                const real *state = net->state;
                bool finite = all_finite(state + block.biases_at, block.biases);
                for (int row = 0; row < block.rows; row++)
                    finite &=
                        all_finite(state + block.weights_at + row * block.stride, block.units);
                if (!finite) return false;
            }
        const real *tables = (real *)net->state + offset;
        if (net->bags && !all_finite(tables, net->bags->parameters)) return false;
        tables += bags_size(net->bags);
        if (net->embedding && !all_finite(tables, net->embedding->parameters)) return false;
    }
    return true;
}
