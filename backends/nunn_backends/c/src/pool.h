/* A private thread pool. OpenMP would hang after a fork, and clashes with other runtimes. */
#pragma once

#include "kernels.h"

typedef void Job(void *context, int worker, int workers);

/* Runs `job`, which is `units` of work, with subnormals flushed, on `wanted` threads or on the
 * caller's alone. It runs alone when another caller has the pool or when that has proved faster,
 * so a job's result must not depend on `workers`. With no `pace`, it always asks for a team. */
void pool_run(Job *job, void *context, int wanted, Pace *pace, double units);

/* Waits for all of the job's workers. */
void pool_barrier(int worker, int workers);
