/* All that the thread pool needs from the operating system. */
#pragma once
#include <stdbool.h>

static double now(void);                    /* in seconds, from any fixed moment */
static void yield_core(void);               /* to any other thread that is waiting for it */
static bool start_thread(void *argument);   /* which calls serve(argument), and never ends */
static void after_fork(void (*call)(void)); /* in the child */
static void serve(void *argument);

#if defined(_WIN32)
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

/* A lock, and a place to sleep until what it guards has changed. */
typedef struct {
    SRWLOCK lock;
    CONDITION_VARIABLE change;
} Monitor;

static void monitor_open(Monitor *m) { *m = (Monitor){SRWLOCK_INIT, CONDITION_VARIABLE_INIT}; }
static void monitor_lock(Monitor *m) { AcquireSRWLockExclusive(&m->lock); }
static void monitor_unlock(Monitor *m) { ReleaseSRWLockExclusive(&m->lock); }
static void monitor_wake_all(Monitor *m) { WakeAllConditionVariable(&m->change); }
static void monitor_sleep(Monitor *m) {
    SleepConditionVariableSRW(&m->change, &m->lock, INFINITE, 0);
}

static double now(void) {
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    return (double)ticks.QuadPart / (double)frequency.QuadPart;
}

static void yield_core(void) { SwitchToThread(); }

static DWORD WINAPI thread_main(void *argument) {
    serve(argument);
    return 0;
}

static bool start_thread(void *argument) {
    const HANDLE thread = CreateThread(NULL, 0, thread_main, argument, 0, NULL);
    if (thread) CloseHandle(thread);
    return thread != NULL;
}

static void after_fork(void (*call)(void)) { (void)call; }

#else
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t change;
} Monitor;

static void monitor_open(Monitor *m) {
    pthread_mutex_init(&m->lock, NULL);
    pthread_cond_init(&m->change, NULL);
}
static void monitor_lock(Monitor *m) { pthread_mutex_lock(&m->lock); }
static void monitor_unlock(Monitor *m) { pthread_mutex_unlock(&m->lock); }
static void monitor_wake_all(Monitor *m) { pthread_cond_broadcast(&m->change); }
static void monitor_sleep(Monitor *m) { pthread_cond_wait(&m->change, &m->lock); }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void yield_core(void) { sched_yield(); }

static void *thread_main(void *argument) {
    serve(argument);
    return NULL;
}

static bool start_thread(void *argument) {
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers); /* signals belong to Python's threads */
    pthread_t thread;
    const bool started = pthread_create(&thread, NULL, thread_main, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    if (started) pthread_detach(thread);
    return started;
}

static void after_fork(void (*call)(void)) { pthread_atfork(NULL, NULL, call); }
#endif

#if defined(__linux__)
static int current_core(void) { return sched_getcpu(); }

/* With no idle core, Linux wakes a helper on its caller's, and leaves it there. That happens after
 * every NumPy product, whose BLAS threads go on spinning for a while. */
static void leave_core(int core) {
    cpu_set_t allowed, others;
    if (core < 0 || core != current_core() || sched_getaffinity(0, sizeof allowed, &allowed))
        return;
    others = allowed;
    CPU_CLR(core, &others);
    if (sched_setaffinity(0, sizeof others, &others) == 0)
        sched_setaffinity(0, sizeof allowed, &allowed);
}
#else
static int current_core(void) { return -1; }
static void leave_core(int core) { (void)core; }
#endif
