/* Whole epochs, in jobs for the pool. */
#pragma once
#include "clip.h"
#include "row_parts.h"

static void run_steps(void *context, int worker, int workers) {
    const Call *call = context;
    const Network *net = call->net;
    for (int64_t number = call->start; number < call->end; number++) {
        Step step = start_step(call, worker, number, 0, call->batch);
        const double loss = forward_and_back(&step, worker, workers);
        if (worker == 0) call->losses[number] = loss;
        if (net->clipping && !call->answer) {
            EACH_PART measure_gradient(&step, part);
            pool_barrier(worker, workers);
            const real factor = clipping_factor(&step);
            EACH_PART update_part(&step, part, call->gradient, factor);
        }
        step.number++; /* deferred updates are applied up to this step */
        if (step.number == call->steps) EACH_PART catch_up(&step, share_of(&step, part, 0), true);
    }
}

/* Gives each row part a copy of `call`, with a workspace of its own. */
static Call *take_calls(Arena *arena, Call call, bool is_sparse) {
    const Network *net = call.net;
    Call *calls = take(arena, net->row_parts, sizeof(Call));
    for (int part = 0; part < net->row_parts; part++) {
        call.work = take_workspace(arena, net, rows_of_a_part(net, call.batch), is_sparse);
        call.gradient = call.answer && net->row_parts == 1 ? call.answer : call.work.gradient;
        if (calls) calls[part] = call;
    }
    return calls;
}

static size_t train_bytes(const Network *net, int batch, int is_sparse) {
    Arena arena = {0};
    take_calls(&arena, (Call){.net = net, .batch = batch}, is_sparse);
    return arena.used;
}

INLINE int team_of(const Network *net) { return net->parts * net->row_parts / net->turns; }

/* Jobs of some milliseconds let the pool change the team as other programs come and go. They are
 * shorter until it has timed both ways. */
static int64_t steps_of_a_job(const Network *net, int batch) {
    const double work = net->training->alone > 0 || team_of(net) == 1 ? 1e7 : 1e6;
    return 1 + (int64_t)(work * LANES / ((double)dense_size(net) * (batch + 4)));
}

static int train(const Network *net, const Examples *examples, const int64_t *order, int64_t rows,
                 int batch, uint32_t first_step, const void *scalars, double *losses,
                 void *gradient, void *scratch) {
    bool outside = false;
    for (int64_t i = 0; i < rows; i++) outside |= (uint64_t)order[i] >= (uint64_t)examples->rows;
    if (outside) return NO_SUCH_ROW;
    const int64_t steps = (rows + batch - 1) / batch;
    const Call call = {.net = net,
                       .examples = examples,
                       .order = order,
                       .rows = rows,
                       .steps = steps,
                       .batch = batch,
                       .first_step = first_step,
                       .scalars = scalars,
                       .losses = losses,
                       .answer = gradient,
                       .is_narrow = is_narrow(net, examples)};
    Call *calls = take_calls(&(Arena){scratch, 0}, call, examples->starts);
    if (net->bags) clear_bag_work(net, &calls->work.bags);
    Job *job = net->row_parts > 1 ? run_row_parts : run_steps;
    for (; calls->start < steps; calls->start = calls->end) {
        calls->end = calls->start + steps_of_a_job(net, batch);
        if (calls->end > steps) calls->end = steps;
        const double units = (double)(calls->end - calls->start);
        pool_run(job, calls, team_of(net), net->training, units);
    }
    for (const Call *each = calls; each < calls + net->row_parts; each++)
        for (int worker = 0; worker < net->parts; worker++)
            if (!each->work.threads[worker].batch.finite) return NOT_FINITE;
    return DONE;
}
