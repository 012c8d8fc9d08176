/* Runs a grid on one core. A block's threads are coroutines, which take turns at each barrier. */
#include <stdbool.h>
#include <stdlib.h>
#include <ucontext.h>

enum { MOST_THREADS = 1024, STACK_BYTES = 1 << 16 };

unsigned block_number, thread_number;

static void *scheduler[5], *places[MOST_THREADS][5];
static bool has_ended[MOST_THREADS];
static unsigned made;
static void (*kernel)(const void *);
static const void *arguments;

__attribute__((noinline)) static void jump(void **place) { __builtin_longjmp(place, 1); }

__attribute__((noinline)) static void pass(void **from, void **to) {
    if (!__builtin_setjmp(from)) jump(to);
}

void barrier(void) { pass(places[thread_number], scheduler); }

static void serve(void) {
    for (;;) {
        barrier();
        kernel(arguments);
        has_ended[thread_number] = true;
    }
}

static void make_thread(void) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
    makecontext(&context, serve, 0);
    thread_number = made++;
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

/* Returns false if some threads of a block waited at a barrier that others never reached. */
bool run_grid(void (*function)(const void *), const void *packed, unsigned blocks, unsigned threads) {
    while (made < threads) make_thread();
    kernel = function, arguments = packed;
    for (block_number = 0; block_number < blocks; block_number++) {
        for (unsigned k = 0; k < threads; k++) has_ended[k] = false;
        for (unsigned ended = 0; ended < threads;) {
            /* Every other block runs backwards, so that a missing barrier shows. */
            for (unsigned k = 0; k < threads; k++) {
                thread_number = block_number % 2 ? threads - 1 - k : k;
                pass(scheduler, places[thread_number]);
                ended += has_ended[thread_number];
            }
            if (ended && ended < threads) return false;
        }
    }
    return true;
}
