/* Applies an optimizer to the state. A built-in one works in registers. */
#pragma once
#include "formula.h"

/* Some rows of parameters, with their moments. Row i's gradient is factors[i] times `gradient`,
 * which is all that one example gives a layer. A stored gradient is one long row. */
typedef struct {
    real *parameters;
    size_t slot_size, stride;
    int rows;
    size_t vectors; /* in a row */
    const real *gradient, *factors;
} Update;

/* These have a constant `number`, so that the compiler sees one formula. */
#define EACH_SLOT UNROLL for (int slot = 0; slot < SLOTS[number]; slot++)

INLINE void splat_scalars(const int number, const real *scalars, vec *splats) {
    UNROLL for (int k = 0; k < SCALARS[number]; k++) splats[k] = splat(scalars[k]);
}

INLINE void update_built_in(const int number, Update u, const real *scalars) {
    vec splats[MOST_SCALARS], state[MOST_SLOTS];
    splat_scalars(number, scalars, splats);
    for (int i = 0; i < u.rows; i++, u.parameters += u.stride) {
        const vec factor = splat(u.factors[i]);
        for (size_t j = 0; j < u.vectors * LANES; j += LANES) {
            EACH_SLOT state[slot] = load(u.parameters + slot * u.slot_size + j);
            optimizer_step(number, factor * load(u.gradient + j), state, splats);
            EACH_SLOT store(u.parameters + slot * u.slot_size + j, state[slot]);
        }
    }
}

static void update_interpreted(const Formula *f, const Update *u, const real *scalars) {
    vec gradient[UPDATE_VECTORS], *arrays[MAX_ARRAYS] = {gradient};
    for (int i = 0; i < u->rows; i++)
        for (size_t first = 0; first < u->vectors; first += UPDATE_VECTORS) {
            const size_t left = u->vectors - first;
            const size_t count = left < UPDATE_VECTORS ? left : UPDATE_VECTORS;
            for (size_t j = 0; j < count; j++)
                gradient[j] = u->gradient ? u->factors[i] * load(u->gradient + (first + j) * LANES)
                                          : splat(0);
            for (int slot = 0; slot < f->outputs; slot++)
                arrays[1 + slot] =
                    (vec *)(u->parameters + slot * u->slot_size + i * u->stride) + first;
            apply_with(f, scalars, count, arrays, arrays + 1);
        }
}

static void apply_update(const Formula *f, const Update *u, const real *scalars) {
    switch (f->builtin) {
#define UPDATE(number)                                                                             \
    case number: update_built_in(number, *u, scalars); break;
        OPTIMIZERS(UPDATE)
    default: update_interpreted(f, u, scalars);
    }
}

/* `width` vectors stay in registers through all the steps. Some optimizers come to rest once
 * their moments have decayed to zero. */
INLINE void defer_vectors(const int number, const int width, real *parameters, size_t slot_size,
                          const real *scalars, int64_t steps) {
#define EACH_HELD UNROLL for (int j = 0; j < width; j++)
    if (width * SLOTS[number] > DEFERRED_REGISTERS) return;
    vec splats[MOST_SCALARS], held[DEFERRED_REGISTERS][MOST_SLOTS];
    EACH_HELD EACH_SLOT held[j][slot] = load(parameters + slot * slot_size + j * LANES);
    for (int64_t step = 1; step <= steps; step++, scalars += 2 * SCALARS[number]) {
        splat_scalars(number, scalars, splats);
        EACH_HELD optimizer_step(number, splat(0), held[j], splats);
        if (COMES_TO_REST[number] && step % STEPS_BETWEEN_LOOKS == 0) {
            bits moments = {0};
            EACH_HELD EACH_SLOT if (slot) moments |= (bits)held[j][slot];
            if (!nonzero_lanes((vec)moments)) break;
        }
    }
    EACH_HELD EACH_SLOT store(parameters + slot * slot_size + j * LANES, held[j][slot]);
}

INLINE void defer_built_in(const int number, const Update *u, const real *scalars, int64_t steps) {
    const size_t widest = DEFERRED_REGISTERS / SLOTS[number];
    for (size_t first = 0; first < u->vectors; first += widest) {
        real *parameters = u->parameters + first * LANES;
        switch (u->vectors - first < widest ? u->vectors - first : widest) {
#define DEFER_VECTORS(width)                                                                       \
    case width: defer_vectors(number, width, parameters, u->slot_size, scalars, steps); break;
            UP_TO_12(DEFER_VECTORS)
        }
    }
}

_Static_assert(DEFERRED_REGISTERS <= 2 * 12, "every width needs a case");

/* `steps` updates of one row with no gradient. `scalars` is [step][weights or biases][scalar]. */
static void apply_deferred(const Formula *f, const Update *u, const real *scalars, int64_t steps) {
    switch (f->builtin) {
#define DEFER(number)                                                                              \
    case number: defer_built_in(number, u, scalars, steps); break;
        OPTIMIZERS(DEFER)
    default:
        for (int64_t step = 0; step < steps; step++)
            update_interpreted(f, u, scalars + 2 * step * f->scalars);
    }
}
