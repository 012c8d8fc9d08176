/* The interpreter of recordings. Python has ordered the calls, and said where threads must meet. */
#pragma once
#include <stdatomic.h>

#include "bags.h"
#include "dropout.h"
#include "matrix_calls.h"
#include "pool.h"

_Static_assert(RECORDING_BYTES >= PACK_BYTES + GAP_BYTES, "each thread has a pack of its own");

typedef struct {
    const Recording *recording;
    const Feed *feed;
    int64_t start, end; /* the steps that the pool is running now */
    atomic_bool saw_not_finite;
} Replay;

/* Returns whether the rows are finite. It asks for the next step's rows, which are far apart. */
static bool load_rows(const Replay *replay, const RecordedCall *call, int64_t step, Slice rows) {
    const Operand to = *call->outputs;
    const real *table = replay->feed->tables[call->table];
    const int64_t *order = replay->feed->rows + step * to.rows;
    const int64_t *next_order = step + 1 < replay->feed->steps ? order + to.rows : order;
    const int whole = to.columns / LANES * LANES;
    vec tainted = splat(0);
    for (int i = rows.first; i < rows.end; i++) {
        const real *from = table + order[i] * to.columns,
                   *next = table + next_order[i] * to.columns;
        real *row = row_in(&to, i);
        vec seen = splat(0);
        __builtin_prefetch(next + whole, 0, 2);
        __builtin_prefetch(next + whole + LANES - 1, 0, 2);
        for (int j = 0; j < whole; j += LANES) {
            if (j < 2 * LANES) __builtin_prefetch(next + j, 0, 2); /* the hardware does the rest */
            store(row + j, load(from + j));
            seen = taint(seen, load(from + j));
        }
        if (whole < to.columns) {
            const vec rest = load_first(from + whole, to.columns - whole);
            store(row + whole, rest);
            seen = taint(seen, rest);
        }
        tainted += seen;
    }
    return is_clean(tainted);
}

static void draw_mask(const RecordedCall *call, uint32_t step, Slice rows) {
    const Operand to = *call->outputs;
    const Dropout dropout = call->dropout;
    const vec gain = splat((real)dropout.gain);
    for (int i = rows.first; i < rows.end; i++) {
        const uint32_t key = row_key(&dropout, step, i);
        for (int j = 0; j < to.columns; j += LANES)
            store(row_in(&to, i) + j, mask_of(key, j, dropout.threshold, gain));
    }
}

static void store_unpadded(const Operand *from, Slice rows, real *to) {
    for (int i = rows.first; i < rows.end; i++)
        memcpy(to + (size_t)i * from->columns, row_in(from, i), from->columns * sizeof(real));
}

INLINE Matrix as_matrix(const Operand *operand) { return (Matrix){operand->data, operand->stride}; }

/* The embedding's kernels take it as a network that has nothing else. */
static void run_embedding(const RecordedCall *call) {
    const Operand *x = &call->inputs[0];
    const Network net = {.embedding = call->embedding,
                         .slot_size = embedding_size(call->embedding),
                         .state = call->inputs[1].data,
                         .tables = call->tables};
    if (call->kind == EMBED) {
        fill_tables(&net);
        embed(&net, x->data, x->stride, x->rows, as_matrix(call->outputs));
    } else {
        const Tables sums = take_tables(&(Arena){call->sums, 0}, call->embedding);
        embedding_gradient(&net, as_matrix(x), as_matrix(&call->inputs[2]), x->rows, sums,
                           call->outputs->data);
    }
}

_Static_assert((MAX_SLOTS + LANES) * sizeof(int32_t) <= PACK_BYTES, "a bag's ids fit in a pack");

/* The inputs are the table and the ids. */
static void gather_sum(const RecordedCall *call, Slice rows, int32_t *ids) {
    const Operand *table = &call->inputs[0], *slots = &call->inputs[1];
    for (int i = rows.first; i < rows.end; i++) {
        const int count = find_ids(row_in(slots, i), slots->columns, table->rows, ids);
        sum_rows(table->data, table->stride, ids, count, 1, row_in(call->outputs, i),
                 table->columns);
    }
}

/* The inputs are the ids and the values. It needs a team of one. */
static void scatter_add(const RecordedCall *call, int32_t *ids) {
    const Operand *slots = &call->inputs[0], *values = &call->inputs[1], *out = call->outputs;
    memset(out->data, 0, out->rows * out->stride * sizeof(real));
    for (int i = 0; i < slots->rows; i++) {
        const int count = find_ids(row_in(slots, i), slots->columns, out->rows, ids);
        add_to_rows(out->data, out->stride, ids, count, 1, row_in(values, i), out->columns);
    }
}

static void run_call(Replay *replay, const RecordedCall *call, int64_t step, Slice rows,
                     void *scratch) {
    const Feed *feed = replay->feed;
    const real *scalars = (const real *)feed->scalars + step * feed->scalar_count;
    switch (call->kind) {
    case LOAD_ROWS:
        if (!load_rows(replay, call, step, rows)) replay->saw_not_finite = true;
        break;
    case LOAD_SCALARS:
        memcpy(call->outputs->data, scalars, feed->scalar_count * sizeof(real));
        break;
    case DRAW_MASK: draw_mask(call, feed->first_step + (uint32_t)step, rows); break;
    case MULTIPLY: multiply_rows(call, rows, scratch); break;
    case MULTIPLY_HALF: multiply_half(call, rows, scratch); break;
    case MIRROR: mirror(call, rows); break;
    case MAP:
        scalars = call->scalars_at < 0 ? call->formula->values : scalars + call->scalars_at;
        if (call->repeats) map_in_blocks(call, rows, scalars, scratch);
        else map_straight(call, rows, scalars);
        break;
    case REDUCE: reduce_rows(call, rows); break;
    case TAKE: take_rows(call, rows); break;
    case GATHER_SUM: gather_sum(call, rows, scratch); break;
    case SCATTER_ADD: scatter_add(call, scratch); break;
    case STORE_RESULT:
        store_unpadded(call->inputs, rows,
                       (real *)feed->results + step * call->inputs->rows * call->inputs->columns);
        break;
    default: run_embedding(call);
    }
}

INLINE Slice slice_of(const RecordedCall *call, int worker, int workers) {
    const int64_t rows = call->kind == STORE_RESULT ? call->inputs->rows : call->outputs->rows;
    if (workers == 1) return (Slice){0, (int)rows};
    if (rows == 1) return (Slice){0, call->turn % workers == worker};
    return (Slice){(int)(rows * worker / workers), (int)(rows * (worker + 1) / workers)};
}

static void replay_steps(void *context, int worker, int workers) {
    Replay *replay = context;
    const Recording *recording = replay->recording;
    const RecordedCall *end = recording->calls + recording->call_count;
    void *scratch = (char *)recording->scratch + (size_t)worker * RECORDING_BYTES;
    for (int64_t step = replay->start; step < replay->end; step++) {
        for (const RecordedCall *call = recording->calls; call < end; call++) {
            if (call->waits) pool_barrier(worker, workers);
            const Slice rows = slice_of(call, worker, workers);
            if (rows.first < rows.end) run_call(replay, call, step, rows, scratch);
        }
        pool_barrier(worker, workers);
    }
}

static int replay(const Recording *recording, const Feed *feed) {
    Replay job = {.recording = recording, .feed = feed};
    /* Jobs are shorter until the pool has timed a team and one thread. */
    for (; job.start < feed->steps; job.start = job.end) {
        const bool is_timed = recording->pace->alone > 0 || recording->threads == 1;
        job.end = job.start + 1 + recording->steps_of_a_job / (is_timed ? 1 : 10);
        if (job.end > feed->steps) job.end = feed->steps;
        pool_run(replay_steps, &job, recording->threads, recording->pace,
                 (double)(job.end - job.start));
    }
    for (int k = 0; k < recording->change_count; k++) {
        const Change change = recording->changes[k];
        store_unpadded(change.copy, (Slice){0, change.copy->rows}, change.state);
    }
    return job.saw_not_finite ? NOT_FINITE : DONE;
}
