/* Transposing in registers, by swapping ever smaller blocks between pairs of vectors. */
#pragma once
#include "vector.h"

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (bits){__VA_ARGS__})
#endif
#define EVEN_BLOCKS(s, i) ((i) & (s) ? LANES + (i) - (s) : (i))
#define ODD_BLOCKS(s, i) ((i) & (s) ? LANES + (i) : (i) + (s))
#define EVENS(a, b, s) SHUFFLE(a, b, EACH_LANE(EVEN_BLOCKS, (s) % LANES))
#define ODDS(a, b, s) SHUFFLE(a, b, EACH_LANE(ODD_BLOCKS, (s) % LANES))

INLINE void transpose_square(vec v[LANES]) {
#define SWAP_BLOCKS(s)                                                                             \
    UNROLL for (int i = 0; i < LANES - s; i++) if (!(i & s)) {                                     \
        vec evens = EVENS(v[i], v[i + s], s);                                                      \
        v[i + s] = ODDS(v[i], v[i + s], s);                                                        \
        v[i] = evens;                                                                              \
    }
    SWAP_BLOCKS(8)
    SWAP_BLOCKS(4)
    SWAP_BLOCKS(2)
    SWAP_BLOCKS(1)
}

/* Lane i of the result is the sum of the lanes of v[i]. */
INLINE vec sum_each(vec v[LANES]) {
#define FOLD_BLOCKS(s)                                                                             \
    UNROLL for (int i = 0; i < (s < LANES ? s : 0); i++) v[i] =                                    \
        EVENS(v[i], v[i + s], s) + ODDS(v[i], v[i + s], s);
    FOLD_BLOCKS(8)
    FOLD_BLOCKS(4)
    FOLD_BLOCKS(2)
    FOLD_BLOCKS(1)
    return v[0];
}

/* to[j][i] = from[i][j]. The rows of both are padded to whole vectors. */
static void transpose(int rows, int columns, const real *from, size_t from_stride, real *to,
                      size_t to_stride) {
    if (rows == 1 || columns == 1) {
        const size_t from_step = rows == 1 ? 1 : from_stride, to_step = rows == 1 ? to_stride : 1;
        for (int k = 0; k < rows * columns; k++) to[k * to_step] = from[k * from_step];
        return;
    }
    for (int i0 = 0; i0 < rows; i0 += LANES)
        for (int j0 = 0; j0 < columns; j0 += LANES) {
            const real *source = from + i0 * from_stride + j0;
            real *target = to + j0 * to_stride + i0;
            vec v[LANES];
            UNROLL for (int i = 0; i < LANES; i++) v[i] =
                i0 + i < rows ? load(source + i * from_stride) : splat(0);
            transpose_square(v);
            UNROLL for (int j = 0; j < LANES; j++) if (j0 + j < columns)
                store(target + j * to_stride, v[j]);
        }
}
