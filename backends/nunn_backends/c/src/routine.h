/* Python's `Routine`. Threads take blocks of rows, and hold a block's numbers as [place][row].
 * They are doubles, so only those builds are called. The networks have their own kernels. */
#pragma once
#include <stdatomic.h>

#include "formula.h"
#include "layout.h"
#include "pool.h"

typedef struct {
    const Routine *routine;
    const double *x;
    int64_t rows, row_step, column_step; /* x[i][j] = x[i * row_step + j * column_step] */
    int height;                          /* of a block */
    double *out;
    char *scratch;
    atomic_llong next_row;
    atomic_bool finite;
} RoutineJob;

/* What each thread has to itself. */
typedef struct {
    int rows;
    real *numbers;
    real *arguments[MAX_ARRAYS]; /* of a formula: [term][row], for as many terms as fit */
    void *features, *results;    /* of a network: [row][unit], in its precision */
    void *for_networks;
} RoutineBuffers;

_Static_assert(INFER_ROWS <= ROUTINE_CHUNK, "a term's rows must fit");

static RoutineBuffers take_routine_buffers(Arena *arena, const Routine *routine, int height) {
    RoutineBuffers buffers = {.rows = height};
    const size_t rows = height;
    buffers.numbers = take(arena, routine->width * rows + LANES, sizeof(real));
    for (int k = 0; k < routine->arguments; k++)
        buffers.arguments[k] = take(arena, ROUTINE_CHUNK + LANES, sizeof(real));
    buffers.features = take(arena, routine->widest_input * rows, sizeof(double));
    buffers.results = take(arena, routine->widest_output * rows, sizeof(double));
    size_t most_bytes = 0;
    for (int n = 0; n < routine->network_count; n++) {
        const Network *net = routine->networks[n];
        const size_t bytes = net->kernels->infer_bytes(net, height, false, 1);
        if (bytes > most_bytes) most_bytes = bytes;
    }
    buffers.for_networks = take(arena, most_bytes, 1);
    return buffers;
}

/* Copies whole vectors. What runs over the end of one term is overwritten by the next. */
static void fill_arguments(const RoutineStep *step, const RoutineBuffers *buffers, int first,
                           int terms) {
    const size_t rows = buffers->rows;
    for (int k = 0; k < step->formula->inputs; k++) {
        real *to = buffers->arguments[k];
        if (k < step->source_count) {
            const int *sources = step->sources + (size_t)k * step->terms + first;
            for (int t = 0; t < terms; t++, to += rows)
                for (size_t i = 0; i < rows; i += LANES)
                    store(to + i, load(buffers->numbers + sources[t] * rows + i));
        } else {
            const size_t setting = k - step->source_count;
            const double *settings = step->settings + setting * step->terms + first;
            for (int t = 0; t < terms; t++, to += rows)
                for (size_t i = 0; i < rows; i += LANES) store(to + i, splat((real)settings[t]));
        }
        store(to, splat(1)); /* whatever lay there might be slow to take a sine of */
    }
}

static void add_terms(const RoutineStep *step, const RoutineBuffers *buffers) {
    const size_t rows = buffers->rows, whole = rows / LANES * LANES;
    const int most_terms = ROUTINE_CHUNK / buffers->rows;
    vec *const *arguments = (vec *const *)buffers->arguments;
    for (int first = 0; first < step->terms; first += most_terms) {
        const int terms = least(most_terms, step->terms - first);
        fill_arguments(step, buffers, first, terms);
        apply(step->formula, vectors_for(terms * buffers->rows), arguments, arguments);
        const real *term = buffers->arguments[0];
        for (int t = first; t < first + terms; t++, term += rows) {
            real *sum = buffers->numbers + step->places[t] * rows;
            for (size_t i = 0; i < whole; i += LANES)
                store(sum + i, load(sum + i) + load(term + i));
            for (size_t i = whole; i < rows; i++) sum[i] += term[i];
        }
    }
}

/* The search has no branch that depends on `x`, so several rows are in flight at once. */
INLINE double rank_of(double x, const double *knots, int ramps) {
    const double *low = knots;
    for (int left = ramps; left > 1; left -= left / 2) low += (low[left / 2] <= x) * (left / 2);
    const double share = (x - low[0]) / (low[1] - low[0]);
    return (double)(low - knots) + smaller(splat(1), larger(splat(0), splat((real)share)))[0];
}

static void add_ranks(const RoutineStep *step, const RoutineBuffers *buffers) {
    const size_t rows = buffers->rows;
    for (int t = 0; t < step->terms; t++) {
        const real *x = buffers->numbers + step->sources[t] * rows;
        real *rank = buffers->numbers + step->places[t] * rows;
        const double *knots = step->settings + step->first_knots[t];
        const int ramps = step->first_knots[t + 1] - step->first_knots[t] - 1;
        for (size_t i = 0; i < rows; i++) rank[i] += (real)rank_of(x[i], knots, ramps);
    }
}

/* As in `rank_of`, the search has no branch. */
INLINE const uint32_t *last_not_above(uint32_t hash, const uint32_t *low, int count) {
    for (int left = count; left > 1; left -= left / 2) low += (low[left / 2] <= hash) * (left / 2);
    return low;
}

static void hash_rows(const RoutineStep *step, int table, const RoutineBuffers *buffers,
                      uint32_t *hashes) {
    const size_t rows = buffers->rows;
    const uint32_t *multipliers = step->tables->multipliers + (size_t)table * step->source_count;
    memset(hashes, 0, rows * sizeof *hashes);
    for (int k = 0; k < step->source_count; k++) {
        const real *x = buffers->numbers + step->sources[k] * rows;
        if (!multipliers[k]) continue;
        for (size_t i = 0; i < rows; i++) {
            const float value = (float)x[i];
            const int32_t truncated = (int32_t)value;
            hashes[i] += multipliers[k] * (uint32_t)(truncated - ((float)truncated > value));
        }
    }
}

static void add_lookups(const RoutineStep *step, const RoutineBuffers *buffers) {
    const HashTables *tables = step->tables;
    const size_t rows = buffers->rows;
    uint32_t hashes[INFER_ROWS];
    for (int t = 0; t < tables->count; t++) {
        const int start = tables->starts[t], count = tables->starts[t + 1] - start;
        const int *places = step->places + t * tables->size;
        hash_rows(step, t, buffers, hashes);
        for (size_t i = 0; i < rows; i++) {
            const uint32_t *found = last_not_above(hashes[i], tables->hashes + start, count);
            const float *row = tables->rows + (found - tables->hashes) * tables->size;
            for (int j = 0; j < tables->size; j++)
                buffers->numbers[places[j] * rows + i] += *found == hashes[i] ? row[j] : 0;
        }
    }
}

static void run_routine_steps(const RoutineStep *steps, int count, const RoutineBuffers *buffers) {
    for (const RoutineStep *step = steps; step < steps + count; step++) {
        if (step->formula) add_terms(step, buffers);
        else if (step->tables) add_lookups(step, buffers);
        else add_ranks(step, buffers);
    }
}

static void copy_features(const Routine *routine, int network, const RoutineBuffers *buffers) {
    const size_t rows = buffers->rows, inputs = routine->networks[network]->inputs;
    const real *features = buffers->numbers + routine->features_at[network] * rows;
    void *x = buffers->features;
    for (size_t j = 0; j < inputs; j++) {
        const real *feature = features + j * rows;
        if (routine->is_double)
            for (size_t i = 0; i < rows; i++) ((double *)x)[i * inputs + j] = feature[i];
        else
            for (size_t i = 0; i < rows; i++) ((float *)x)[i * inputs + j] = (float)feature[i];
    }
}

INLINE bool reads_as_previous(const Routine *routine, int n) {
    return n > 0 && routine->features_at[n] == routine->features_at[n - 1] &&
           routine->networks[n]->inputs == routine->networks[n - 1]->inputs;
}

/* Returns false if a feature is not finite. */
static bool run_networks(const Routine *routine, const RoutineBuffers *buffers) {
    const size_t rows = buffers->rows;
    const Examples examples = {.rows = buffers->rows, .x = buffers->features};
    void *y = buffers->results;
    real *results = buffers->numbers + routine->results_at * rows;
    for (int n = 0; n < routine->network_count; n++) {
        const Network *net = routine->networks[n];
        const size_t outputs = net->sizes[net->layers];
        if (!reads_as_previous(routine, n)) copy_features(routine, n, buffers);
        if (net->kernels->infer(net, &examples, y, 1, buffers->for_networks) != DONE) return false;
        for (size_t j = 0; j < outputs; j++)
            for (size_t i = 0; i < rows; i++) {
                const size_t at = i * outputs + j;
                results[j * rows + i] = routine->is_double ? ((double *)y)[at] : ((float *)y)[at];
            }
        results += outputs * rows;
    }
    return true;
}

static void run_routine_block(RoutineJob *job, const RoutineBuffers *buffers, int64_t first) {
    const Routine *routine = job->routine;
    const int64_t rows = buffers->rows;
    real *numbers = buffers->numbers;
    const double *x = job->x + first * job->row_step;
    for (int64_t j = 0; j < routine->inputs; j++)
        for (int64_t i = 0; i < rows; i++)
            numbers[j * rows + i] = (real)x[i * job->row_step + j * job->column_step];
    memset(numbers + routine->inputs * rows, 0,
           (routine->width - routine->inputs) * rows * sizeof(real));

    run_routine_steps(routine->before, routine->before_count, buffers);
    if (!run_networks(routine, buffers)) job->finite = false;
    run_routine_steps(routine->after, routine->after_count, buffers);

    double *out = job->out + first * routine->output_count;
    for (int64_t i = 0; i < rows; i++)
        for (int j = 0; j < routine->output_count; j++)
            *out++ = numbers[routine->outputs[j] * rows + i];
}

static void run_routine_blocks(void *context, int worker, int workers) {
    (void)workers;
    RoutineJob *job = context;
    Arena arena = {job->scratch, 0};
    for (int earlier = 0; earlier < worker; earlier++)
        take_routine_buffers(&arena, job->routine, job->height);
    RoutineBuffers buffers = take_routine_buffers(&arena, job->routine, job->height);
    for (int64_t first; (first = atomic_fetch_add(&job->next_row, job->height)) < job->rows;) {
        buffers.rows = job->rows - first < job->height ? (int)(job->rows - first) : job->height;
        run_routine_block(job, &buffers, first);
    }
}

/* A block's numbers should stay in the L2 cache, and every thread should get a block. */
static int routine_height(const Routine *routine, int64_t rows, int threads) {
    const int cached = (int)(ROUTINE_BYTES / sizeof(real)) / routine->width;
    const int height = least(INFER_ROWS, most(1, cached / ROUTINE_ROWS) * ROUTINE_ROWS);
    const int64_t share = (rows + threads - 1) / threads;
    return share < height ? (int)share : height;
}

static size_t routine_bytes(const Routine *routine, int64_t rows, int threads) {
    Arena arena = {0};
    take_routine_buffers(&arena, routine, routine_height(routine, rows, threads));
    return threads * arena.used + 63;
}

static int run_routine(const Routine *routine, const double *x, int64_t rows, int by_column,
                       double *out, int threads, void *scratch) {
    RoutineJob job = {.routine = routine,
                      .x = x,
                      .rows = rows,
                      .row_step = by_column ? 1 : routine->inputs,
                      .column_step = by_column ? rows : 1,
                      .height = routine_height(routine, rows, threads),
                      .out = out,
                      .scratch = (char *)scratch + -(uintptr_t)scratch % 64,
                      .finite = true};
    pool_run(run_routine_blocks, &job, threads, NULL, 0);
    return job.finite ? DONE : NOT_FINITE;
}
