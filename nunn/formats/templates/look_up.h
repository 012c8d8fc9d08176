/* Each of `count` inputs has a table of lasts[k] + 1 rows, one table after another. A rank gives
 * the line between two rows. A level's number gives its row, and any other number the last. */
static inline void ${name}_look_up(const $real *table, const int *inputs, const int *lasts,
                                   int count, int size, int are_ranks, const double *x,
                                   double *y) {
    for (int k = 0; k < count; k++) {
        const double input = x[inputs[k]], last = lasts[k];
        int row;
        double share = 0;
        if (are_ranks) {
            const double rank = fmin(fmax(input, 0), last);
            row = (int)fmin(rank, last - 1);
            share = rank - row;
        } else {
            row = input >= -0.5 && input < last - 0.5 ? (int)(input + 0.5) : lasts[k];
        }
        const $real *low = table + row * size, *high = are_ranks ? low + size : low;
        for (int j = 0; j < size; j++)
            y[j] = (1 - share) * (double)low[j] + share * (double)high[j];
        table += (lasts[k] + 1) * size;
        y += size;
    }
}
