/* An embedding's outputs before and after their gates, with a group for each row. */
KERNEL run(ARRAY(const real, x), ARRAY(const int64, table), ARRAY(const real, gains),
           ARRAY(const real, parameters), ARRAY(real, ungated), ARRAY(real, out), int outputs,
           int x_stride, int stride, real gate_gain SCALARS) {
    OPEN(table), OPEN(gains), OPEN(parameters);
    x += x_at + (int64)GROUP * x_stride;
    ungated += ungated_at + (int64)GROUP * stride, out += out_at + (int64)GROUP * stride;
    EACH(j, outputs) {
        const Output output = ((GLOBAL const Output *)table)[j];
        GLOBAL const real *rows = parameters + output.rows_at;
        const real input = x[output.input];
        real value = output.count ? 0 : input;
        if (output.is_rank) {
            for (int k = 0; k < output.count; k++) {
                real piece;
                FORMULA
                value += piece * rows[k * output.size];
            }
        } else if (output.count && level_of(input, output.count) < output.count) {
            value = rows[level_of(input, output.count) * output.size];
        }
        ungated[j] = value *= gains[j];
        out[j] = value * (gate_gain * parameters[output.gate_at]);
    }
}
