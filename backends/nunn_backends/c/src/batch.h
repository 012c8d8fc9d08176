/* Gathers a batch's inputs, and looks for NaN and infinity in the same pass. */
#pragma once
#include "bags.h"
#include "entries.h"
#include "sparse.h"

typedef struct {
    const int64_t *order; /* this batch's row numbers, followed by later ones */
    int rows;
    int64_t rows_left; /* in `order` */
    Matrix x;          /* the first layer's inputs */
    Matrix raw;        /* an embedding's */
    Matrix slots;      /* the inputs of any bags before that */
    int32_t *ids;      /* of one bag */
    Zeros zeros;
    uint64_t *used; /* if sparse: a bit for each input that is not zero in every row */
    Upcoming next;  /* the next batch's inputs */
    bool finite;
} Batch;

static Batch take_batch(Arena *arena, const Network *net, int rows, bool is_sparse) {
    const int inputs = net->slice_inputs || is_sparse ? 0 : net->sizes[0];
    const int spare_rows = net->embedding ? 1 : 0;
    Batch batch = {.x = take_matrix(arena, rows + spare_rows, inputs), .finite = true};
    batch.raw = take_matrix(arena, rows, net->embedding ? embedding_inputs(net) : 0);
    batch.slots = take_matrix(arena, rows, net->bags ? net->inputs : 0);
    batch.ids = take_ids(arena, net->bags);
    batch.zeros = take_zeros(arena, rows, inputs, false);
    batch.used = take(arena, words_for(net->sizes[0]), sizeof(uint64_t));
    return batch;
}

/* Copies `count` inputs of each row, from `first` on, and scales them. */
static void gather_columns(const Network *net, const Examples *examples, Batch *batch, int first,
                           int count, Matrix copy) {
    const int inputs = net->inputs, outputs = net->sizes[net->layers], rows = batch->rows;
    const int whole = count / LANES * LANES;
    /* Shuffled rows defeat the hardware's prefetcher, so ask for them a few kilobytes ahead. */
    const int ahead = least(32, 1 + 1024 / count);
    const real *x = (const real *)examples->x + first, *y = examples->y;
    const int64_t *order = batch->order, rows_left = batch->rows_left;
    vec tainted = splat(0);
    for (int i = 0; i < rows; i++) {
        const int64_t later = order[i + ahead < rows_left ? i + ahead : i];
        const real *from = x + order[i] * inputs, *next = x + later * inputs;
        real *to = copy.data + i * copy.stride;
        vec seen = splat(0);
        __builtin_prefetch(y + later * outputs);
        __builtin_prefetch(next + whole);
        __builtin_prefetch(next + whole + LANES - 1); /* a masked load waits for all its lines */
        __builtin_prefetch(y + later * outputs + outputs - 1);
        for (int j = 0; j < whole; j += LANES) {
            __builtin_prefetch(next + j);
            store(to + j, load(from + j));
            seen = taint(seen, load(from + j));
        }
        if (whole < count) {
            const vec rest = load_first(from + whole, count - whole);
            store(to + whole, rest);
            seen = taint(seen, rest);
        }
        tainted = taint(tainted, seen);
    }
    batch->finite &= is_clean(tainted);
    for (int i = 0; net->input_scaling.formula && i < rows; i++)
        apply_scaling(&net->input_scaling, first / LANES, vectors_for(count),
                      (vec *)(copy.data + i * copy.stride));
}

/* An embedding's outputs are dense, so no zeros are looked for. */
static void gather_and_embed(const Network *net, const Examples *examples, Batch *batch) {
    const Matrix slots = batch->slots;
    gather_columns(net, examples, batch, 0, net->inputs, net->bags ? slots : batch->raw);
    if (net->bags) embed_bags(net, slots.data, slots.stride, batch->rows, batch->ids, batch->raw);
    fill_tables(net);
    embed(net, batch->raw.data, batch->raw.stride, batch->rows, batch->x);
}

/* Sparse rows are read where they lie. */
static void note_used_inputs(const Network *net, const Examples *examples, Batch *batch) {
    batch->zeros.sparse = true;
    memset(batch->used, 0, words_for(net->inputs) * sizeof(uint64_t));
    for (int i = 0; i < batch->rows; i++) mark_entries(examples, batch->order[i], batch->used);
}

/* Whole rows, with where their zeros are. */
static void gather(const Network *net, const Examples *examples, Batch *batch) {
    const int inputs = net->sizes[0], rows = batch->rows;
    const int64_t *order = batch->order, rows_left = batch->rows_left;
    gather_columns(net, examples, batch, 0, inputs, batch->x);
    find_zeros(&batch->zeros, batch->x, rows, inputs, SPARSE_INPUT_PERCENT);
    if (batch->zeros.sparse) {
        const Mask mask = batch->zeros.by_row;
        transpose_mask(rows, inputs, mask, batch->zeros.by_column);
        for (size_t word = 0; word < mask.words; word++) {
            uint64_t used = 0;
            for (int i = 0; i < rows; i++) used |= mask.bits[i * mask.words + word];
            batch->used[word] = used;
        }
    }
    const int64_t *end = order + (rows_left < 2 * (int64_t)rows ? rows_left : 2 * (int64_t)rows);
    batch->next = (Upcoming){order + rows, end, examples->x, inputs * sizeof(real), 0};
}
