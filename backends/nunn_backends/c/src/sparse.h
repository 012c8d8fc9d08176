/* A product that skips the zeros of A. Unless it takes rows in pairs, it adds the dense one's other
 * terms in the same order. */
#pragma once
#include "product.h"
#include "zeros.h"

/* Memory that will be needed soon, and is requested a little at a time during other work. */
typedef struct {
    const int64_t *order, *end; /* row numbers */
    const char *rows;
    size_t row_bytes, at;
} Upcoming;

INLINE void prefetch_some(Upcoming *upcoming) {
    if (upcoming->order >= upcoming->end) return;
    const char *next = upcoming->rows + *upcoming->order * upcoming->row_bytes + upcoming->at;
    UNROLL for (int line = 0; line < PREFETCH_LINES; line++)
        __builtin_prefetch(next + 64 * line, 0, 2);
    upcoming->at += 64 * PREFETCH_LINES;
    if (upcoming->at >= upcoming->row_bytes) upcoming->at = 0, upcoming->order++;
}

#define EACH_VECTOR UNROLL for (int j = 0; j < width; j++)
#define EACH_OF_PAIR UNROLL for (int i = first; i < end; i++)

/* For each bit of `word`, adds a row of B to the sums of a tile's rows `first` to `end`. */
INLINE void add_sparse_terms(const Product *m, vec sums[2][SPARSE_VECTORS], uint64_t word,
                             const real *a, const real *b, const int first, const int end,
                             const int width) {
    for (; word; word &= word - 1) {
        const size_t p = (size_t)__builtin_ctzll(word);
        const real *row = b + p * m->b_stride;
        __asm__("" : "+r"(row)); /* one plain address for all the loads is cheaper than an index */
        vec values[2];
        EACH_OF_PAIR values[i] = splat(a[i * m->a_row + p * m->a_step]);
        EACH_VECTOR {
            vec loaded = load(row + j * LANES);
            if (end - first == 2) IN_REGISTER(loaded);
            EACH_OF_PAIR sums[i][j] = multiply_add(values[i], loaded, sums[i][j]);
        }
    }
}

/* One row or two. Loads are what limits it, so two rows share those that both need. */
INLINE void sparse_tile(const Product *m, Mask mask, size_t row, const int rows, const int width) {
    const int first = 0, end = rows;
    vec sums[2][SPARSE_VECTORS];
    EACH_OF_PAIR EACH_VECTOR sums[i][j] =
        m->start ? load(m->start + (row + i) * m->start_stride + j * LANES) : splat(0);
    const uint64_t *words = mask.bits + row * mask.words;
    for (int p = 0; p < m->depth; p += WORD_BITS, words++) {
        const real *a = m->a + row * m->a_row + p * m->a_step, *b = m->b + p * m->b_stride;
        const uint64_t upper = words[0], lower = rows == 2 ? words[mask.words] : 0;
        add_sparse_terms(m, sums, upper & ~lower, a, b, 0, 1, width);
        add_sparse_terms(m, sums, upper & lower, a, b, 0, 2, width);
        add_sparse_terms(m, sums, lower & ~upper, a, b, 1, 2, width);
    }
    if (m->scale)
        EACH_OF_PAIR EACH_VECTOR sums[i][j] *=
            load(m->scale + (row + i) * m->scale_stride + j * LANES);
    EACH_OF_PAIR EACH_VECTOR store(m->c + (row + i) * m->c_stride + j * LANES, sums[i][j]);
}

INLINE void sparse_rows(const Product *product, Mask mask, Upcoming *upcoming, const int width) {
    const Product m = *product; /* which no store can then change */
    int row = 0;
    for (; mask.in_pairs && 2 * width <= TILE_SUMS && row + 2 <= m.rows; row += 2) {
        prefetch_some(upcoming);
        prefetch_some(upcoming);
        sparse_tile(&m, mask, row, 2, width);
    }
    for (; row < m.rows; row++) {
        prefetch_some(upcoming);
        sparse_tile(&m, mask, row, 1, width);
    }
}

static __attribute__((noinline)) void multiply_sparse_panel(const Product *m, Mask mask,
                                                            Upcoming *upcoming) {
    switch (vectors_for(m->columns)) {
#define SPARSE_PANEL(n)                                                                            \
    case n: sparse_rows(m, mask, upcoming, n); break;
        UP_TO_12(SPARSE_PANEL)
    }
}

_Static_assert(WORD_BITS * SPARSE_VECTORS * VECTOR_BYTES <= PACK_BYTES, "a panel must fit");

/* Each multiply-add needs a load of its own, so B is used in blocks that fit the L1 cache. */
static void multiply_sparse(const Product *m, Mask mask, real *pack, Upcoming *upcoming) {
    const bool reused = m->rows >= 8 || m->b_transposed;
    const int vectors = vectors_for(m->columns);
    const int widest =
        reused && vectors * VECTOR_BYTES > SPARSE_ROW_BYTES ? SPARSE_BLOCK_VECTORS : SPARSE_VECTORS;
    const int panels = (vectors + widest - 1) / widest;
    const int width = (vectors + panels - 1) / panels * LANES;
    const int words = most(1, L1_BYTES / (width * (int)sizeof(real)) / WORD_BITS);
    const int depth = reused ? words * WORD_BITS : m->depth;
    for (int j = 0; j < m->columns; j += width)
        for (int p = 0; p < m->depth; p += depth) {
            Product panel = part_of(m, 0, m->rows, p, depth, j, width);
            if (m->b_transposed || (widest < SPARSE_VECTORS && m->rows >= PACK_ROWS))
                pack_panel(&panel, pack);
            multiply_sparse_panel(&panel, mask_from(mask, 0, p / WORD_BITS), upcoming);
        }
}
