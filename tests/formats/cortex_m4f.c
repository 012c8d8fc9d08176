/* A bare program for QEMU's MPS2 board. It prints the bits of each output, and then the bytes of
 * stack that the calls used. */
#include "rows.h"
#include "sensors.h"

extern uint32_t _stack_top;
enum { WRITE_TEXT = 4, EXIT = 0x18, EXIT_WELL = 0x20026, PAINT = 0x5a5a5a5a, PAINTED_WORDS = 2000 };

static void ask_host(int request, const void *argument) {
    register int r0 __asm__("r0") = request;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

static void print(uint32_t word) {
    char text[10] = {[8] = '\n'};
    for (int k = 0; k < 8; k++) text[k] = "0123456789abcdef"[word >> (28 - 4 * k) & 15];
    ask_host(WRITE_TEXT, text);
}

static void (*volatile predict)(const float *, float *) = sensors_predict;

__attribute__((noinline)) static void run(void) {
    volatile uint32_t *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (int k = 1; k <= PAINTED_WORDS; k++) top[-k] = PAINT;
    for (unsigned row = 0; row < sizeof rows / sizeof *rows; row++) {
        static union {
            float values[SENSORS_OUTPUTS];
            uint32_t bits[SENSORS_OUTPUTS];
        } outputs;
        predict(rows[row], outputs.values);
        for (int k = 0; k < SENSORS_OUTPUTS; k++) print(outputs.bits[k]);
    }
    int depth = PAINTED_WORDS;
    while (top[-depth] == PAINT) depth--;
    print(4 * (uint32_t)depth);
}

void _start(void) {
    *(volatile uint32_t *)0xE000ED88 |= 0xF << 20; /* turns the floating-point unit on */
    run();
    ask_host(EXIT, (const void *)EXIT_WELL);
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void);
} vectors = {&_stack_top, _start};
