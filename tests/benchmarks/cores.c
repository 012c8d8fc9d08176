/* Times a barrier, and a cache line that one core writes and another then reads. In nanoseconds:
 *
 *     cc -O2 -pthread -I backends/nunn_backends/c/src tests/benchmarks/cores.c && ./a.out
 */
#include "pool.c" /* first, for what it asks of the system headers */

#include <stdio.h>

enum { ROUNDS = 4000, MOST_LINES = 2048 };

typedef struct {
    _Alignas(64) long value;
} Line;

static Line written[2][MOST_LINES];
static volatile long sink;

typedef struct {
    int lines;
    bool crosses;
} Exchange;

static void exchange(void *context, int worker, int workers) {
    const Exchange *job = context;
    const Line *source = written[job->crosses ? 1 - worker : worker];
    long sum = 0;
    for (int round = 0; round < ROUNDS; round++) {
        for (int k = 0; k < job->lines; k++) written[worker][k].value = round;
        pool_barrier(worker, workers);
        for (int k = 0; k < job->lines; k++) sum += source[k].value;
        pool_barrier(worker, workers);
    }
    sink = sum;
}

static double nanoseconds(int lines, bool crosses) {
    const double start = now();
    pool_run(exchange, &(Exchange){lines, crosses}, 2, NULL, 0);
    return (now() - start) / ROUNDS * 1e9;
}

int main(void) {
    nanoseconds(0, false); /* starts the second thread */
    printf("barrier %.0f", nanoseconds(0, false) / 2);
    for (int lines = 32; lines <= MOST_LINES; lines *= 8)
        printf(", each of %d lines %.1f", lines,
               (nanoseconds(lines, true) - nanoseconds(lines, false)) / lines);
    puts("");
}
