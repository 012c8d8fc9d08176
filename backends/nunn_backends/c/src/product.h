/* The dense matrix product, in register tiles. Ragged edges use smaller tiles of the same kind. */
#pragma once
#include "kernels.h"
#include "transpose.h"

/* C = (start + A B) * scale.
 *
 * The rows of all but A are padded to whole vectors. Padding may hold anything, since no sum
 * ever runs over it. */
typedef struct {
    int rows, depth, columns;
    const real *a; /* A[i][p] = a[i * a_row + p * a_step] */
    size_t a_row, a_step;
    const real *b; /* [depth][columns], or [columns][depth] if transposed */
    size_t b_stride;
    bool b_transposed;
    real *c;
    size_t c_stride;
    const real *start; /* NULL for zeros. A bias has a stride of 0. */
    size_t start_stride;
    const real *scale; /* NULL for ones */
    size_t scale_stride;
} Product;

/* What every fast product must equal. Only the tests call it. */
static inline void multiply_plainly(const Product *m) {
    for (int i = 0; i < m->rows; i++)
        for (int j = 0; j < m->columns; j++) {
            real sum = m->start ? m->start[i * m->start_stride + j] : 0;
            for (int p = 0; p < m->depth; p++)
                sum += m->a[i * m->a_row + p * m->a_step] *
                       m->b[m->b_transposed ? j * m->b_stride + p : p * m->b_stride + j];
            m->c[i * m->c_stride + j] = m->scale ? sum * m->scale[i * m->scale_stride + j] : sum;
        }
}

/* `rows` and `width` are constants at each use, so the sums live in registers. */
INLINE void tile(const Product *m, size_t row, const int rows, const int width) {
    vec sums[TILE_ROWS][TILE_VECTORS];
#define EACH_SUM UNROLL for (int i = 0; i < rows; i++) UNROLL for (int j = 0; j < width; j++)
    if (m->start) {
        const real *start = m->start + row * m->start_stride;
        EACH_SUM sums[i][j] = load(start + i * m->start_stride + j * LANES);
    } else {
        EACH_SUM sums[i][j] = splat(0);
    }
    const size_t a_row = m->a_row, a_step = m->a_step, b_stride = m->b_stride;
    const real *a = m->a + row * a_row, *b = m->b;
    int left = m->depth;
    do {
        EACH_SUM sums[i][j] = multiply_add(splat(a[i * a_row]), load(b + j * LANES), sums[i][j]);
        a += a_step, b += b_stride;
    } while (--left);
    if (m->scale) {
        const real *scale = m->scale + row * m->scale_stride;
        EACH_SUM sums[i][j] *= load(scale + i * m->scale_stride + j * LANES);
    }
    const size_t c_stride = m->c_stride;
    real *c = m->c + row * c_stride;
    EACH_SUM store(c + i * c_stride + j * LANES, sums[i][j]);
}

INLINE void tiles_down(const Product *m, const int width) {
    if (width > TILE_VECTORS) return;
    const int height = least(TILE_ROWS, TILE_SUMS / width);
    int row = 0, left = m->rows;
    /* One or two rows alone would not keep the multipliers busy, so they share with a full tile. */
    const int reserve = left > height && left % height && left % height < 3 ? height : 0;
    for (; left >= height + reserve; row += height, left -= height) tile(m, row, height, width);
    while (left) {
        const int rows = left > height ? left / 2 : left;
        switch (rows) {
#define SHORT_TILE(n)                                                                              \
    case n:                                                                                        \
        if (n < height) tile(m, row, n, width);                                                    \
        break;
            SHORT_TILE(1)
            SHORT_TILE(2)
            SHORT_TILE(3)
            SHORT_TILE(4)
            SHORT_TILE(5)
            SHORT_TILE(6)
            SHORT_TILE(7)
        }
        row += rows, left -= rows;
    }
}

/* A product that is no wider than one tile. */
static __attribute__((noinline)) void multiply_panel(const Product *m) {
    switch (vectors_for(m->columns)) {
    case 1: tiles_down(m, 1); break;
    case 2: tiles_down(m, 2); break;
    case 3: tiles_down(m, 3); break;
    case 4: tiles_down(m, 4); break;
    }
}

/* The part of `m` from one row, depth and column on. It continues the sums of earlier depths, so
 * blocking never changes a result. */
INLINE Product part_of(const Product *m, int i, int rows, int p, int depth, int j, int columns) {
    Product part = *m;
    part.rows = least(rows, m->rows - i);
    part.depth = least(depth, m->depth - p);
    part.columns = least(columns, m->columns - j);
    part.a += i * m->a_row + p * m->a_step;
    part.b += m->b_transposed ? j * m->b_stride + p : p * m->b_stride + j;
    part.c += i * m->c_stride + j;
    if (p > 0) part.start = part.c, part.start_stride = m->c_stride;
    else if (m->start) part.start += i * m->start_stride + j;
    part.scale = m->scale && p + depth >= m->depth ? m->scale + i * m->scale_stride + j : NULL;
    return part;
}

/* Makes a panel's B contiguous. */
INLINE void pack_panel(Product *panel, real *pack) {
    const size_t stride = (size_t)vectors_for(panel->columns) * LANES;
    if (panel->b_transposed)
        transpose(panel->columns, panel->depth, panel->b, panel->b_stride, pack, stride);
    else
        for (int p = 0; p < panel->depth; p++)
            for (size_t j = 0; j < stride; j += LANES)
                store(pack + p * stride + j, load(panel->b + p * panel->b_stride + j));
    panel->b = pack, panel->b_stride = stride;
}

/* A transposed B with no packing: each element of C is a dot product of two contiguous rows. */
static void multiply_by_dots(const Product *m) {
    const bool across = m->rows <= m->columns; /* the lanes of a result run along C's long side */
    const real *few = across ? m->a : m->b, *many = across ? m->b : m->a;
    const size_t few_stride = across ? m->a_row : m->b_stride;
    const size_t many_stride = across ? m->b_stride : m->a_row;
    const int few_count = least(m->rows, m->columns), many_count = most(m->rows, m->columns);
    const int whole = m->depth / LANES * LANES, rest = m->depth - whole;
    for (int first = 0; first < many_count; first += LANES)
        for (int f = 0; f < few_count; f++) {
            const int count = least(LANES, many_count - first);
            const real *u = few + f * few_stride, *v = many + first * many_stride;
            vec sums[LANES];
#define EACH_ROW UNROLL for (int k = 0; k < LANES; k++) if (k < count)
            UNROLL for (int k = 0; k < LANES; k++) sums[k] = splat(0);
            for (int p = 0; p < whole; p += LANES)
                EACH_ROW sums[k] =
                    multiply_add(load(u + p), load(v + k * many_stride + p), sums[k]);
            if (rest)
                EACH_ROW sums[k] +=
                    load_first(u + whole, rest) * load_first(v + k * many_stride + whole, rest);
            const vec dots = sum_each(sums);
            if (across) {
                const vec start = m->start ? load(m->start + first) : splat(0);
                store(m->c + f * m->c_stride + first, start + dots);
            } else {
                real *c = m->c + first * m->c_stride + f;
                const size_t c_stride = m->c_stride;
                const vec column = m->start ? dots + m->start[f] : dots;
                EACH_ROW c[k * c_stride] = column[k];
            }
        }
}

_Static_assert(DEPTH_BLOCK * TILE_VECTORS * VECTOR_BYTES <= PACK_BYTES, "a panel must fit");

INLINE bool suits_dots(const Product *m) {
    return m->b_transposed && m->a_step == 1 && !m->scale && !m->start_stride &&
           least(m->rows, m->columns) <= DOT_LIMIT && (m->depth >= LANES || m->rows <= DOT_LIMIT);
}

/* A row's result has the same bits whichever rows are with it. */
static void multiply_by_tiles(const Product *m, real *pack) {
    const int width = TILE_VECTORS * LANES;
    if (m->columns <= width && m->depth <= DEPTH_BLOCK && !m->b_transposed) {
        multiply_panel(m);
        return;
    }
    const size_t b_bytes = m->depth * m->b_stride * sizeof(real);
    const bool large = b_bytes > 2 * L1_BYTES && m->columns > width;
    const bool packs = large && b_bytes > PACKED_BYTES;
    const bool streaming = large && m->rows <= STREAM_ROWS && !m->b_transposed;
    const int longest = streaming ? STREAM_DEPTH : DEPTH_BLOCK;
    const int blocks = (m->depth + longest - 1) / longest;
    const int depth = vectors_for((m->depth + blocks - 1) / blocks) * LANES;
    for (int i = 0; i < m->rows; i += ROW_BLOCK)
        for (int p = 0; p < m->depth; p += depth)
            for (int j = 0; j < m->columns; j += width) {
                Product panel = part_of(m, i, ROW_BLOCK, p, depth, j, width);
                if (m->b_transposed || (packs && panel.rows >= PACK_ROWS)) pack_panel(&panel, pack);
                multiply_panel(&panel);
            }
}

/* `pack` is PACK_BYTES of scratch memory. */
static void multiply(const Product *m, real *pack) {
    if (suits_dots(m)) multiply_by_dots(m);
    else multiply_by_tiles(m, pack);
}
