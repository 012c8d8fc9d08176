/* Bit masks of where a matrix is not zero. */
#pragma once
#include "layout.h"

enum { WORD_BITS = 64, VECTOR_WORDS = VECTOR_BYTES / sizeof(uint64_t) };

typedef uint64_t word_vector __attribute__((vector_size(VECTOR_BYTES)));

/* One bit an element: [rows][words]. */
typedef struct {
    uint64_t *bits;
    size_t words;
    bool in_pairs; /* a product may take two rows together, which changes the order of its sums */
} Mask;

/* The masks of a matrix and of its transpose. They are valid if `sparse`. */
typedef struct {
    bool sparse;
    Mask by_row, by_column;
} Zeros;

INLINE int words_for(int count) { return (count + WORD_BITS - 1) / WORD_BITS; }

static Zeros take_zeros(Arena *arena, int rows, int columns, bool in_pairs) {
    Zeros zeros = {.by_row = {NULL, words_for(columns), in_pairs},
                   .by_column = {NULL, words_for(rows), in_pairs}};
    zeros.by_row.bits = take(arena, rows * zeros.by_row.words + VECTOR_WORDS, sizeof(uint64_t));
    zeros.by_column.bits = take(arena, columns * zeros.by_column.words, sizeof(uint64_t));
    return zeros;
}

/* The part of a mask from a row and a word on. */
INLINE Mask mask_from(Mask mask, size_t row, size_t word) {
    mask.bits += row * mask.words + word;
    return mask;
}

/* Turns a square of 64 by 64 bits in each lane, with the block swaps of transpose.h. */
INLINE void transpose_squares(word_vector square[WORD_BITS]) {
    uint64_t low = 0xFFFFFFFF;
    UNROLL for (int shift = 5; shift >= 0; shift--) {
        const int size = 1 << shift;
        for (int base = 0; base < WORD_BITS; base += 2 * size)
            for (int i = base; i < base + size; i++) {
                const word_vector differ = ((square[i] >> size) ^ square[i + size]) & low;
                square[i + size] ^= differ;
                square[i] ^= differ << size;
            }
        low ^= low << (size / 2);
    }
}

static void transpose_mask(int rows, int columns, Mask from, Mask to) {
    if (rows == 1) return; /* the gradient of one row is always a dense product */
    for (int i0 = 0; i0 < rows; i0 += WORD_BITS)
        for (int j0 = 0; j0 < columns; j0 += VECTOR_WORDS * WORD_BITS) {
            word_vector square[WORD_BITS];
            const uint64_t *words = from.bits + i0 * from.words + j0 / WORD_BITS;
            for (int i = 0; i < WORD_BITS; i++)
                square[i] = (word_vector)(i0 + i < rows ? load((real *)(words + i * from.words))
                                                        : splat(0));
            transpose_squares(square);
            uint64_t *column = to.bits + j0 * to.words + i0 / WORD_BITS;
            for (unsigned j = 0; j < (unsigned)least(VECTOR_WORDS * WORD_BITS, columns - j0); j++)
                column[j * to.words] = square[j % WORD_BITS][j / WORD_BITS];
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
