#define _GNU_SOURCE /* for sched_getcpu */
#include "pool.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "float_mode.h"
#include "platform.h"

/* Times are in seconds. */
static const double SPIN_BEFORE_YIELD = 30e-6, SPIN_BEFORE_SLEEP = 200e-6;
/* The share of time that may be lost in trying the slower way. Missing a team costs more. */
static const double ALONE_TRIAL_SHARE = 0.01, TEAM_TRIAL_SHARE = 0.025;
static const double LONGEST_ALONE = 0.4;

enum { BARRIER_ROUNDS = 6 };
_Static_assert(1 << BARRIER_ROUNDS >= MAX_THREADS, "each round doubles what a worker knows");

typedef struct {
    _Alignas(128) atomic_uint barriers; /* that the one worker who writes here has reached */
} Signal;

typedef struct {
    _Alignas(128) atomic_uint jobs;  /* how many this worker has been given */
    _Alignas(128) unsigned barriers; /* that it has reached in this job */
    Signal signals[BARRIER_ROUNDS];
} Worker;

static struct {
    Worker workers[MAX_THREADS];
    _Alignas(128) atomic_uint finished; /* helpers */
    _Alignas(128) atomic_flag taken;
    Job *job;
    void *context;
    int team, helpers, callers_core;
    Monitor monitor;
} pool;

static int reached(atomic_uint *counter, unsigned goal) {
    return (int)(atomic_load_explicit(counter, memory_order_acquire) - goal) >= 0;
}

static int spin_briefly(atomic_uint *counter, unsigned goal) {
    for (int spins = 0; spins < 64; spins++) {
        if (reached(counter, goal)) return 1;
#if defined(__x86_64__)
        _mm_pause();
#elif defined(__aarch64__)
        __asm__ volatile("yield");
#endif
    }
    return 0;
}

/* Waits until `counter` reaches `goal`, or for `limit` if that is positive. */
static void await(atomic_uint *counter, unsigned goal, double limit) {
    if (spin_briefly(counter, goal)) return;
    const double start = now();
    while (!spin_briefly(counter, goal)) {
        const double waited = now() - start;
        if (limit > 0 && waited > limit) return;
        if (waited > SPIN_BEFORE_YIELD) yield_core(); /* the other thread may need this core */
    }
}

/* A dissemination barrier. No two workers write the same cache line, so its time grows only with
 * the logarithm of the team. In round k, each tells the one 2^k further on. */
void pool_barrier(int worker, int workers) {
    if (workers == 1) return;
    Worker *self = &pool.workers[worker];
    const unsigned count = ++self->barriers;
    for (int round = 0; 1 << round < workers; round++) {
        Worker *told = &pool.workers[(worker + (1 << round)) % workers];
        atomic_store_explicit(&told->signals[round].barriers, count, memory_order_release);
        await(&self->signals[round].barriers, count, 0);
    }
}

static void serve(void *argument) {
    Worker *self = argument;
    flush_subnormals();
    for (unsigned next = 1;; next++) {
        await(&self->jobs, next, SPIN_BEFORE_SLEEP);
        monitor_lock(&pool.monitor);
        while (!reached(&self->jobs, next)) monitor_sleep(&pool.monitor);
        monitor_unlock(&pool.monitor);
        leave_core(pool.callers_core);
        pool.job(pool.context, (int)(self - pool.workers), pool.team);
        atomic_fetch_add(&pool.finished, 1);
    }
}

/* A forked child has none of the parent's threads, so it starts from an empty pool. */
static void reset(void) {
    memset(&pool, 0, sizeof pool);
    monitor_open(&pool.monitor);
}

__attribute__((constructor)) static void start_up(void) {
    reset();
    after_fork(reset);
}

/* Returns the size of the team, which is smaller if the system refuses a thread. */
static int hire(int team) {
    while (pool.helpers + 1 < team) {
        if (!start_thread(&pool.workers[pool.helpers + 1])) return pool.helpers + 1;
        pool.helpers++;
    }
    return team;
}

/* Returns false if another caller has the pool. */
static bool run_together(Job *job, void *context, int wanted) {
    if (atomic_flag_test_and_set(&pool.taken)) return false;
    const int team = hire(wanted < MAX_THREADS ? wanted : MAX_THREADS);
    pool.job = job, pool.context = context, pool.team = team, pool.callers_core = current_core();
    for (Worker *worker = pool.workers; worker < pool.workers + team; worker++) {
        worker->barriers = 0;
        for (int round = 0; 1 << round < team; round++) worker->signals[round].barriers = 0;
    }
    atomic_store(&pool.finished, 0);
    monitor_lock(&pool.monitor);
    for (int worker = 1; worker < team; worker++) atomic_fetch_add(&pool.workers[worker].jobs, 1);
    monitor_unlock(&pool.monitor);
    monitor_wake_all(&pool.monitor);
    job(context, 0, team);
    await(&pool.finished, (unsigned)team - 1, 0);
    atomic_flag_clear(&pool.taken);
    return true;
}

/* A team loses to one thread when another process takes a core, or when its cores share no cache.
 * Neither can be known in advance, so both ways are timed. */
static void run_the_faster_way(Job *job, void *context, int wanted, Pace *pace, double units) {
    const bool team_leads = pace->alone == 0 || pace->together < pace->alone;
    const bool trial = pace->together > 0 && pace->until_trial <= 0;
    const double start = now();
    const bool together = team_leads != trial && run_together(job, context, wanted);
    if (!together) job(context, 0, 1);
    const double seconds = now() - start, cost = seconds / units;
    double *known = together ? &pace->together : &pace->alone;
    if (trial) {
        const double lost = seconds - units * (together ? pace->alone : pace->together);
        pace->until_trial = lost > 0 ? lost / (together ? TEAM_TRIAL_SHARE : ALONE_TRIAL_SHARE) : 0;
        /* A single stall of the whole machine must not keep the team idle for long. */
        const double longest = LONGEST_ALONE + 20 * units * pace->alone;
        if (together && pace->until_trial > longest) pace->until_trial = longest;
    }
    /* One slow job can be chance, so a new measurement is always followed by a few more. */
    pace->until_trial += trial || *known == 0 ? 4 * seconds : -seconds;
    *known = trial || *known == 0 ? cost : *known + (cost - *known) / 8;
}

void pool_run(Job *job, void *context, int wanted, Pace *pace, double units) {
    const FloatMode caller = flush_subnormals();
    if (wanted > 1 && pace) run_the_faster_way(job, context, wanted, pace, units);
    else if (wanted == 1 || !run_together(job, context, wanted)) job(context, 0, 1);
    restore_float_mode(caller);
}
