static inline void ${name}_predict(const $real input[$inputs], $real output[$outputs]) {
    double x[$inputs], y[$outputs] = {0};
    for (int i = 0; i < $inputs; i++) x[i] = (double)input[i];
    $network(x, 1, y);
    for (int j = 0; j < $outputs; j++) output[j] = ($real)y[j];
}
