/* The gradient of an embedding's parameters: a group for each output, and then one for each gate.
 * Each sum has one owner, so there are no atomics. */
KERNEL run(ARRAY(const real, x), ARRAY(const int64, table), ARRAY(const real, gains),
           ARRAY(const real, parameters), ARRAY(const real, ungated), ARRAY(const real, delta),
           ARRAY(real, gradient), int rows, int outputs, int gates_at, int x_stride, int stride,
           real gate_gain SCALARS) {
    SHARED real values[THREADS];
    OPEN(x), OPEN(table), OPEN(gains), OPEN(parameters), OPEN(ungated), OPEN(delta), OPEN(gradient);
    GLOBAL const Output *all = (GLOBAL const Output *)table;
    const int gate_at = gates_at + GROUP - outputs;
    real of_gate = 0;
    if (GROUP < outputs) {
        const Output output = all[GROUP];
        const real factor = gains[GROUP] * (gate_gain * parameters[output.gate_at]);
        EACH(k, output.count) {
            real sum = 0;
            for (int64 i = 0; i < rows; i++) {
                const real input = x[i * x_stride + output.input];
                real piece = level_of(input, output.count) == k;
                if (output.is_rank) {
                    FORMULA
                }
                sum += piece * delta[i * stride + GROUP];
            }
            gradient[output.rows_at + k * output.size] = factor * sum;
        }
    } else {
        for (int j = 0; j < outputs; j++)
            if (all[j].gate_at == gate_at) EACH(i, rows) {
                    const int64 at = (int64)i * stride + j;
                    of_gate += delta[at] * ungated[at];
                }
    }
    of_gate = combine(values, of_gate, false);
    if (GROUP >= outputs && THREAD == 0) gradient[gate_at] = gate_gain * of_gate;
}
