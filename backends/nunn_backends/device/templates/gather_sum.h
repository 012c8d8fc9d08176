/* The sum of the table's rows under an example's ids, with a group for each example. */
KERNEL run(ARRAY(const real, table), ARRAY(const real, ids), ARRAY(real, out), int count, int size,
           int slots) {
    ids += ids_at + (int64)GROUP * slots;
    EACH(j, size) {
        real sum = 0;
        for (int slot = 0; slot < slots; slot++) {
            const int row = row_of_id(ids[slot], count);
            if (row >= 0) sum += table[table_at + (int64)row * size + j];
        }
        out[out_at + (int64)GROUP * size + j] = sum;
    }
}
