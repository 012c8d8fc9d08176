/* For a large batch: each row part takes some of its rows through the whole network, and stores
 * their gradient. Each then adds up and applies one slice of all those gradients. */
#pragma once
#include "passes.h"

INLINE int rows_of_a_part(const Network *net, int batch) {
    return (batch + net->row_parts - 1) / net->row_parts;
}

/* The sum goes into the part's own gradient, where no other part reads these parameters. */
static void update_with_sum(const Step *step, const Call *calls, size_t at, size_t end,
                            bool biases) {
    if (at >= end) return;
    real *answer = step->call->answer, *sums = answer ? answer : step->call->gradient;
    for (size_t j = at; j < end; j += LANES) {
        vec sum = load(calls[0].gradient + j);
        for (int part = 1; part < step->net->row_parts; part++)
            sum += load(calls[part].gradient + j);
        store(sums + j, sum);
    }
    if (!answer) update(step, sums + at, 1, at, end - at, biases);
}

INLINE size_t clamp(size_t value, size_t low, size_t high) {
    return value < low ? low : value > high ? high : value;
}

static void update_slice(const Step *step, const Call *calls, int part) {
    const Network *net = step->net;
    const size_t vectors = net->slot_size / LANES;
    const size_t first = vectors * part / net->row_parts * LANES;
    const size_t end = vectors * (part + 1) / net->row_parts * LANES;
    for (int layer = 0; layer < net->layers; layer++) {
        const Block *block = &share_of(step, 0, layer)->block;
        const size_t weights_at = clamp(block->weights_at, first, end);
        const size_t biases_at = clamp(block->biases_at, first, end);
        const size_t biases_end =
            clamp(block->biases_at + vectors_for(block->biases) * LANES, first, end);
        update_with_sum(step, calls, weights_at, biases_at, false);
        update_with_sum(step, calls, biases_at, biases_end, true);
    }
}

/* `context` has a call for each row part. */
static void run_row_parts(void *context, int worker, int workers) {
    const Call *calls = context;
    const Network *net = calls->net;
    const int rows = rows_of_a_part(net, calls->batch);
    for (int64_t number = calls->start; number < calls->end; number++) {
        for (int part = worker; part < net->row_parts; part += workers) {
            const Step step = start_step(&calls[part], 0, number, part * rows, rows);
            share_of(&step, 0, 0)->loss = step.rows ? forward_and_back(&step, 0, 1) : 0;
            if (!step.rows) memset(step.call->gradient, 0, net->slot_size * sizeof(real));
        }
        pool_barrier(worker, workers);
        for (int part = worker; part < net->row_parts; part += workers)
            update_slice(&(Step){.call = &calls[part], .net = net, .number = number}, calls, part);
        if (worker == 0) {
            double loss = 0;
            for (int part = 0; part < net->row_parts; part++) loss += calls[part].work.shares->loss;
            calls->losses[number] = loss;
        }
        pool_barrier(worker, workers);
    }
}
