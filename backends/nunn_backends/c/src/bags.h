/* The embedding bags in front of an embedding. A step reads and updates only the rows that its
 * batch has, so a table of a million rows costs no more than a small one. */
#pragma once
#include "embedding.h"
#include "optimizer.h"
#include "zeros.h"

#define EACH_BAG(bag, bags)                                                                        \
    for (const BagLookup *bag = (bags)->lookups; bag < (bags)->lookups + (bags)->count; bag++)

enum { MAX_SLOTS = 8192, MAX_BAG_SIZE = 64 }; /* Python's limits for one bag */
enum { PACKED_VALUES = 1024 };

/* Calls a function with a constant size where it can, which keeps a row in one register. */
#define WITH_SIZE(size, function, ...)                                                             \
    ((size) == 1   ? function(__VA_ARGS__, 1)                                                      \
     : (size) == 2 ? function(__VA_ARGS__, 2)                                                      \
     : (size) == 4 ? function(__VA_ARGS__, 4)                                                      \
     : (size) == 8 ? function(__VA_ARGS__, 8)                                                      \
                   : function(__VA_ARGS__, size))

/* Writes the row number of each slot that is not empty. Returns how many there are. */
INLINE int find_ids(const real *slots, int slot_count, int table_rows, int32_t *ids) {
    const vec low = splat((real)-0.5), high = splat((real)table_rows - (real)0.5);
    int count = 0;
    for (int first = 0; first < slot_count; first += LANES) {
        const int lanes = least(LANES, slot_count - first);
        const vec values = load_first(slots + first, lanes);
        const vec is_below = op_if_less(values, high, splat(1), splat(0));
        const vec is_id = keep_first(op_if_less_equal(low, values, is_below, splat(0)), lanes);
        const vec bounded = smaller(larger(values - low, splat(0)), splat((real)table_rows - 1));
        const wholes rows = __builtin_convertvector(bounded, wholes);
        uint64_t found = nonzero_lanes(is_id);
        if (found & (found + 1)) { /* an empty slot comes before a full one, which is rare */
            for (; found; found &= found - 1) ids[count++] = rows[__builtin_ctzll(found)];
        } else {
            memcpy(ids + count, &rows, sizeof rows);
            count += __builtin_popcountll(found);
        }
    }
    return count;
}

/* Four sums at once, since each addition waits for the one before. */
INLINE void sum_rows(const real *table, size_t stride, const int32_t *ids, int count, real factor,
                     real *out, const int size) {
    for (int first = 0; first < size; first += QUAD) {
        const real *from = table + first;
        quad a = {0}, b = {0}, c = {0}, d = {0};
        int k = 0;
        for (; k + 4 <= count; k += 4) {
            a += QUAD_AT(from + ids[k] * stride), b += QUAD_AT(from + ids[k + 1] * stride);
            c += QUAD_AT(from + ids[k + 2] * stride), d += QUAD_AT(from + ids[k + 3] * stride);
        }
        for (; k < count; k++) a += QUAD_AT(from + ids[k] * stride);
        const quad sum = factor * ((a + b) + (c + d));
        memcpy(out + first, &sum, least(QUAD, size - first) * sizeof(real));
    }
}

INLINE void add_to_rows(real *restrict table, size_t stride, const int32_t *ids, int count,
                        real factor, const real *delta, const int size) {
    real terms[MAX_BAG_SIZE];
    for (int j = 0; j < size; j++) terms[j] = factor * delta[j];
    for (int k = 0; k < count; k++) {
        real *row = table + ids[k] * stride;
        for (int j = 0; j < size; j++) row[j] += terms[j];
    }
}

INLINE real bag_factor(const BagLookup *bag, int ids) {
    return (real)bag->gain / op_sqrt(splat((real)most(ids, 1)))[0];
}

INLINE int32_t *take_ids(Arena *arena, const Bags *bags) {
    return take(arena, bags ? bags->slots + LANES : 0, sizeof(int32_t));
}

INLINE int embedding_inputs(const Network *net) {
    return net->bags ? net->inputs - net->bags->slots + net->bags->values : net->inputs;
}

/* The embedding's inputs: each bag's values, and then the inputs that are not slots. */
static void embed_bags(const Network *net, const real *x, size_t x_stride, int count, int32_t *ids,
                       Matrix out) {
    const Bags *bags = net->bags;
    const int others = net->inputs - bags->slots;
    EACH_BAG(bag, bags) {
        const real *table = (real *)net->state + bags_at(net) + bag->offset;
        for (size_t i = 0; i < (size_t)count; i++) {
            const real *slots = x + i * x_stride + others + bag->first_slot;
            const int found = find_ids(slots, bag->slots, bag->count, ids);
            WITH_SIZE(bag->size, sum_rows, table, bag->size, ids, found, bag_factor(bag, found),
                      out.data + i * out.stride + bag->output);
        }
    }
    for (size_t i = 0; i < (size_t)count; i++)
        memcpy(out.data + i * out.stride + bags->values, x + i * x_stride, others * sizeof(real));
}

/* For the tables' gradient. Between steps, `gradient` and `used` hold zeros. */
typedef struct {
    real *gradient;
    uint64_t *used; /* a bit for each row of each table, with each table's in whole words */
    real *packed;   /* [gradient, then each slot][PACKED_VALUES] */
    size_t words;
} BagWork;

static BagWork take_bag_work(Arena *arena, const Network *net) {
    BagWork work = {.gradient = take(arena, bags_size(net->bags), sizeof(real))};
    EACH_BAG(bag, net->bags) work.words += words_for(bag->count);
    work.used = take(arena, work.words, sizeof(uint64_t));
    work.packed = take(arena, (1 + net->update->outputs) * PACKED_VALUES, sizeof(real));
    return work;
}

static void clear_bag_work(const Network *net, const BagWork *work) {
    memset(work->gradient, 0, bags_size(net->bags) * sizeof(real));
    memset(work->used, 0, work->words * sizeof(uint64_t));
    memset(work->packed, 0, (1 + net->update->outputs) * PACKED_VALUES * sizeof(real));
}

/* Adds to the tables' gradient, from the deltas of the embedding's outputs. A bag's values are
 * plain inputs of the embedding, which has only multiplied them by their gate. */
static void add_bag_gradients(const Network *net, Matrix inputs, Matrix deltas, int count,
                              int32_t *ids, uint64_t *used, real *gradient) {
    const int others = net->inputs - net->bags->slots;
    const real *gates = tables_of(net).factors;
    EACH_BAG(bag, net->bags) {
        for (size_t i = 0; i < (size_t)count; i++) {
            const real *slots = inputs.data + i * inputs.stride + others + bag->first_slot;
            const int found = find_ids(slots, bag->slots, bag->count, ids);
            real delta[MAX_BAG_SIZE];
            for (int j = 0, unit = bag->output; j < bag->size; j++, unit++)
                delta[j] = gates[unit] * deltas.data[i * deltas.stride + unit];
            WITH_SIZE(bag->size, add_to_rows, gradient + bag->offset, bag->size, ids, found,
                      bag_factor(bag, found), delta);
            for (int k = 0; k < found; k++)
                used[(uint32_t)ids[k] / WORD_BITS] |= (uint64_t)1 << (uint32_t)ids[k] % WORD_BITS;
        }
        used += words_for(bag->count);
    }
}

/* One table's update. */
typedef struct {
    const Network *net;
    real *table, *gradient, *packed;
    real factor; /* on the gradient */
    const real *scalars;
} BagUpdate;

/* A row is shorter than a vector, so rows are packed side by side for the optimizer. A moving
 * average of a row that is seldom used would lag far behind, so there it is the row itself. */
INLINE void update_rows(const BagUpdate *u, const int32_t *rows, int count, const int size) {
    const size_t bytes = size * sizeof(real), slot_size = u->net->slot_size;
    const int slots = u->net->update->outputs, moved = slots - u->net->bags->has_average;
    for (int slot = 0; slot < moved; slot++) {
        const real *from = u->table + slot * slot_size;
        real *to = u->packed + (1 + slot) * PACKED_VALUES;
        for (int k = 0; k < count; k++) memcpy(to + k * size, from + (size_t)rows[k] * size, bytes);
    }
    const Update update = {.parameters = u->packed + PACKED_VALUES,
                           .slot_size = PACKED_VALUES,
                           .rows = 1,
                           .vectors = vectors_for(count * size),
                           .gradient = u->packed,
                           .factors = &u->factor};
    apply_update(u->net->update, &update, u->scalars);
    for (int slot = 0; slot < slots; slot++) {
        const real *from = u->packed + (slot < moved ? 1 + slot : 1) * PACKED_VALUES;
        real *to = u->table + slot * slot_size;
        for (int k = 0; k < count; k++) memcpy(to + (size_t)rows[k] * size, from + k * size, bytes);
    }
}

/* Updates the used rows that have a gradient, and leaves `used` and the gradient as zeros. */
INLINE void update_table(const BagUpdate *u, uint64_t *used, size_t words, const int size) {
    int32_t rows[PACKED_VALUES];
    int count = 0;
    for (size_t word = 0; word < words; used[word++] = 0)
        for (uint64_t left = used[word]; left; left &= left - 1) {
            rows[count] = (int32_t)(word * WORD_BITS + __builtin_ctzll(left));
            real *gradient = u->gradient + (size_t)rows[count] * size;
            bool has_gradient = false;
            for (int j = 0; j < size; j++) has_gradient |= gradient[j] != 0;
            memcpy(u->packed + count * size, gradient, size * sizeof(real));
            memset(gradient, 0, size * sizeof(real));
            count += has_gradient;
            if ((count + 1) * size <= PACKED_VALUES) continue;
            update_rows(u, rows, count, size);
            count = 0;
        }
    update_rows(u, rows, count, size);
}

static void update_bags(const Network *net, const BagWork *work, real *gradient, real factor,
                        const real *scalars) {
    uint64_t *used = work->used;
    EACH_BAG(bag, net->bags) {
        real *table = (real *)net->state + bags_at(net) + bag->offset;
        const BagUpdate update = {net, table, gradient + bag->offset, work->packed, factor, scalars};
        WITH_SIZE(bag->size, update_table, &update, used, words_for(bag->count));
        used += words_for(bag->count);
    }
}
