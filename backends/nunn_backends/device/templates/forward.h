#ifdef DROPOUT
#define DROPOUT_ARGUMENTS , ARRAY(const unsigned, step), int key, int threshold, real gain
#else
#define DROPOUT_ARGUMENTS
#endif

/* a = f(x W + b) and its slope. W is [inputs + 1][stride], with the bias last. With `ready`, a
 * library has already left x W in `a`. */
KERNEL run(ARRAY(const real, x), ARRAY(const real, w), ARRAY(real, a), ARRAY(real, slope), int rows,
           int inputs, int outputs, int x_stride, int stride, int ready DROPOUT_ARGUMENTS SCALARS) {
    SHARED real sums[SLICES * TILE_SIZE];
    OPEN(x), OPEN(w), OPEN(a), OPEN(slope);
    const Tile tile = tile_at(GROUP, rows, outputs);
    multiply_tile(sums, tile, ready ? 0 : inputs, x, x_stride, 1, w, stride, 1, true);
    EACH_ELEMENT(tile) {
        const int64 at = (int64)i * stride + j;
        const real z = (ready ? a[at] : tile_sum(sums, element)) + w[(int64)inputs * stride + j];
        FORMULA
#ifdef DROPOUT
        const real mask = is_kept(key, threshold, step[step_at], i, j) ? gain : 0;
        a[at] *= mask;
        slope[at] *= mask;
#endif
    }
}
