/* Runs a formula over arrays: compiled if it has a built-in's structure, and else interpreted. */
#pragma once
#include "functions.h"
#include "kernels.h"

typedef void Builtin(size_t count, const real *scalars, vec *const *in, vec *const *out);

/* Generated at build time from the Python formulas: BUILTINS; OPERATIONS(F), which calls
 * F(number, arity, name) for each operation; and what optimizer.h needs of the built-in ones. */
#include "generated_formulas.h"

/* Where a value's vectors lie for one block of a formula. One that is repeated has a step of 0. */
typedef struct {
    vec *at;
    size_t step;
} Place;

/* The interpreter's memory. Its user sets the places of the inputs and outputs for each block. */
typedef struct {
    Place places[2 * MAX_ARRAYS + MAX_SCALARS + MAX_REGISTERS];
    vec constants[MAX_SCALARS], registers[MAX_REGISTERS][INTERPRETER_VECTORS];
} Frame;

INLINE void open_frame(Frame *frame, const Formula *f, const real *scalars) {
    Place *place = frame->places + f->inputs + f->outputs;
    for (int s = 0; s < f->scalars; s++) {
        frame->constants[s] = splat(scalars[s]);
        *place++ = (Place){&frame->constants[s], 0};
    }
    for (int r = 0; r < f->registers; r++) *place++ = (Place){frame->registers[r], 1};
}

/* Each instruction runs over a block of vectors, so the cost of choosing it is shared. */
static void interpret_block(const Formula *f, const Place *places, size_t count) {
#define OPERAND(k) operands[k].at[i * operands[k].step]
#define OPERANDS_1 OPERAND(0)
#define OPERANDS_2 OPERAND(0), OPERAND(1)
#define OPERANDS_4 OPERAND(0), OPERAND(1), OPERAND(2), OPERAND(3)
#define RUN(number, arity, name)                                                                   \
    case number: {                                                                                 \
        Place operands[arity];                                                                     \
        UNROLL for (int k = 0; k < arity; k++) operands[k] = places[next->operands[k]];            \
        for (size_t i = 0; i < count; i++)                                                         \
            result.at[i * result.step] = op_##name(OPERANDS_##arity);                              \
        break;                                                                                     \
    }
    const Instruction *end = f->code + f->instructions;
    for (const Instruction *next = f->code; next < end; next++) {
        const Place result = places[next->result];
        switch (next->operation) { OPERATIONS(RUN) }
    }
    /* A result waits in a register if its output may be an input that was still needed. */
    for (int k = 0; k < f->outputs; k++) {
        if (f->results[k] == f->inputs + k) continue;
        const Place result = places[f->results[k]], out = places[f->inputs + k];
        for (size_t i = 0; i < count; i++) out.at[i * out.step] = result.at[i * result.step];
    }
}

static void interpret(const Formula *f, const real *scalars, size_t count, vec *const *in,
                      vec *const *out) {
    Frame frame;
    open_frame(&frame, f, scalars);
    for (size_t start = 0; start < count; start += INTERPRETER_VECTORS) {
        for (int k = 0; k < f->inputs; k++) frame.places[k] = (Place){in[k] + start, 1};
        for (int k = 0; k < f->outputs; k++)
            frame.places[f->inputs + k] = (Place){out[k] + start, 1};
        const size_t left = count - start;
        interpret_block(f, frame.places, left < INTERPRETER_VECTORS ? left : INTERPRETER_VECTORS);
    }
}

INLINE void apply_with(const Formula *f, const real *scalars, size_t count, vec *const *in,
                       vec *const *out) {
    if (f->builtin >= 0) BUILTINS[f->builtin](count, scalars, in, out);
    else interpret(f, scalars, count, in, out);
}

INLINE void apply(const Formula *f, size_t count, vec *const *in, vec *const *out) {
    apply_with(f, f->values, count, in, out);
}

/* Scales `count` vectors in place. They belong to the scaling's vectors from number `first` on. */
INLINE void apply_scaling(const Scaling *scaling, size_t first, size_t count, vec *values) {
    vec *arguments[] = {values, (vec *)scaling->center + first, (vec *)scaling->scale + first};
    apply(scaling->formula, count, arguments, &values);
}
