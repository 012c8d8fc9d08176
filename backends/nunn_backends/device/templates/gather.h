/* out[i] = from[order[i]], or from[i] without `shuffled`, with a group for each row.
 * NaN or infinity raises the flag. */
KERNEL run(ARRAY(const real, from), ARRAY(const int64, order), ARRAY(real, out), ARRAY(int, flag),
           ARRAY(const real, scaling), int columns, int out_stride, int shuffled) {
    from += from_at + (shuffled ? order[order_at + GROUP] : GROUP) * columns;
    out += out_at + (int64)GROUP * out_stride;
    bool finite = true;
    EACH(j, columns) {
        real value = from[j];
        finite &= isfinite(value);
        SCALE(value, j, columns);
        out[j] = value;
    }
    if (!finite) flag[flag_at] = 1;
}
