/* Adds the network's outputs to `sum`. */
static inline void $function(const double *x, double *sum) {
    double a[2][$widest];
    $statements
    for (int j = 0; j < $outputs; j++) sum[j] += $result[j];
}
