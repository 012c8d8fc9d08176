/* The loss and the output delta, with a group for each row. LOSS_INPUT is 0 if the formula reads
 * the logits, 1 for their softmax and 2 for its logarithm. */
KERNEL run(ARRAY(const real, z), ARRAY(const real, y), ARRAY(const real, weights),
           ARRAY(real, delta), ARRAY(real, losses), int rows, int outputs, int stride SCALARS) {
    SHARED real values[THREADS];
    z += z_at + (int64)GROUP * stride, delta += delta_at + (int64)GROUP * stride;
    y += y_at + (int64)GROUP * outputs;
    const real weight = weights[weights_at + GROUP], share = weight / rows;
    real top = 0, total = 1, row_loss = 0, slopes = 0;
    if (LOSS_INPUT) softmax_terms(values, z, outputs, &top, &total);
    EACH(j, outputs) {
        const real p = exp(z[j] - top) / total, t = y[j];
        const real u = LOSS_INPUT == 0 ? z[j] : LOSS_INPUT == 1 ? p : z[j] - top - log(total);
        real loss, slope;
        FORMULA
        row_loss += loss;
        slopes += delta[j] = LOSS_INPUT == 1 ? slope * share * p : slope * share;
    }
    if (LOSS_INPUT) {
        slopes = combine(values, slopes, false);
        EACH(j, outputs) delta[j] -= exp(z[j] - top) / total * slopes;
    }
    row_loss = combine(values, row_loss, false);
    if (THREAD == 0) losses[losses_at + GROUP] = row_loss * weight;
}
