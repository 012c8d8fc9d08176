/* A product that skips the zeros of A. It adds the dense one's other terms, in the same order. */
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

INLINE void sparse_rows(const Product *m, Mask mask, Upcoming *upcoming, const int width) {
    const size_t a_step = m->a_step, b_stride = m->b_stride;
    for (size_t i = 0; i < (size_t)m->rows; i++) {
        vec sums[SPARSE_VECTORS];
#define EACH_VECTOR UNROLL for (int j = 0; j < width; j++)
        EACH_VECTOR sums[j] =
            m->start ? load(m->start + i * m->start_stride + j * LANES) : splat(0);
        prefetch_some(upcoming);
        const real *a = m->a + i * m->a_row;
        for (int word = 0; word < words_for(m->depth); word++)
            for (uint64_t left = mask.bits[i * mask.words + word]; left; left &= left - 1) {
                const size_t p = (size_t)word * WORD_BITS + (size_t)__builtin_ctzll(left);
                const vec value = splat(a[p * a_step]);
                const real *b = m->b + p * b_stride;
                __asm__(
                    ""
                    : "+r"(b)); /* one plain address for all the loads is cheaper than an index */
                EACH_VECTOR sums[j] = multiply_add(value, load(b + j * LANES), sums[j]);
            }
        if (m->scale) EACH_VECTOR sums[j] *= load(m->scale + i * m->scale_stride + j * LANES);
        EACH_VECTOR store(m->c + i * m->c_stride + j * LANES, sums[j]);
    }
}

static __attribute__((noinline)) void multiply_sparse_panel(const Product *m, Mask mask,
                                                            Upcoming *upcoming) {
    switch (vectors_for(m->columns)) {
#define SPARSE_PANEL(n)                                                                            \
    case n: sparse_rows(m, mask, upcoming, n); break;
        SPARSE_PANEL(1)
        SPARSE_PANEL(2)
        SPARSE_PANEL(3)
        SPARSE_PANEL(4)
        SPARSE_PANEL(5)
        SPARSE_PANEL(6)
        SPARSE_PANEL(7)
        SPARSE_PANEL(8)
        SPARSE_PANEL(9)
        SPARSE_PANEL(10)
        SPARSE_PANEL(11)
        SPARSE_PANEL(12)
    }
}

_Static_assert(WORD_BITS *SPARSE_VECTORS *VECTOR_BYTES <= PACK_BYTES, "a panel must fit");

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
            multiply_sparse_panel(&panel, (Mask){mask.bits + p / WORD_BITS, mask.words}, upcoming);
        }
}
