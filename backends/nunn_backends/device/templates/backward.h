/* before = (delta Wᵀ) * SLOPE, which is `slope[at]` or, before the first layer, 1. With `ready`, a
 * library has already left the product in `before`. */
KERNEL run(ARRAY(const real, delta), ARRAY(const real, w), ARRAY(const real, slope),
           ARRAY(real, before), int rows, int inputs, int outputs, int before_stride, int stride,
           int ready) {
    SHARED real sums[SLICES * TILE_SIZE];
    OPEN(delta), OPEN(w), OPEN(slope), OPEN(before);
    const Tile tile = tile_at(GROUP, rows, inputs);
    multiply_tile(sums, tile, ready ? 0 : outputs, delta, stride, 1, w, 1, stride, false);
    EACH_ELEMENT(tile) {
        const int64 at = (int64)i * before_stride + j;
        before[at] = (ready ? before[at] : tile_sum(sums, element)) * SLOPE;
    }
}
