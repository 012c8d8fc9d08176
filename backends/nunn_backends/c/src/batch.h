/* Gathers a batch's inputs. The same pass looks for NaN and notes where the zeros are. */
#pragma once
#include "layout.h"
#include "sparse.h"

typedef struct {
    const int64_t *order; /* this batch's row numbers, followed by later ones */
    int rows;
    int64_t rows_left; /* in `order` */
    real *x;           /* [rows][stride] */
    size_t stride;
    bool sparse, finite;
    Mask by_row, by_input;
} Batch;

static Batch take_batch(Arena *arena, int rows, int inputs) {
    Batch batch = {.stride = stride_for(inputs), .finite = true};
    batch.x = take(arena, rows * batch.stride, sizeof(real));
    batch.by_row.words = words_for(inputs), batch.by_input.words = words_for(rows);
    batch.by_row.bits = take(arena, rows * batch.by_row.words, sizeof(uint64_t));
    batch.by_input.bits = take(arena, inputs * batch.by_input.words, sizeof(uint64_t));
    return batch;
}

/* Copies up to WORD_BITS numbers, and returns which are not zero. */
INLINE uint64_t copy_word(const real *from, real *to, int count, vec *tainted) {
    uint64_t word = 0;
    vec seen = splat(0);
    for (int j = 0; j < count; j += LANES) {
        const vec v = j + LANES <= count ? load(from + j) : load_first(from + j, count - j);
        store(to + j, v);
        seen = taint(seen, v);
        word |= nonzero_lanes(v) << j;
    }
    *tainted += seen;
    return word;
}

static void gather(const Network *net, const Examples *examples, Batch *batch) {
    const int inputs = net->sizes[0], outputs = net->sizes[net->layers];
    const int whole = inputs / WORD_BITS * WORD_BITS;
    /* Shuffled rows defeat the hardware's prefetcher, so ask for them a few kilobytes ahead. */
    const int ahead = least(32, 1 + 1024 / inputs);
    const real *x = examples->x, *y = examples->y;
    vec tainted = splat(0);
    int64_t nonzeros = 0;
    for (int i = 0; i < batch->rows; i++) {
        const int64_t later = batch->order[i + ahead < batch->rows_left ? i + ahead : i];
        const real *from = x + batch->order[i] * inputs, *next = x + later * inputs;
        real *to = batch->x + i * batch->stride;
        uint64_t *words = batch->by_row.bits + i * batch->by_row.words;
        __builtin_prefetch(y + later * outputs);
        for (int j = 0; j < inputs; j += WORD_BITS, words++) {
            const int count = least(WORD_BITS, inputs - j);
            for (int line = 0; line < count; line += 64 / sizeof(real))
                __builtin_prefetch(next + j + line);
            *words = j < whole ? copy_word(from + j, to + j, WORD_BITS, &tainted)
                               : copy_word(from + j, to + j, count, &tainted);
            nonzeros += __builtin_popcountll(*words);
        }
    }
    batch->finite &= is_clean(tainted);
    batch->sparse = inputs >= SPARSE_MIN_INPUTS &&
                    nonzeros * 100 < (int64_t)batch->rows * inputs * SPARSE_PERCENT;
    if (batch->sparse) transpose_mask(batch->rows, inputs, batch->by_row, batch->by_input);
}
