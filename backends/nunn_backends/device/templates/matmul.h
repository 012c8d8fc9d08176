/* c = A B, for matrices that are neither padded nor aligned. */
KERNEL run(ARRAY(const real, a), ARRAY(const real, b), ARRAY(real, c), int rows, int depth,
           int columns, int a_row, int a_step, int b_step, int b_column) {
    SHARED real sums[SLICES * TILE_SIZE];
    OPEN(a), OPEN(b), OPEN(c);
    const Tile tile = tile_at(GROUP, rows, columns);
    multiply_tile(sums, tile, depth, a, a_row, a_step, b, b_step, b_column, false);
    EACH_ELEMENT(tile) c[(int64)i * columns + j] = tile_sum(sums, element);
}
