/* One output of an embedding. A plain one has a count of 0. The offsets are among the embedding's
 * parameters. FORMULA gives a rank's `piece` number `k`, from its `input`. */
typedef struct {
    int64 input, is_rank, count, size, rows_at, gate_at;
} Output;

/* `count` for anything that is not a level. */
FUNCTION int64 level_of(real number, int64 count) {
    const real shifted = number + (real)0.5;
    return shifted >= 0 && shifted < (real)count ? (int64)shifted : count;
}
