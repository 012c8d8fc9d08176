/* Dropout. Its masks are those of `Dropout.mask` in Python, a vector of units at a time. */
#pragma once
#include "kernels.h"
#include "layout.h"

typedef uint32_t draws __attribute__((vector_size(LANES * sizeof(uint32_t))));

/* MurmurHash3's finalizer, for a number or a vector of them. */
#define MIX(x) (x ^= x >> 16, x *= 0x85EBCA6Bu, x ^= x >> 13, x *= 0xC2B2AE35u, x ^= x >> 16)

/* Multiplies the activations and the slopes of `units` units, from `first` on, by their mask. */
static void drop_units(const Dropout *dropout, uint32_t step, int first_row, int rows, int first,
                       int units, Matrix a, Matrix slope) {
    const bits gain = (bits)splat((real)dropout->gain);
    const uint32_t threshold = dropout->threshold;
    const draws first_units = (draws){EACH_LANE(LANE_NUMBER, 0)} + (uint32_t)first;
    uint32_t step_key = dropout->key + step;
    MIX(step_key);
    for (int i = 0; i < rows; i++) {
        uint32_t row_key = step_key + (uint32_t)(first_row + i);
        MIX(row_key);
        vec *own_a = (vec *)(a.data + i * a.stride);
        vec *own_slope = (vec *)(slope.data + i * slope.stride);
        draws next = first_units + row_key;
        for (int j = 0; j < vectors_for(units); j++, next += LANES) {
            draws draw = next;
            MIX(draw);
            const vec mask = (vec)(__builtin_convertvector(draw >= threshold, bits) & gain);
            own_a[j] *= mask;
            own_slope[j] *= mask;
        }
    }
}
