/* The embedding in front of the first layer. Python's `Embedding` sums over every ramp and level.
 * Here those sums become tables once a step, and a row only looks up its place in them. */
#pragma once
#include "formula.h"
#include "layout.h"

/* An embedding is too short for a whole vector, so its values go four at a time. The last four may
 * reach past its end, into memory that is written later or never read. */
typedef real quad __attribute__((vector_size(QUAD * sizeof(real))));

/* The four numbers from any address on. No function could pass them on every instruction set. */
typedef quad unaligned_quad __attribute__((aligned(sizeof(real)), may_alias));
#define QUAD_AT(address) (*(unaligned_quad *)(address))

INLINE int quads_for(int count) { return (count + QUAD - 1) / QUAD; }

INLINE const Lookup *levels_of(const Embedding *embedding) {
    return embedding->lookups + embedding->ranks;
}

INLINE const Lookup *end_of(const Embedding *embedding) {
    return levels_of(embedding) + embedding->categories;
}

/* What follows from the parameters. The same shape holds the sums of their gradient. */
typedef struct {
    real *gates;
    real *factors;   /* [plain inputs]: each one's gate */
    quad *rows;      /* of all the lookups */
    real *ramps;     /* [ranks]: each one's count, */
    int32_t *starts; /* and where its table is in `rows` */
} Tables;

static Tables take_tables(Arena *arena, const Embedding *embedding) {
    Tables tables;
    tables.gates = take(arena, embedding->gates, sizeof(real));
    tables.factors = take(arena, embedding->plain + LANES, sizeof(real));
    tables.rows = take(arena, embedding->quads, sizeof(quad));
    tables.ramps = take(arena, embedding->ranks + LANES, sizeof(real));
    tables.starts = take(arena, embedding->ranks + LANES, sizeof(int32_t));
    return tables;
}

static size_t tables_bytes(const Network *net) {
    Arena arena = {0};
    take_tables(&arena, net->embedding);
    return arena.used;
}

INLINE Tables tables_of(const Network *net) {
    return take_tables(&(Arena){net->tables, 0}, net->embedding);
}

/* Row k of a rank's table is its embedding where ramp k starts. */
static void fill_ramps(const Lookup *rank, const real *ramps, real factor, quad *rows) {
    const int size = rank->size, quads = quads_for(size);
    for (int q = 0; q < quads; q++) {
        quad total = {0};
        for (int k = 0; k < rank->count; k++) total += QUAD_AT(ramps + k * size + QUAD * q);
        quad value = total * (real)-0.5;
        for (int k = 0; k < rank->count; k++) {
            rows[k * quads + q] = factor * value;
            value += QUAD_AT(ramps + k * size + QUAD * q);
        }
        rows[rank->count * quads + q] = factor * value;
    }
}

/* The row after a category's last is for anything that is not a level. */
static void fill_levels(const Lookup *category, const real *levels, real factor, quad *rows) {
    const int size = category->size, quads = quads_for(size);
    for (size_t k = 0; k < (size_t)category->count; k++)
        for (int q = 0; q < quads; q++) *rows++ = factor * QUAD_AT(levels + k * size + QUAD * q);
    for (int q = 0; q < quads; q++) rows[q] = (quad){0};
}

static void fill_tables(const Network *net) {
    const Embedding *embedding = net->embedding;
    const Tables tables = tables_of(net);
    const real *parameters = (real *)net->state + embedding_at(net);
    for (int g = 0; g < embedding->gates; g++)
        tables.gates[g] = (real)embedding->gate_gain * parameters[embedding->gates_at + g];
    for (int j = 0; j < embedding->plain; j++)
        tables.factors[j] = tables.gates[embedding->columns[j]];
    for (int k = 0; k < embedding->ranks; k++) {
        tables.ramps[k] = (real)embedding->lookups[k].count;
        tables.starts[k] = (int32_t)embedding->lookups[k].table_at;
    }
    for (const Lookup *lookup = embedding->lookups; lookup < end_of(embedding); lookup++) {
        const real factor = tables.gates[lookup->gate] * (real)lookup->gain;
        quad *rows = tables.rows + lookup->table_at;
        if (lookup->is_rank) fill_ramps(lookup, parameters + lookup->offset, factor, rows);
        else fill_levels(lookup, parameters + lookup->offset, factor, rows);
    }
}

/* The ranks are neighbours among the inputs and among the outputs, and are all of one size. */
typedef struct {
    int count, input, output, size;
} Ranks;

INLINE Ranks ranks_of(const Embedding *embedding) {
    const Lookup *first = embedding->lookups;
    return embedding->ranks ? (Ranks){embedding->ranks, first->input, first->output, first->size}
                            : (Ranks){0};
}

typedef int32_t wholes __attribute__((vector_size(LANES * sizeof(int32_t))));

/* Where a vector of ranks lie: the row at the foot of each one's ramp, and how far up it is. */
typedef struct {
    int32_t rows[LANES];
    real shares[LANES];
} Places;

/* For a row's ranks from number `first` on. Returns how many there are in this vector. */
INLINE int find_places(Places *places, Ranks ranks, const Tables *tables, const real *x, int first,
                       int quads) {
    const int count = least(LANES, ranks.count - first);
    const vec values = load_first(x + ranks.input + first, count);
    const vec ramps = load(tables->ramps + first);
    const vec bounded = smaller(larger(values, splat(0)), ramps);
    const wholes ramp = __builtin_convertvector(smaller(bounded, ramps - 1), wholes);
    store(places->shares, bounded - __builtin_convertvector(ramp, vec));
    wholes rows;
    memcpy(&rows, tables->starts + first, sizeof rows);
    rows += ramp * quads;
    memcpy(places->rows, &rows, sizeof rows);
    return count;
}

/* Calls a function with a constant number of quads where it can, which removes its inner loop. */
#define WITH_QUADS(size, function, ...)                                                            \
    (quads_for(size) == 1   ? function(__VA_ARGS__, 1)                                             \
     : quads_for(size) == 2 ? function(__VA_ARGS__, 2)                                             \
                            : function(__VA_ARGS__, quads_for(size)))

INLINE size_t row_of(real level, int levels) {
    const real shifted = level + (real)0.5;
    return shifted >= 0 && shifted < (real)levels ? (size_t)shifted : (size_t)levels;
}

INLINE void embed_ranks(Ranks ranks, const Tables *tables, const real *x, real *out,
                        const int quads) {
    out += ranks.output;
    for (int first = 0; first < ranks.count; first += LANES) {
        Places places;
        const int count = find_places(&places, ranks, tables, x, first, quads);
        for (int k = 0; k < count; k++, out += ranks.size) {
            const quad *low = tables->rows + places.rows[k], *high = low + quads;
            for (int q = 0; q < quads; q++)
                QUAD_AT(out + QUAD * q) = low[q] + places.shares[k] * (high[q] - low[q]);
        }
    }
}

/* `out` has a spare row. */
static void embed(const Network *net, const real *x, size_t x_stride, int count, Matrix out) {
    const Embedding *embedding = net->embedding;
    const Tables tables = tables_of(net);
    const int whole = embedding->plain / LANES * LANES, rest = embedding->plain - whole;
    const Ranks ranks = ranks_of(embedding);
    real *to = out.data;
    for (int i = 0; i < count; i++, x += x_stride, to += out.stride) {
        for (int j = 0; j < whole; j += LANES)
            store(to + j, load(x + j) * load(tables.factors + j));
        if (rest) store(to + whole, load_first(x + whole, rest) * load(tables.factors + whole));
        WITH_QUADS(ranks.size, embed_ranks, ranks, &tables, x, to);
        for (const Lookup *each = levels_of(embedding); each < end_of(embedding); each++) {
            const int quads = quads_for(each->size);
            const quad *row =
                tables.rows + each->table_at + row_of(x[each->input], each->count) * quads;
            for (int q = 0; q < quads; q++) QUAD_AT(to + each->output + QUAD * q) = row[q];
        }
    }
}

INLINE void add_to_ranks(Ranks ranks, const Tables *tables, quad *sums, const real *x,
                         const real *delta, const int quads) {
    delta += ranks.output;
    for (int first = 0; first < ranks.count; first += LANES) {
        Places places;
        const int count = find_places(&places, ranks, tables, x, first, quads);
        for (int k = 0; k < count; k++, delta += ranks.size) {
            quad *low = sums + places.rows[k], *high = low + quads;
            const real share = places.shares[k];
            for (int q = 0; q < quads; q++) {
                const quad own = QUAD_AT(delta + QUAD * q);
                low[q] += (1 - share) * own;
                high[q] += share * own;
            }
        }
    }
}

/* The gradient of each number in the tables, into `sums`. */
static void add_up_deltas(const Embedding *embedding, Tables tables, Matrix inputs, Matrix deltas,
                          int count, Tables sums) {
    const Ranks ranks = ranks_of(embedding);
    memset(sums.factors, 0, (embedding->plain + LANES) * sizeof(real));
    memset(sums.rows, 0, embedding->quads * sizeof(quad));
    const real *x = inputs.data, *delta = deltas.data;
    for (int i = 0; i < count; i++, x += inputs.stride, delta += deltas.stride) {
        for (int j = 0; j < embedding->plain; j += LANES)
            store(sums.factors + j,
                  multiply_add(load(x + j), load(delta + j), load(sums.factors + j)));
        WITH_QUADS(ranks.size, add_to_ranks, ranks, &tables, sums.rows, x, delta);
        for (const Lookup *each = levels_of(embedding); each < end_of(embedding); each++) {
            const int quads = quads_for(each->size);
            quad *row = sums.rows + each->table_at + row_of(x[each->input], each->count) * quads;
            for (int q = 0; q < quads; q++) row[q] += QUAD_AT(delta + each->output + QUAD * q);
        }
    }
}

/* In place, from the gradient of a rank's table to that of its ramps, before their factor. A ramp
 * is -1/2 in the rows up to its own, and 1/2 in the later ones. */
static void through_ramps(const Lookup *rank, quad *rows) {
    const int quads = quads_for(rank->size);
    for (int q = 0; q < quads; q++) {
        quad total = {0};
        for (int k = 0; k <= rank->count; k++) total += rows[k * quads + q];
        quad value = total * (real)0.5;
        for (int k = 0; k < rank->count; k++) {
            value -= rows[k * quads + q];
            rows[k * quads + q] = value;
        }
    }
}

/* Writes the gradient of a lookup's parameters, and returns that of the factor on them. */
static real through_factor(const Lookup *lookup, const real *parameters, real factor,
                           const quad *rows, real *gradient) {
    const int size = lookup->size, quads = quads_for(size);
    for (size_t k = 0; k < (size_t)lookup->count; k++)
        for (int q = 0; q < quads; q++)
            QUAD_AT(gradient + k * size + QUAD * q) = factor * rows[k * quads + q];
    real of_factor = 0;
    for (int q = 0; q < quads; q++) {
        quad sum = {0};
        for (size_t k = 0; k < (size_t)lookup->count; k++)
            sum += QUAD_AT(parameters + k * size + QUAD * q) * rows[k * quads + q];
        for (int lane = 0; lane < least(QUAD, size - QUAD * q); lane++) of_factor += sum[lane];
    }
    return of_factor;
}

/* The gradient of all the embedding's parameters, from the deltas of its outputs. */
static void embedding_gradient(const Network *net, Matrix inputs, Matrix deltas, int count,
                               Tables sums, real *gradient) {
    const Embedding *embedding = net->embedding;
    const Tables tables = tables_of(net);
    const real *parameters = (real *)net->state + embedding_at(net);
    add_up_deltas(embedding, tables, inputs, deltas, count, sums);
    memset(sums.gates, 0, embedding->gates * sizeof(real));
    for (int j = 0; j < embedding->plain; j++) sums.gates[embedding->columns[j]] += sums.factors[j];
    for (const Lookup *lookup = embedding->lookups; lookup < end_of(embedding); lookup++) {
        const real gain = (real)lookup->gain, factor = tables.gates[lookup->gate] * gain;
        quad *rows = sums.rows + lookup->table_at;
        if (lookup->is_rank) through_ramps(lookup, rows);
        sums.gates[lookup->gate] += gain * through_factor(lookup, parameters + lookup->offset,
                                                          factor, rows, gradient + lookup->offset);
    }
    for (int g = 0; g < embedding->gates; g++)
        gradient[embedding->gates_at + g] = (real)embedding->gate_gain * sums.gates[g];
    const size_t padding = embedding_size(embedding) - embedding->parameters;
    memset(gradient + embedding->parameters, 0, padding * sizeof(real));
}
