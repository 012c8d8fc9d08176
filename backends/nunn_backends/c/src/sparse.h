/* A product that skips the zeros of A. It adds the same terms in the same order as the dense one.
 */
#pragma once
#include "product.h"

/* One bit for each element of A, set where it is not zero: [rows][words]. */
typedef struct {
    uint64_t *bits;
    size_t words;
} Mask;

enum { WORD_BITS = 64 };

INLINE int words_for(int count) { return (count + WORD_BITS - 1) / WORD_BITS; }

/* The mask of Aᵀ, 64 by 64 bits at a time, with the block swaps of transpose.h. */
static void transpose_mask(int rows, int columns, Mask from, Mask to) {
    for (int i0 = 0; i0 < rows; i0 += WORD_BITS)
        for (int j0 = 0; j0 < columns; j0 += WORD_BITS) {
            uint64_t square[WORD_BITS], low = 0xFFFFFFFF;
            for (int i = 0; i < WORD_BITS; i++)
                square[i] = i0 + i < rows ? from.bits[(i0 + i) * from.words + j0 / WORD_BITS] : 0;
            UNROLL for (int shift = 5; shift >= 0; shift--) {
                const int size = 1 << shift;
                for (int base = 0; base < WORD_BITS; base += 2 * size)
                    for (int i = base; i < base + size; i++) {
                        uint64_t differ = ((square[i] >> size) ^ square[i + size]) & low;
                        square[i + size] ^= differ;
                        square[i] ^= differ << size;
                    }
                low ^= low << (size / 2);
            }
            for (int j = 0; j < least(WORD_BITS, columns - j0); j++)
                to.bits[(j0 + j) * to.words + i0 / WORD_BITS] = square[j];
        }
}

INLINE void sparse_rows(const Product *m, Mask mask, const int width) {
    const size_t a_step = m->a_step, b_stride = m->b_stride;
    for (size_t i = 0; i < (size_t)m->rows; i++) {
        vec sums[SPARSE_VECTORS];
#define EACH_VECTOR UNROLL for (int j = 0; j < width; j++)
        EACH_VECTOR sums[j] =
            m->start ? load(m->start + i * m->start_stride + j * LANES) : splat(0);
        const real *a = m->a + i * m->a_row;
        for (int word = 0; word < words_for(m->depth); word++)
            for (uint64_t left = mask.bits[i * mask.words + word]; left; left &= left - 1) {
                const size_t p = (size_t)word * WORD_BITS + (size_t)__builtin_ctzll(left);
                const vec value = splat(a[p * a_step]);
                const real *b = m->b + p * b_stride;
                EACH_VECTOR sums[j] = multiply_add(value, load(b + j * LANES), sums[j]);
            }
        EACH_VECTOR store(m->c + i * m->c_stride + j * LANES, sums[j]);
    }
}

static __attribute__((noinline)) void multiply_sparse_panel(const Product *m, Mask mask) {
    switch (vectors_for(m->columns)) {
#define SPARSE_PANEL(n)                                                                            \
    case n: sparse_rows(m, mask, n); break;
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

/* B is not transposed, and there is no scale. Each block of B is used from the L1 cache. */
static void multiply_sparse(const Product *m, Mask mask) {
    const int vectors = vectors_for(m->columns);
    const int panels = (vectors + SPARSE_VECTORS - 1) / SPARSE_VECTORS;
    const int width = (vectors + panels - 1) / panels * LANES;
    const int fits = L1_BYTES / (width * (int)sizeof(real)) / WORD_BITS;
    const int depth =
        m->rows < 8 || m->depth <= 2 * WORD_BITS ? m->depth : most(fits, 1) * WORD_BITS;
    for (int j = 0; j < m->columns; j += width)
        for (int p = 0; p < m->depth; p += depth) {
            const Product panel = part_of(m, 0, m->rows, p, depth, j, width);
            multiply_sparse_panel(&panel, (Mask){mask.bits + p / WORD_BITS, mask.words});
        }
}
