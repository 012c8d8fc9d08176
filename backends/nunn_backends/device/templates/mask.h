/* A dropout's mask, with a group for each row. The cursor is followed by the first step's number.
 */
KERNEL run(ARRAY(real, out), ARRAY(const unsigned, cursor), int columns, int key, int threshold,
           real gain) {
    const unsigned step = cursor[cursor_at] + cursor[cursor_at + 1];
    out += out_at + (int64)GROUP * columns;
    EACH(j, columns) out[j] = is_kept(key, threshold, step, GROUP, j) ? gain : 0;
}
