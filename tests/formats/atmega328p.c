/* Prints the bits of each output for each row, through the serial port, and then stops simavr. */
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>

#include "tiny.h"

static void put(char letter) {
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = (uint8_t)letter;
}

static void print_outputs(const float *input) {
    float output[TINY_OUTPUTS];
    tiny_predict(input, output);
    for (int k = 0; k < TINY_OUTPUTS; k++) {
        uint32_t bits;
        memcpy(&bits, output + k, sizeof bits);
        for (int shift = 28; shift >= 0; shift -= 4) put("0123456789abcdef"[bits >> shift & 15]);
        put('\n');
    }
}

int main(void) {
    UCSR0B = _BV(TXEN0);
    const float rows[][TINY_INPUTS] = {
#include "rows.h"
    };
    for (size_t k = 0; k < sizeof rows / sizeof *rows; k++) print_outputs(rows[k]);
    cli();
    sleep_mode();
    return 0;
}
