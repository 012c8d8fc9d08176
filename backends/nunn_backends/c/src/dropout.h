/* Dropout. Its masks are those of `Dropout.mask` in Python, a vector of units at a time. */
#pragma once
#include "kernels.h"
#include "layout.h"

typedef uint32_t draws __attribute__((vector_size(LANES * sizeof(uint32_t))));

/* MurmurHash3's finalizer, for a number or a vector of them. */
#define MIX(x) (x ^= x >> 16, x *= 0x85EBCA6Bu, x ^= x >> 13, x *= 0xC2B2AE35u, x ^= x >> 16)

INLINE uint32_t row_key(const Dropout *dropout, uint32_t step, int row) {
    uint32_t key = dropout->key + step;
    MIX(key);
    key += (uint32_t)row;
    MIX(key);
    return key;
}

/* The mask of a row's units from `first` on. */
INLINE vec mask_of(uint32_t key, int first, uint32_t threshold, vec gain) {
    draws draw = (draws){EACH_LANE(LANE_NUMBER, 0)} + (key + (uint32_t)first);
    MIX(draw);
    return (vec)(__builtin_convertvector(draw >= threshold, bits) & (bits)gain);
}

/* Multiplies the activations and the slopes of `units` units, from `first` on, by their mask. */
static void drop_units(const Dropout *given, uint32_t step, int first_row, int rows, int first,
                       int units, Matrix a, Matrix slope) {
    const Dropout dropout = *given;
    const vec gain = splat((real)dropout.gain);
    for (int i = 0; i < rows; i++) {
        const uint32_t key = row_key(&dropout, step, first_row + i);
        vec *own_a = (vec *)(a.data + i * a.stride);
        vec *own_slope = (vec *)(slope.data + i * slope.stride);
        for (int j = 0; j < vectors_for(units); j++) {
            const vec mask = mask_of(key, first + j * LANES, dropout.threshold, gain);
            own_a[j] *= mask;
            own_slope[j] *= mask;
        }
    }
}
