/* Bit masks of where a matrix is not zero. */
#pragma once
#include "layout.h"

enum { WORD_BITS = 64 };

/* One bit an element: [rows][words]. */
typedef struct {
    uint64_t *bits;
    size_t words;
} Mask;

/* The masks of a matrix and of its transpose. They are valid if `sparse`. */
typedef struct {
    bool sparse;
    Mask by_row, by_column;
} Zeros;

INLINE int words_for(int count) { return (count + WORD_BITS - 1) / WORD_BITS; }

static Zeros take_zeros(Arena *arena, int rows, int columns) {
    Zeros zeros = {false, {NULL, words_for(columns)}, {NULL, words_for(rows)}};
    zeros.by_row.bits = take(arena, rows * zeros.by_row.words, sizeof(uint64_t));
    zeros.by_column.bits = take(arena, columns * zeros.by_column.words, sizeof(uint64_t));
    return zeros;
}

/* 64 by 64 bits at a time, with the block swaps of transpose.h. */
static void transpose_mask(int rows, int columns, Mask from, Mask to) {
    if (rows == 1) return; /* the gradient of one row is always a dense product */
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

/* The first bit from `from` on that equals `wanted`, or `count`. */
INLINE int next_bit(const uint64_t *bits, int from, int count, bool wanted) {
    for (; from < count; from = (from | (WORD_BITS - 1)) + 1) {
        const uint64_t word = bits[from / WORD_BITS],
                       ahead = (wanted ? word : ~word) >> from % WORD_BITS;
        if (ahead) return least(count, from + __builtin_ctzll(ahead));
    }
    return count;
}

/* The mask of up to WORD_BITS numbers of a padded row. */
INLINE uint64_t mask_word(const real *row, int count) {
    uint64_t word = 0;
    if (count >= WORD_BITS) {
        UNROLL for (int j = 0; j < WORD_BITS; j += LANES) word |= nonzero_lanes(load(row + j)) << j;
        return word;
    }
    for (int j = 0; j < count; j += LANES) word |= nonzero_lanes(load(row + j)) << j;
    return word & (((uint64_t)1 << count) - 1);
}

/* Fills `by_row`, unless the first rows show that over `percent` of the matrix is not zero. */
static void find_zeros(Zeros *zeros, Matrix matrix, int rows, int columns, int percent) {
    int64_t nonzeros = 0;
    zeros->sparse = columns >= SPARSE_MIN_COLUMNS && percent > 0;
    for (int i = 0; i < rows && zeros->sparse; i++) {
        uint64_t *words = zeros->by_row.bits + i * zeros->by_row.words;
        for (int j = 0; j < columns; j += WORD_BITS, words++) {
            *words = mask_word(matrix.data + i * matrix.stride + j, columns - j);
            nonzeros += __builtin_popcountll(*words);
        }
        if (i + 1 == least(rows, 8))
            zeros->sparse = nonzeros * 100 < (int64_t)(i + 1) * columns * percent;
    }
}
