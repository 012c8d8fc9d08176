/* Runs a formula over arrays: compiled if it has a built-in's structure, and else interpreted. */
#pragma once
#include "functions.h"
#include "kernels.h"

typedef void Builtin(size_t count, const real *scalars, vec *const *in, vec *const *out);

/* Generated at build time from the Python formulas: BUILTINS; OPERATIONS(F), which calls
 * F(number, arity, name) for each operation; and what optimizer.h needs of the built-in ones. */
#include "generated_formulas.h"

/* Each instruction runs over a block of vectors, so the cost of choosing it is shared. */
static void interpret(const Formula *f, const real *scalars, size_t count, vec *const *in,
                      vec *const *out) {
    vec constants[MAX_SCALARS], registers[MAX_REGISTERS][INTERPRETER_VECTORS];
    vec *values[MAX_ARRAYS + MAX_SCALARS + MAX_REGISTERS] = {0};
    const int first_register = f->inputs + f->scalars;
    for (int s = 0; s < f->scalars; s++) {
        constants[s] = splat(scalars[s]);
        values[f->inputs + s] = &constants[s];
    }
    for (int r = 0; r < MAX_REGISTERS; r++) values[first_register + r] = registers[r];

/* A scalar is read with a step of zero. */
#define STEP(number) (size_t)((number) < f->inputs || (number) >= first_register)
#define OPERAND(k) operands[k][i * steps[k]]
#define OPERANDS_1 OPERAND(0)
#define OPERANDS_2 OPERAND(0), OPERAND(1)
#define OPERANDS_4 OPERAND(0), OPERAND(1), OPERAND(2), OPERAND(3)
#define RUN(number, arity, name)                                                                   \
    case number:                                                                                   \
        for (size_t i = 0; i < block; i++) result[i] = op_##name(OPERANDS_##arity);                \
        break;

    for (size_t start = 0; start < count; start += INTERPRETER_VECTORS) {
        size_t block = count - start < INTERPRETER_VECTORS ? count - start : INTERPRETER_VECTORS;
        for (int k = 0; k < f->inputs; k++) values[k] = in[k] + start;
        for (const Instruction *next = f->code; next < f->code + f->instructions; next++) {
            const vec *operands[4];
            size_t steps[4];
            UNROLL for (int k = 0; k < 4; k++) {
                operands[k] = values[next->operands[k]];
                steps[k] = STEP(next->operands[k]);
            }
            vec *result = values[next->result];
            switch (next->operation) { OPERATIONS(RUN) }
        }
        /* Results are never inputs themselves, so an output may overwrite an input. */
        for (int k = 0; k < f->outputs; k++) {
            const vec *result = values[f->results[k]];
            size_t step = STEP(f->results[k]);
            for (size_t i = 0; i < block; i++) out[k][start + i] = result[i * step];
        }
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
