/* Zeros, with each example's values added to the rows under its ids. Each group owns `share` rows
 * and looks at every id, so that the sums have a fixed order and need no atomics. */
KERNEL run(ARRAY(const real, ids), ARRAY(const real, values), ARRAY(real, out), int count, int size,
           int slots, int examples, int share) {
    const int first = GROUP * share, end = first + share < count ? first + share : count;
    OPEN(out);
    EACH(j, size) {
        for (int row = first; row < end; row++) out[(int64)row * size + j] = 0;
        for (int64 i = 0; i < examples; i++)
            for (int slot = 0; slot < slots; slot++) {
                const int row = row_of_id(ids[ids_at + i * slots + slot], count);
                if (row >= first && row < end)
                    out[(int64)row * size + j] += values[values_at + i * size + j];
            }
    }
}
