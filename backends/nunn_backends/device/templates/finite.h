/* Raises the flag for NaN or infinity. Each group looks at CHUNK values. */
KERNEL run(ARRAY(const real, from), ARRAY(int, flag), int count) {
    from += from_at + (int64)GROUP * CHUNK;
    bool finite = true;
    EACH(k, min(CHUNK, count - GROUP * CHUNK)) finite &= isfinite(from[k]);
    if (!finite) flag[flag_at] = 1;
}
