/* Made by nunn. Call ${name}_predict, at the end of this file, and link with -lm. */
#ifndef ${NAME}_NUNN_H
#define ${NAME}_NUNN_H
#include <math.h>
#include <string.h>

#define ${NAME}_INPUTS $inputs
#define ${NAME}_OUTPUTS $outputs

$define_operations

/* y = W x + b, where W is [inputs][outputs]. Sums are doubles, whatever the weights are. */
static inline void ${name}_layer(const $real *w, const $real *b, int inputs, int outputs,
                                 const double *x, double *y) {
    for (int j = 0; j < outputs; j++) y[j] = (double)b[j];
    for (int i = 0; i < inputs; i++, w += outputs)
        for (int j = 0; j < outputs; j++) y[j] += x[i] * (double)w[j];
}

/* Scales y so that it sums to 1. */
static inline void ${name}_normalize(double *y, int count) {
    double total = 0;
    for (int j = 0; j < count; j++) total += y[j];
    for (int j = 0; j < count; j++) y[j] /= total;
}

static inline void ${name}_softmax(const double *x, double *y, int count) {
    double top = x[0];
    for (int j = 1; j < count; j++) top = x[j] > top ? x[j] : top;
    for (int j = 0; j < count; j++) y[j] = exp(x[j] - top);
    ${name}_normalize(y, count);
}

$definitions
$predict
$undefine_operations
#endif
