/* A recording's products, maps, reductions and takes, each on a slice of its output's rows. */
#pragma once
#include "formula.h"
#include "product.h"

typedef struct {
    int first, end;
} Slice;

INLINE real *row_in(const Operand *matrix, int row) {
    return (real *)matrix->data + row * matrix->stride;
}

/* Some rows of a call's product. */
INLINE Product product_of(const RecordedCall *call, Slice rows) {
    const Operand *a = &call->inputs[0], *b = &call->inputs[1], *c = call->outputs;
    const size_t a_row = call->transpose_a ? 1 : a->stride;
    return (Product){.rows = rows.end - rows.first,
                     .depth = call->transpose_a ? a->rows : a->columns,
                     .columns = c->columns,
                     .a = (real *)a->data + rows.first * a_row,
                     .a_row = a_row,
                     .a_step = call->transpose_a ? a->stride : 1,
                     .b = b->data,
                     .b_stride = b->stride,
                     .b_transposed = call->transpose_b,
                     .c = row_in(c, rows.first),
                     .c_stride = c->stride,
                     .start = call->has_bias ? call->inputs[2].data : NULL};
}

/* The way is chosen for the whole product, so that its bits do not depend on the slices. */
static void multiply_rows(const RecordedCall *call, Slice rows, real *pack) {
    const Product whole = product_of(call, (Slice){0, call->outputs->rows});
    const Product own = product_of(call, rows);
    if (suits_dots(&whole)) multiply_by_dots(&own);
    else multiply_by_tiles(&own, pack);
}

/* A symmetric product is computed in a band of blocks that starts on the diagonal and wraps
 * around, so that every row has about the same work. The other blocks are mirror images. */
INLINE bool is_in_band(int row_block, int column_block, int blocks) {
    const int distance = (column_block - row_block + blocks) % blocks;
    if (2 * distance != blocks) return 2 * distance < blocks;
    /* Two blocks that are half-way round both ways take turns. */
    return (row_block < column_block) == least(row_block, column_block) % 2;
}

INLINE int blocks_in(const Operand *square) {
    return (square->rows + SYMMETRIC_BLOCK - 1) / SYMMETRIC_BLOCK;
}

INLINE Slice within_block(Slice slice, int block) {
    return (Slice){most(slice.first, block * SYMMETRIC_BLOCK),
                   least(slice.end, (block + 1) * SYMMETRIC_BLOCK)};
}

/* Each panel of B meets all of its rows in a run, so that a transposed one is packed once. */
static void multiply_half(const RecordedCall *call, Slice rows, real *pack) {
    const int blocks = blocks_in(call->outputs);
    for (int j = 0; j < blocks; j++)
        for (int first = 0, end; first < blocks; first = end + 1) {
            for (end = first; end < blocks && is_in_band(end, j, blocks);) end++;
            const Slice own = {most(rows.first, first * SYMMETRIC_BLOCK),
                               least(rows.end, end * SYMMETRIC_BLOCK)};
            if (own.first >= own.end) continue;
            const Product all = product_of(call, own);
            const Product panel =
                part_of(&all, 0, all.rows, 0, all.depth, j * SYMMETRIC_BLOCK, SYMMETRIC_BLOCK);
            multiply_by_tiles(&panel, pack);
        }
}

/* It reads up to a vector past the end of its input. */
static void mirror(const RecordedCall *call, Slice rows) {
    const Operand *from = call->inputs, *to = call->outputs;
    const int blocks = blocks_in(to);
    for (int i = rows.first / SYMMETRIC_BLOCK; i * SYMMETRIC_BLOCK < rows.end; i++)
        for (int j = 0; j < blocks; j++) {
            const Slice own = within_block(rows, i),
                        columns = within_block((Slice){0, to->rows}, j);
            if (!is_in_band(i, j, blocks)) {
                transpose(columns.end - columns.first, own.end - own.first,
                          row_in(from, columns.first) + own.first, from->stride,
                          row_in(to, own.first) + columns.first, to->stride);
                continue;
            }
            for (int row = own.first; row < own.end; row++)
                for (int k = columns.first; k < columns.end; k += LANES)
                    store(row_in(to, row) + k, load(row_in(from, row) + k));
        }
}

/* A matrix as the interpreter walks it, in vectors. A repeated row or column has a step of 0. */
typedef struct {
    vec *at;
    size_t down, across;
} Walk;

INLINE Walk walk_from(const Operand *matrix, int row) {
    const bool is_one_row = matrix->rows == 1;
    return (Walk){(vec *)row_in(matrix, is_one_row ? 0 : row),
                  is_one_row ? 0 : matrix->stride / LANES, 1};
}

_Static_assert(MAX_ARRAYS * INTERPRETER_VECTORS * VECTOR_BYTES <= PACK_BYTES, "columns must fit");

/* Up to INTERPRETER_VECTORS rows. The blocks run down them or across them, whichever is longer. */
static void map_repeating(const RecordedCall *call, Place *places, int row, int height,
                          vec *scratch) {
    const Formula *f = call->formula;
    const int width = vectors_for(call->outputs->columns), count = f->inputs + f->outputs;
    Walk walks[2 * MAX_ARRAYS];
    for (int k = 0; k < f->outputs; k++) walks[f->inputs + k] = walk_from(&call->outputs[k], row);
    for (int k = 0; k < f->inputs; k++) {
        const Walk own = walks[k] = walk_from(&call->inputs[k], row);
        if (call->inputs[k].columns == call->outputs->columns) continue;
        vec *filled = scratch + k * INTERPRETER_VECTORS; /* a column's number fills each vector */
        for (int i = 0; i < height; i++) filled[i] = splat(own.at[i * own.down][0]);
        walks[k] = (Walk){filled, 1, 0};
    }
    if (height > width) {
        for (int j = 0; j < width; j++) {
            for (int k = 0; k < count; k++)
                places[k] = (Place){walks[k].at + j * walks[k].across, walks[k].down};
            interpret_block(f, places, height);
        }
        return;
    }
    for (int i = 0; i < height; i++)
        for (int j = 0; j < width; j += INTERPRETER_VECTORS) {
            for (int k = 0; k < count; k++) {
                const Walk own = walks[k];
                places[k] = (Place){own.at + i * own.down + j * own.across, own.across};
            }
            interpret_block(f, places, least(INTERPRETER_VECTORS, width - j));
        }
}

/* Matrices of one shape have one stride, so a formula runs straight through their padding. */
static void map_straight(const RecordedCall *call, Slice rows, const real *scalars) {
    const Formula *f = call->formula;
    vec *in[MAX_ARRAYS], *out[MAX_ARRAYS];
    for (int k = 0; k < f->inputs; k++) in[k] = (vec *)row_in(&call->inputs[k], rows.first);
    for (int k = 0; k < f->outputs; k++) out[k] = (vec *)row_in(&call->outputs[k], rows.first);
    apply_with(f, scalars, (rows.end - rows.first) * call->outputs->stride / LANES, in, out);
}

/* Not inlined, or its frame and that of `interpret` would be on the stack together. */
static __attribute__((noinline)) void map_in_blocks(const RecordedCall *call, Slice rows,
                                                    const real *scalars, vec *scratch) {
    Frame frame;
    open_frame(&frame, call->formula, scalars);
    for (int row = rows.first; row < rows.end; row += INTERPRETER_VECTORS)
        map_repeating(call, frame.places, row, least(INTERPRETER_VECTORS, rows.end - row), scratch);
}

INLINE vec combine(const bool is_max, vec a, vec b) { return is_max ? op_maximum(a, b) : a + b; }

/* Four vectors of columns at a time, since each is a chain of dependent additions. */
INLINE void reduce_columns(const bool is_max, const Operand *from, const Operand *to) {
    enum { AT_ONCE = 4 };
    const int vectors = vectors_for(from->columns), rows = from->rows;
    const size_t stride = from->stride / LANES;
    vec *out = to->data;
    for (int first = 0; first < vectors; first += AT_ONCE) {
        const vec *row = (const vec *)from->data + first;
        vec totals[AT_ONCE];
#define EACH_TOTAL UNROLL for (int j = 0; j < AT_ONCE; j++)
#define TERM row[least(j, vectors - first - 1)]
        EACH_TOTAL totals[j] = TERM;
        for (int i = 1; i < rows; i++) {
            row += stride;
            EACH_TOTAL totals[j] = combine(is_max, totals[j], TERM);
        }
        EACH_TOTAL if (first + j < vectors) out[first + j] = totals[j];
    }
}

/* Each lane of the result combines all the lanes of `v`. */
INLINE vec combine_lanes(const bool is_max, vec v) {
#define COMBINE_BLOCKS(s)                                                                          \
    if (s < LANES) v = combine(is_max, EVENS(v, v, s), ODDS(v, v, s));
    COMBINE_BLOCKS(8)
    COMBINE_BLOCKS(4)
    COMBINE_BLOCKS(2)
    COMBINE_BLOCKS(1)
    return v;
}

INLINE void reduce_each_row(const bool is_max, Operand from, Operand to, Slice rows) {
    const int last = vectors_for(from.columns) - 1;
    const vec neutral = splat(is_max ? -__builtin_inff() : 0);
    const vec lanes = {EACH_LANE(LANE_NUMBER, 0)},
              rest = splat((real)(from.columns - last * LANES));
    for (int i = rows.first; i < rows.end; i++) {
        const vec *row = (const vec *)row_in(&from, i);
        vec total = op_if_less(lanes, rest, row[last], neutral);
        for (int j = 0; j < last; j++) total = combine(is_max, total, row[j]);
        store(row_in(&to, i), combine_lanes(is_max, total));
    }
}

static void reduce_rows(const RecordedCall *call, Slice rows) {
    const Operand *from = call->inputs, *to = call->outputs;
    if (call->axis == 0 && call->is_max) reduce_columns(true, from, to);
    else if (call->axis == 0) reduce_columns(false, from, to);
    else if (call->is_max) reduce_each_row(true, *from, *to, rows);
    else reduce_each_row(false, *from, *to, rows);
}

static void take_rows(const RecordedCall *call, Slice rows) {
    const Operand *from = call->inputs, *to = call->outputs;
    for (int i = rows.first; i < rows.end; i++) {
        const real *source = row_in(from, from->rows == 1 ? 0 : i);
        const int *columns = call->columns + i * call->columns_stride;
        real *target = row_in(to, i);
        for (int j = 0; j < to->columns;) {
            const int column = columns[2 * j], in_order = columns[2 * j + 1];
            if (in_order >= LANES) store(target + j, load(source + column)), j += LANES;
            else target[j++] = source[column];
        }
    }
}
