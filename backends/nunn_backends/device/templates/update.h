/* The gradient aᵀ delta and the optimizer, for every layer's weights and biases in one launch.
 * A bias is a block of one row whose input is 1. With `keep`, the gradient is only stored. */
typedef struct {
    int64 end_group, a_at, a_stride, delta_at, rows, columns, stride, state_at, is_bias, ready;
} Block;

#ifdef CLIPPING
#define CLIPPING_ARGUMENTS , ARRAY(const real, square_sums), int square_sum_count SCALARS
#else
#define CLIPPING_ARGUMENTS
#endif

KERNEL run(ARRAY(const int64, table), ARRAY(const real, work), ARRAY(real, state),
           ARRAY(real, gradient), ARRAY(const real, scalars), int slot_size, int scalar_count,
           int batch, int keep CLIPPING_ARGUMENTS) {
    SHARED real sums[SLICES * TILE_SIZE];
    OPEN(table), OPEN(work), OPEN(state), OPEN(gradient), OPEN(scalars);
    GLOBAL const Block *next = (GLOBAL const Block *)table;
    int first_group = 0;
    while (GROUP >= next->end_group) first_group = (int)next++->end_group;
    const Block block = *next;
    const Tile tile = tile_at(GROUP - first_group, (int)block.rows, (int)block.columns);
    scalars += block.is_bias * scalar_count;
    multiply_tile(sums, tile, block.ready ? 0 : batch, work + block.a_at, 1, (int)block.a_stride,
                  work + block.delta_at, (int)block.stride, 1, true);
    real factor = 1;
#ifdef CLIPPING
    real sum_of_squares = 0;
    for (int k = 0; k < square_sum_count; k++) sum_of_squares += square_sums[square_sums_at + k];
    CLIPPING
#endif
    EACH_ELEMENT(tile) {
        const int64 at = block.state_at + i * block.stride + j;
        const real g = factor * (block.ready ? gradient[at] : tile_sum(sums, element));
        if (keep) {
            gradient[at] = g;
        } else {
            FORMULA
        }
    }
}
