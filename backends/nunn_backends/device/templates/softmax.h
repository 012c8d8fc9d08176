/* The largest of a row's logits, and the sum of exp(z - largest). */
FUNCTION void softmax_terms(SHARED_POINTER real *values, GLOBAL const real *z, int outputs,
                            real *top, real *total) {
    real largest = z[0], sum = 0;
    EACH(j, outputs) largest = op_maximum(largest, z[j]);
    *top = combine(values, largest, true);
    EACH(j, outputs) sum += exp(z[j] - *top);
    *total = combine(values, sum, false);
}
