/* A formula over a matrix. MATRICES declares its arrays, with a step of 0 to repeat an input. */
KERNEL run(int count, int columns MATRICES SCALARS) {
    EACH(k, min(CHUNK, count - GROUP * CHUNK)) {
        const int at = GROUP * CHUNK + k, i = at / columns, j = at % columns;
        FORMULA
    }
}
