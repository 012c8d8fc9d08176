/* One group's tile of a product. Each thread holds HEIGHT rows of one vector in registers.
 *
 * A small product has too few tiles to fill a GPU, so SLICES sets of threads also split its depth.
 * Their sums meet in shared memory, in a fixed order: there are no atomics. */
#define TILE_SIZE (TILE_ROWS * TILE_COLUMNS)
#define ACROSS (TILE_COLUMNS / WIDTH)

typedef struct {
    int rows, columns, row, column; /* of the whole product, and where this tile starts */
} Tile;

FUNCTION Tile tile_at(int group, int rows, int columns) {
    const int across = (columns + TILE_COLUMNS - 1) / TILE_COLUMNS;
    Tile tile = {rows, columns, group / across * TILE_ROWS, group % across * TILE_COLUMNS};
    return tile;
}

/* A[i][p] = a[i * a_row + p * a_step] and B[p][j] = b[p * b_step + j * b_column]. With `padded`,
 * b_column is 1 and B's rows are aligned whole vectors. Threads past an edge repeat the last row
 * or column, so the loop has no branches. */
FUNCTION void multiply_tile(SHARED_POINTER real *sums, Tile tile, int depth, GLOBAL const real *a,
                            int a_row, int a_step, GLOBAL const real *b, int b_step, int b_column,
                            bool padded) {
    const int column = THREAD % ACROSS * WIDTH, slice = THREAD / ACROSS % SLICES;
    const int row = THREAD / (ACROSS * SLICES) * HEIGHT;
    const int first = min(tile.column + column, (tile.columns - 1) / WIDTH * WIDTH);
    GLOBAL const real *a_rows[HEIGHT];
    vector own[HEIGHT];
#pragma unroll
    for (int i = 0; i < HEIGHT; i++) {
        a_rows[i] = a + (int64)min(tile.row + row + i, tile.rows - 1) * a_row;
        own[i] = zero_vector();
    }
#pragma unroll DEPTH_UNROLL
    for (int64 p = slice; p < depth; p += SLICES) {
        vector across;
        if (padded) {
            across = load_vector(b + p * b_step + first);
        } else {
#pragma unroll
            for (int j = 0; j < WIDTH; j++)
                ((real *)&across)[j] =
                    b[p * b_step + (int64)min(first + j, tile.columns - 1) * b_column];
        }
#pragma unroll
        for (int i = 0; i < HEIGHT; i++)
            own[i] = multiply_add(a_rows[i][p * a_step], across, own[i]);
    }
#pragma unroll
    for (int i = 0; i < HEIGHT; i++)
        store_vector(own[i], sums + slice * TILE_SIZE + (row + i) * TILE_COLUMNS + column);
    BARRIER;
}

FUNCTION real tile_sum(SHARED_POINTER const real *sums, int element) {
    real sum = sums[element];
    for (int slice = 1; slice < SLICES; slice++) sum += sums[slice * TILE_SIZE + element];
    return sum;
}

/* Runs the next statement for this thread's share of the tile's elements, at row i and column j. */
#define EACH_ELEMENT(tile)                                                                         \
    EACH(element, TILE_SIZE)                                                                       \
    for (int i = tile.row + element / TILE_COLUMNS, j = tile.column + element % TILE_COLUMNS,      \
             once = 1;                                                                             \
         once && i < tile.rows && j < tile.columns; once = 0)
