/* Adds the network's outputs, times `share`, to `sum`. */
static inline void $function(const double *x, double share, double *sum) {
    double a[2][$widest];
    $statements
    for (int j = 0; j < $outputs; j++) sum[j] += share * $result[j];
}
