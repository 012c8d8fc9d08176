/* A private thread pool. OpenMP would hang after a fork, and clashes with other runtimes. */
#pragma once

typedef void Job(void *context, int worker, int workers);

/* Runs `job` on up to `wanted` threads, the caller's included, with subnormals flushed. It uses
 * fewer when another caller has the pool or the cores are crowded, so a job's result must not
 * depend on `workers`. */
void pool_run(Job *job, void *context, int wanted);

/* Waits for all of the job's workers. */
void pool_barrier(int worker, int workers);
