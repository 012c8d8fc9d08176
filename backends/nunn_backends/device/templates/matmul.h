/* c = A B, plus a row of biases if `has_bias`, for matrices that are not padded or aligned. */
KERNEL run(ARRAY(const real, a), ARRAY(const real, b), ARRAY(const real, bias), ARRAY(real, c),
           int has_bias, int rows, int depth, int columns, int a_row, int a_step, int b_step,
           int b_column) {
    SHARED real sums[SLICES * TILE_SIZE];
    OPEN(a), OPEN(b), OPEN(bias), OPEN(c);
    const Tile tile = tile_at(GROUP, rows, columns);
    multiply_tile(sums, tile, depth, a, a_row, a_step, b, b_step, b_column, false);
    EACH_ELEMENT(tile)
    c[(int64)i * columns + j] = tile_sum(sums, element) + (has_bias ? bias[j] : 0);
}
