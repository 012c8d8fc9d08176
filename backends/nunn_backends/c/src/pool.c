#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "float_mode.h"
#include "kernels.h"

/* Times are in seconds. */
static const double SPIN_BEFORE_YIELD = 30e-6, SPIN_BEFORE_SLEEP = 200e-6;
static const double FAIR_WAIT = 0.35; /* a team that waits for more of its time gains little */
static const double MAX_DEBT = 6e-3, SHORTEST_REST = 0.05, LONGEST_REST = 1.6;

typedef struct {
    _Alignas(128) atomic_uint jobs; /* how many this worker has been given */
    double waited;                  /* at barriers, in this job */
} Worker;

static struct {
    Worker workers[MAX_THREADS];
    _Alignas(128) atomic_uint arrivals; /* at barriers, over the whole job */
    _Alignas(128) atomic_uint finished; /* helpers */
    _Alignas(128) atomic_flag taken;
    Job *job;
    void *context;
    int team, helpers;
    /* Excess waiting builds a debt. Too much of it shrinks the team for a while. */
    double debt, rest, rest_ends;
    int rest_team;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
} pool;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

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

/* Waits until `counter` reaches `goal`, or for `limit` if that is positive. Returns how long. */
static double await(atomic_uint *counter, unsigned goal, double limit) {
    if (spin_briefly(counter, goal)) return 0;
    double start = now();
    while (!spin_briefly(counter, goal)) {
        double waited = now() - start;
        if (limit > 0 && waited > limit) break;
        if (waited > SPIN_BEFORE_YIELD) sched_yield(); /* the other thread may need this core */
    }
    return now() - start;
}

void pool_barrier(int worker, int workers) {
    if (workers == 1) return;
    unsigned before = atomic_fetch_add(&pool.arrivals, 1), team = (unsigned)workers;
    pool.workers[worker].waited += await(&pool.arrivals, (before / team + 1) * team, 0);
}

static void *serve(void *argument) {
    Worker *self = argument;
    flush_subnormals();
    for (unsigned next = 1;; next++) {
        await(&self->jobs, next, SPIN_BEFORE_SLEEP);
        pthread_mutex_lock(&pool.mutex);
        while (!reached(&self->jobs, next)) pthread_cond_wait(&pool.wake, &pool.mutex);
        pthread_mutex_unlock(&pool.mutex);
        pool.job(pool.context, (int)(self - pool.workers), pool.team);
        atomic_fetch_add(&pool.finished, 1);
    }
    return NULL;
}

/* A forked child has none of the parent's threads, so it starts from an empty pool. */
static void reset(void) {
    memset(&pool, 0, sizeof pool);
    pthread_mutex_init(&pool.mutex, NULL);
    pthread_cond_init(&pool.wake, NULL);
}

__attribute__((constructor)) static void start_up(void) {
    reset();
    pthread_atfork(NULL, NULL, reset);
}

/* Returns the size of the team, which is smaller if the system refuses a thread. */
static int hire(int team) {
    while (pool.helpers + 1 < team) {
        sigset_t all, callers;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &callers); /* signals belong to Python's threads */
        pthread_t thread;
        int failed = pthread_create(&thread, NULL, serve, &pool.workers[pool.helpers + 1]);
        pthread_sigmask(SIG_SETMASK, &callers, NULL);
        if (failed) return pool.helpers + 1;
        pthread_detach(thread);
        pool.helpers++;
    }
    return team;
}

/* When another process takes a core, everyone waits for the thread that shares it. */
static void judge_crowding(int team, double start, double end) {
    double longest = 0;
    for (int worker = 0; worker < team; worker++)
        if (pool.workers[worker].waited > longest) longest = pool.workers[worker].waited;
    pool.debt += longest - FAIR_WAIT * (end - start);
    if (pool.debt < 0) pool.debt = 0;
    if (pool.debt < MAX_DEBT) return;
    int relapse = end < pool.rest_ends + 4 * SHORTEST_REST;
    pool.rest = !relapse ? SHORTEST_REST : pool.rest < LONGEST_REST ? 2 * pool.rest : pool.rest;
    pool.rest_ends = end + pool.rest;
    pool.rest_team = team / 2;
    pool.debt = 0;
}

static void run_team(Job *job, void *context, int team) {
    double start = now();
    pool.job = job, pool.context = context, pool.team = team;
    atomic_store(&pool.arrivals, 0);
    atomic_store(&pool.finished, 0);
    for (int worker = 0; worker < team; worker++) pool.workers[worker].waited = 0;
    pthread_mutex_lock(&pool.mutex);
    for (int worker = 1; worker < team; worker++) atomic_fetch_add(&pool.workers[worker].jobs, 1);
    pthread_mutex_unlock(&pool.mutex);
    pthread_cond_broadcast(&pool.wake);
    job(context, 0, team);
    pool.workers[0].waited += await(&pool.finished, (unsigned)team - 1, 0);
    judge_crowding(team, start, now());
}

void pool_run(Job *job, void *context, int wanted) {
    FloatMode caller = flush_subnormals();
    int team = 1;
    if (wanted > 1 && !atomic_flag_test_and_set(&pool.taken)) {
        team = wanted < MAX_THREADS ? wanted : MAX_THREADS;
        if (now() < pool.rest_ends && pool.rest_team < team) team = pool.rest_team;
        team = hire(team);
        if (team > 1) run_team(job, context, team);
        atomic_flag_clear(&pool.taken);
    }
    if (team == 1) job(context, 0, 1);
    restore_float_mode(caller);
}
