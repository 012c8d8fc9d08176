/* Predictions from the logits, with a group for each row. */
KERNEL run(ARRAY(const real, z), ARRAY(real, out), ARRAY(const real, scaling), int outputs,
           int stride, int softmax SCALARS) {
    SHARED real values[THREADS];
    z += z_at + (int64)GROUP * stride, out += out_at + (int64)GROUP * outputs;
    real top, total;
    softmax_terms(values, z, outputs, &top, &total);
    EACH(j, outputs) {
        FORMULA
        if (softmax) out[j] = exp(z[j] - top) / total;
        SCALE(out[j], j, outputs);
    }
}
